import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

import reactor
from reactor import uloop
from reactor.embed import export_uloop
from tests.embed.compiler import compile_library, config
from tests.helpers import nothing, python, signal_set

SOURCE = Path(__file__).with_name("library.c")


@pytest.fixture
def path(tmp_path):
    return compile_library(SOURCE, tmp_path / "library.so", *config("--cflags", "--libs"))


@pytest.fixture
def library(path):
    export_uloop()
    uloop.uloop_init()
    yield ctypes.CDLL(path)
    uloop.uloop_done()


@pytest.fixture
def linked_to_libubox(tmp_path):
    """library.c, linked to a stand-in for libubox whose functions all return 77."""
    (tmp_path / "ubox.c").write_text(
        "_Bool uloop_cancelled;\nint uloop_init(void) { return 77; }\n"
        "int uloop_timeout_set(void) { return 77; }\n"
    )
    compile_library(tmp_path / "ubox.c", tmp_path / "libubox.so")
    flags = [f"-L{tmp_path}", "-lubox", f"-Wl,-rpath,{tmp_path}"]
    return compile_library(SOURCE, tmp_path / "client.so", *config("--cflags"), *flags)


def test_a_struct_may_be_freed_in_its_own_callback(library):
    assert library.free_in_callbacks() == 0
    assert uloop.uloop_run_timeout(5) == 0 and uloop.default.loop.describe() == []


def test_a_struct_freed_without_a_delete_is_not_touched(library):
    library.close_and_free_without_deleting()
    with pytest.warns(RuntimeWarning, match="closed"):
        reactor.Io(uloop.default.loop, os.eventfd(0), nothing).start()  # It gets the closed number.


def test_either_side_can_run_the_loop_and_either_can_end_it(library):
    calls = []
    reactor.Timer(uloop.default.loop, calls.append).start(0)
    library.end_after(1)
    assert (uloop.uloop_run(), uloop.uloop_cancelled, len(calls)) == (0, True, 1)
    uloop.uloop_timeout_set(uloop.UloopTimeout(cb=lambda _: uloop.uloop_end()), 1)
    assert (library.run(), library.cancelled() & 0xFF) == (0, 1)


def test_a_thread_that_python_never_saw_can_run_the_loop(library):
    assert library.run_on_a_c_thread() == 0


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_an_exception_in_a_run_that_c_started_is_reported(library, monkeypatch, error):
    def fail(_):
        raise error

    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reported.append(report.exc_type))
    uloop.uloop_timeout_add(uloop.UloopTimeout(cb=fail))
    library.end_after(0)
    assert (library.run(), reported, uloop.uloop_cancelled) == (-1, [error], error is SystemExit)
    assert library.run() == 0


def test_our_symbols_win_over_a_librarys_own_link_to_libubox(linked_to_libubox):
    export_uloop()
    client = ctypes.CDLL(linked_to_libubox)
    export_uloop()  # Again, now that libubox is loaded: nothing left to do.
    assert client.end_after(1) == 0
    assert uloop.uloop_run() == 0
    uloop.uloop_done()


@pytest.mark.parametrize("name", ["libubox.so", "libstatic.so"])
def test_a_libubox_that_is_already_loaded_is_an_error(linked_to_libubox, tmp_path, name):
    (tmp_path / "libubox.so").rename(tmp_path / name)
    ctypes.CDLL(tmp_path / name, ctypes.RTLD_LOCAL if name == "libubox.so" else ctypes.RTLD_GLOBAL)
    with pytest.raises(RuntimeError, match=r"libubox.* is already loaded"):
        export_uloop()


def test_exporting_turns_the_guard_on_for_loops_old_and_new(loop):
    reactor.Signal(loop, 10, nothing).start()
    export_uloop()
    uloop.uloop_init()
    assert (loop.signals, uloop.default.loop.signals) == ("signalfd-guarded",) * 2
    assert signal_set("SigBlk") == set()
    uloop.uloop_done()


def test_calls_before_the_export_or_after_python_has_ended_fail_safely(path):
    program = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).end_after(1))"
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True)
    assert done.stdout == "-1\n" and "before reactor.embed.export_uloop()" in done.stderr
    assert python("import reactor.embed; reactor.embed.export_uloop();" + program, path) == "0\n"
