"""`python -m reactor.aio script.py` and `python -m reactor.aio -m module` run a program on this loop."""

import asyncio
import os
import runpy
import sys
import warnings

from reactor import aio

_USAGE = "usage: python -m reactor.aio (script.py | -m module) [argument ...]"


def _make_every_loop_ours() -> None:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if hasattr(asyncio, "set_event_loop_policy"):
            asyncio.set_event_loop_policy(aio.EventLoopPolicy())
        else:
            asyncio.new_event_loop = asyncio.events.new_event_loop = aio.new_event_loop


def main(arguments: list[str]) -> None:
    """Runs the program with the `sys.argv` and `sys.path` that Python would give it."""
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(_USAGE)
    _make_every_loop_ours()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(sys.argv[0]):
        sys.path[: not sys.flags.safe_path] = [os.path.dirname(os.path.realpath(sys.argv[0]))]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit(f"python -m reactor.aio: cannot open {sys.argv[0]!r}: there is no such file")


if __name__ == "__main__":
    main(sys.argv[1:])
