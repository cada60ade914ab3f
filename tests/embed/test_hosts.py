"""Our loop inside others', and the examples of it."""

import os
import select
import signal
import sys
import sysconfig
from pathlib import Path

import pytest

import reactor
from reactor import uloop
from tests.embed.compiler import compile_c, compile_library, config
from tests.helpers import ROOT, WAIT, held_child, is_readable, load_or_skip, output_of

EXAMPLES = ROOT / "examples" / "embedding"


def check_guest(output):
    *events, turns = output.splitlines()
    assert events == ["timer", "descriptor", "signal", "child"]
    assert int(turns.split()[1]) <= 6  # Polling or spinning through its 100 ms would take many more.


def test_asyncio_as_the_host():
    check_guest(output_of([sys.executable, "-W", "error", EXAMPLES / "host_asyncio.py"]))


def test_glib_as_the_host():
    load_or_skip("libglib-2.0.so.0")
    check_guest(output_of([sys.executable, "-W", "error", EXAMPLES / "host_glib.py"]))


def test_a_c_program_with_libevent_as_the_host(tmp_path):
    libraries, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    if not Path("/usr/include/event2/event.h").exists():
        pytest.skip("libevent's headers are not installed")
    if not Path(libraries, f"libpython{version}.so").exists():
        pytest.skip("this Python has no shared library to embed")
    flags = [f"-I{sysconfig.get_path('include')}", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    host = compile_c(
        EXAMPLES / "host_libevent.c", tmp_path / "host", *flags, f"-lpython{version}", "-levent_core"
    )
    path = os.pathsep.join(map(str, [EXAMPLES, ROOT, *sys.path]))
    check_guest(output_of([host], env={**os.environ, "PYTHONPATH": path, "PYTHONHOME": sys.base_prefix}))


def test_the_c_plugin(tmp_path):
    plugin = compile_library(EXAMPLES / "plugin.c", tmp_path / "plugin.so", *config("--cflags", "--libs"))
    output = output_of([sys.executable, "-W", "error", EXAMPLES / "plugin_host.py", plugin])
    assert output.splitlines() == [
        "Python wrote one",
        "C read one",
        "Python wrote two",
        "C read two",
        "C ended the run",
    ]


def test_a_host_that_uses_uloops_own_hooks(strategy):
    host, watched, log = select.poll(), set(), []

    def mirror(u, flags):
        host.register(u.fd, select.POLLIN) if flags else host.unregister(u.fd)
        watched.add(u.fd) if flags else watched.remove(u.fd)

    def step(name, then):
        return lambda *_: (log.append(name), then())

    uloop.uloop_fd_set_cb = mirror
    uloop.uloop_init(signals=strategy)
    reader, writer = os.pipe()
    pid, release = held_child()
    interval = uloop.UloopInterval(
        cb=step("interval", lambda: (uloop.uloop_interval_cancel(interval), release()))
    )
    fd = uloop.UloopFd(
        fd=reader, cb=step("fd", lambda: (uloop.uloop_fd_delete(fd), os.kill(os.getpid(), 10)))
    )
    uloop.uloop_timeout_set(uloop.UloopTimeout(cb=step("timeout", lambda: os.write(writer, b"x"))), 20)
    uloop.uloop_fd_add(fd, uloop.ULOOP_READ)
    uloop.uloop_signal_add(
        uloop.UloopSignal(signo=10, cb=step("signal", lambda: uloop.uloop_interval_set(interval, 20)))
    )
    uloop.uloop_process_add(uloop.UloopProcess(pid=pid, cb=step("process", lambda: os.kill(os.getpid(), 15))))

    for _ in range(8):
        timeout = uloop.uloop_get_next_timeout()
        assert host.poll(WAIT * 1000 if timeout < 0 else timeout) or timeout >= 0
        if status := uloop.uloop_run_timeout(0):
            break
    assert (status, log) == (signal.SIGTERM, ["timeout", "fd", "signal", "interval", "process"])
    uloop.uloop_done()
    assert not watched


def test_a_prepare_is_called_before_the_hosts_wait(loop):
    calls, host = [], loop.fileno()
    reactor.Prepare(loop, lambda _: calls.append("prepare")).start()
    for expected in (["prepare"], ["prepare", "work", "prepare"]):
        for _ in range(9):
            if is_readable(host):
                loop.run_once(0)
        assert calls == expected and not is_readable(host)
        calls.clear()
        loop.call_soon(calls.append, "work")
