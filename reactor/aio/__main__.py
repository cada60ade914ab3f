"""`python -m reactor.aio script.py` and `python -m reactor.aio -m module` run a program on this loop."""

import os
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec

from reactor.aio._takeover import take_over

_USAGE = "usage: python -m reactor.aio (script.py | -m module) [argument ...]"


def _ask_uvicorn() -> None:
    """From version 0.36 it takes a factory, and no longer asks the policy. Its `--loop` still wins."""
    if find_spec("uvicorn") and hasattr(import_module("uvicorn").Config, "get_loop_factory"):
        os.environ.setdefault("UVICORN_LOOP", "reactor.aio:new_event_loop")


def main(arguments: list[str]) -> None:
    """Runs the program with the `sys.argv` and `sys.path` that Python would give it."""
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(_USAGE)
    take_over()
    if os.path.basename(sys.argv[0]) == "uvicorn":
        _ask_uvicorn()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(sys.argv[0]):
        sys.path[: not sys.flags.safe_path] = [os.path.dirname(os.path.realpath(sys.argv[0]))]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit(f"python -m reactor.aio: cannot open {sys.argv[0]!r}: there is no such file")


if __name__ == "__main__":
    main(sys.argv[1:])
