"""Makes the loops of a program that cannot be edited ours, and tells of any that is not."""

import asyncio
import multiprocessing.spawn
import sys
import warnings
from typing import Any

from reactor import aio
from reactor.aio._internals import hear_of_runs

_told_of: set[type] = set()


def take_over() -> None:
    """For this process, and for the workers that multiprocessing starts from it."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if hasattr(asyncio, "set_event_loop_policy"):
            asyncio.set_event_loop_policy(aio.EventLoopPolicy())
        else:
            asyncio.new_event_loop = asyncio.events.new_event_loop = aio.new_event_loop
    hear_of_runs(_tell_if_foreign)
    plain = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: plain(name) | {"reactor": _InWorker()}


class _InWorker:
    """A spawned worker unpickles this before it imports the program."""

    def __reduce__(self) -> tuple[Any, ...]:
        return take_over, ()


def _tell_if_foreign(loop: object) -> None:
    kind = type(loop)
    if not isinstance(loop, aio.EventLoop) and kind not in _told_of:
        _told_of.add(kind)
        print(
            f"python -m reactor.aio: the program made its own {kind.__module__}.{kind.__name__}, which is "
            "not reactor's loop. If it takes a loop factory, give it reactor.aio:new_event_loop",
            file=sys.stderr,
        )
