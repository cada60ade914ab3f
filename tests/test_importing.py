"""Importing loads little, and works wherever tools have changed how modules are found."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from itertools import filterfalse
from modulefinder import ModuleFinder

import pytest

from tests.helpers import ROOT, python


def loaded_by(program):
    """Without `site`, whose own imports differ between installations."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    command = [sys.executable, "-S", "-c", f"{program}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, env=environment, text=True).split())


def test_the_engine_loads_no_slow_module_that_it_may_never_need():
    program = (
        "import reactor\nwith reactor.Loop() as loop: reactor.spawn(loop, ['true'], lambda *_: 0); loop.run()"
    )
    assert not loaded_by(program) & {"logging", "socket", "subprocess", "concurrent.futures", "queue"}


def test_a_service_without_tls_does_not_load_openssl(tmp_path):
    (log := tmp_path / "log").write_text("line\n")
    program = f"""import reactor, reactor.service as service
with reactor.Loop() as loop:
    listener = service.Listener(loop, ("127.0.0.1", 0), lambda _, stream: (stream.close(), loop.stop()))
    service.connect(loop, listener.address, lambda stream, _: stream.close())
    loop.run()
    service.Tail(loop, {str(log)!r}, lambda tail, *_: (tail.position, loop.stop()), from_start=True).start()
    loop.run()"""
    assert not loaded_by(program) & {"_ssl", "_hashlib"}


def test_a_running_loop_imports_nothing():
    """It could not, without descriptors or after a chroot."""
    program = """
        import reactor, signal, subprocess, sys, time
        loop = reactor.Loop("socketpair")
        loop.slow_callback = loop.stall_timeout = 0.001
        sys.meta_path.clear()
        timer = loop.call_later(0, time.sleep, 0.02)
        timer.priority = 3
        reactor.Signal(loop, signal.SIGUSR1, print).start().keep_alive = False
        streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        reactor.spawn(loop, ["true"], lambda _, code: print(code), **streams)
        loop.run()
        loop.close()
    """
    assert python(program) == "0\n"


def test_a_service_imports_nothing_to_listen_and_connect():
    program = """
        import reactor, reactor.service as service, sys
        with reactor.Loop() as loop:
            sys.meta_path.clear()
            listener = service.Listener(loop, ("127.0.0.1", 0), lambda _, stream: stream.close())
            service.Datagram(loop, ("127.0.0.1", 0), print).close()
            for host in ("127.0.0.1", "localhost"):
                done = lambda stream, error: (print(error), stream.close(), loop.stop())
                service.connect(loop, (host, listener.address[1]), done)
                loop.run()
    """
    assert python(program) == "None\nNone\n"


WRAP_LOADERS = """
import sys
class Wrapped:
    def __init__(self, loader):
        self.create_module, self.exec_module = loader.create_module, loader.exec_module
class Tracer:
    def find_spec(self, name, *rest):
        found = (finder.find_spec(name, *rest) for finder in sys.meta_path[1:])
        if (spec := next(filter(None, found), None)) and name.startswith("reactor"):
            spec.loader = Wrapped(spec.loader)
        return spec
sys.meta_path.insert(0, Tracer())
"""


@pytest.mark.parametrize("setting", [WRAP_LOADERS, "import sys; sys.modules['_xxsubinterpreters'] = None"])
def test_it_imports_under_a_tracer_and_when_frozen(setting):
    assert (
        python(f"{setting}\nimport reactor.aio, asyncio\nprint(reactor.aio.run(asyncio.sleep(0, 7)))")
        == "7\n"
    )


def test_a_tree_that_is_not_compiled_says_so(tmp_path):
    shutil.copytree(ROOT / "reactor", tmp_path / "reactor", ignore=shutil.ignore_patterns("*.so"))
    done = subprocess.run([sys.executable, "-S", "-c", "import reactor"], cwd=tmp_path, capture_output=True)
    assert b"ImportError: reactor is not compiled" in done.stderr


@pytest.mark.time_limit(60)
def test_the_pyinstaller_hook_names_what_cannot_be_read_from_compiled_modules(tmp_path):
    """modulefinder stands in for PyInstaller's analysis."""
    entry = next(each for each in entry_points(group="pyinstaller40") if each.module.startswith("reactor"))
    hidden = runpy.run_path(f"{entry.load()()[0]}/hook-reactor.py")["hiddenimports"]
    (script := tmp_path / "program.py").write_text("""
import reactor.aio, reactor.embed, reactor.event, reactor.service, reactor.uloop
with reactor.Loop() as loop:
    loop.stall_timeout = 1
""")
    needed = loaded_by(script.read_text()) - loaded_by("")
    without_a_file = r"_cython|cython_runtime|_xxsub|typing\.|os\.path|collections\.abc"
    loaded_by_pythons_own_c = r"ctypes\._layout|_?math.integer"
    is_exempt = re.compile(f"{without_a_file}|{loaded_by_pythons_own_c}").match
    needed = set(filterfalse(is_exempt, needed))
    finder = ModuleFinder([str(ROOT), *sys.path], excludes=["test", "unittest", "pydoc", "prometheus_client"])
    finder.run_script(str(script))
    assert {"sortedcontainers", "reactor._core.stalls"} <= needed - set(finder.modules)
    for name in hidden:
        finder.import_hook(name)
    assert sorted(needed - set(finder.modules)) == []
