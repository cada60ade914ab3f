import importlib
import subprocess
from pathlib import Path

from tests.bench.registry import MissingPeerError
from tests.helpers import ROOT

ASYNCIO_LOOPS = ("reactor.aio", "asyncio", "uvloop")
AIO_TARGETS = [("reactor.aio", "asyncio", 1.0), ("reactor.aio", "uvloop", 1.0)]
HERE = Path(__file__).parent
BUILD = ROOT / "build" / "bench"


def peer(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingPeerError(f"{module} is not installed") from None


def asyncio_loop(name):
    """aiofastnet is not a loop: it replaces the transports of one, here uvloop's."""
    return (
        peer("aiofastnet").patch_loop(asyncio_loop("uvloop"))
        if name == "aiofastnet"
        else peer(name).new_event_loop()
    )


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
