"""An asyncio event loop on the engine."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from reactor import Loop, StrategyName
from reactor.aio._extras import SignalStream, native_loop, signals, wait_child
from reactor.aio._internals import EventLoop

if TYPE_CHECKING:
    from reactor.aio._policy import EventLoopPolicy as EventLoopPolicy

__all__ = ["EventLoop", "SignalStream", "native_loop", "new_event_loop", "run", "signals", "wait_child"]

_T = TypeVar("_T")


def __getattr__(name: str) -> Any:
    if name == "EventLoopPolicy" and hasattr(asyncio.events, "set_event_loop_policy"):
        from reactor.aio._policy import EventLoopPolicy

        return EventLoopPolicy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def new_event_loop(loop: Loop | None = None, *, signals: StrategyName | None = None) -> EventLoop:
    """A `loop_factory`. `signals` chooses the strategy, and `loop` is a Loop to share."""
    return EventLoop(loop, signals=signals)


def run(
    main: Coroutine[Any, Any, _T], *, debug: bool | None = None, signals: StrategyName | None = None
) -> _T:
    """`asyncio.run` on a new loop of this kind."""
    running = None
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
    if running is not None:
        raise RuntimeError("reactor.aio.run() cannot be called from a running event loop")
    with asyncio.Runner(debug=debug, loop_factory=partial(new_event_loop, signals=signals)) as runner:
        return runner.run(main)
