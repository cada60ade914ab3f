"""`python -m reactor.aio script.py` and `python -m reactor.aio -m module` run a program on this loop."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from types import ModuleType

from reactor.aio._takeover import take_over

_USAGE = "usage: python -m reactor.aio (script.py | -m module) [argument ...]"
# Python's own -m calls this. runpy's public functions take `__main__` back when the program's last line has
# run, while its threads and exit handlers still need it.
_run_module_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


def _ask_uvicorn() -> None:
    """From version 0.36 it takes a factory, and no longer asks the policy. Its `--loop` still wins."""
    if find_spec("uvicorn") and hasattr(import_module("uvicorn").Config, "get_loop_factory"):
        os.environ.setdefault("UVICORN_LOOP", "reactor.aio:new_event_loop")


def _run_path(path: str, program: ModuleType) -> None:
    if pkgutil.get_importer(path):  # A folder or an archive, with a __main__.py.
        sys.path[: not sys.flags.safe_path] = [path]
        _run_module_as_main("__main__", alter_argv=False)
        return
    sys.path[: not sys.flags.safe_path] = [os.path.dirname(os.path.realpath(path))]
    content = Path(path).read_bytes()
    vars(program).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    exec(pkgutil.read_code(BytesIO(content)) or compile(content, path, "exec"), vars(program))


def main(arguments: list[str]) -> None:
    """Runs the program with the `sys.argv`, `sys.path` and `__main__` that Python would give it."""
    first, *rest = arguments or ["-"]
    is_module = first.startswith("-m")
    sys.argv = rest if first == "-m" else [first.removeprefix("-m"), *rest]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(_USAGE)
    take_over()
    if os.path.basename(sys.argv[0]) == "uvicorn":
        _ask_uvicorn()
    # multiprocessing looks under the second name for the classes of what its workers send back.
    sys.modules["__main__"] = sys.modules["__mp_main__"] = program = ModuleType("__main__")
    vars(program)["__builtins__"] = builtins
    if is_module:
        _run_module_as_main(sys.argv[0])
    elif os.path.exists(sys.argv[0]):
        _run_path(os.path.abspath(sys.argv[0]), program)
    else:
        sys.exit(f"python -m reactor.aio: cannot open {sys.argv[0]!r}: there is no such file")


if __name__ == "__main__":
    main(sys.argv[1:])
