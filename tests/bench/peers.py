import asyncio
import subprocess
from pathlib import Path

from reactor import aio
from tests.bench.registry import MissingPeerError
from tests.helpers import ROOT

ASYNCIO_LOOPS = ("reactor.aio", "asyncio", "uvloop")
AIO_TARGETS = [("reactor.aio", "asyncio", 1.0), ("reactor.aio", "uvloop", 1.0)]
HERE = Path(__file__).parent
BUILD = ROOT / "build" / "bench"


def asyncio_loop(name):
    if name == "asyncio":
        return asyncio.new_event_loop()
    if name == "reactor.aio":
        return aio.new_event_loop()
    try:
        import uvloop
    except ImportError:
        raise MissingPeerError("uvloop is not installed (pip install uvloop)") from None
    return uvloop.new_event_loop()


def compiled(source, *flags, needs):
    program = BUILD / Path(source).stem
    if not program.exists() or program.stat().st_mtime < (HERE / source).stat().st_mtime:
        BUILD.mkdir(parents=True, exist_ok=True)
        if subprocess.run(
            ["cc", "-O2", "-o", program, HERE / source, *flags], capture_output=True
        ).returncode:
            raise MissingPeerError(f"{source} does not compile: it needs {needs}")
    return program


def c_libevent(*arguments):
    driver = compiled("libevent_driver.c", "-levent_core", needs="libevent-dev")
    return [float(word) for word in subprocess.check_output([driver, *map(str, arguments)]).split()]
