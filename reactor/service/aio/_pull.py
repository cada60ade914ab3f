"""The one mechanism by which coroutines wait for the callback objects.

A future only ever says "look again". What was received stays with its source until a running task takes it,
so a cancellation, whenever it comes, has taken nothing.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, Self, TypeVar

from reactor import Loop
from reactor._core.api import check

_T = TypeVar("_T")

SENDS_IN_A_TURN = 64  # A peer that always has room would otherwise starve the loop.


def native_loop(user: str) -> Loop:
    """The Loop beneath the running event loop."""
    running = None
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
    loop = getattr(running, "loop", None)
    if not isinstance(loop, Loop):
        found = "none is running" if running is None else f"this one is a {type(running).__name__}"
        raise RuntimeError(f"{user} needs reactor's event loop, and {found}: start with reactor.aio.run")
    return loop


class _Waiting:
    """Belongs to the event loop that is running. `kind` is what errors call its owner."""

    def __init__(self, kind: str) -> None:
        self._kind, self._event_loop = kind, asyncio.get_running_loop()

    def check_loop(self) -> None:
        if asyncio.get_running_loop() is not self._event_loop:
            raise RuntimeError(f"this {self._kind} belongs to another event loop")


class Changes(_Waiting):
    """Any number of tasks wait here for a condition."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._waiting: dict[asyncio.Future[None], None] = {}

    def _served(self) -> list[object]:
        return list(self._waiting)

    def announce(self, *ignored: object) -> None:
        for future in self._waiting:
            if not future.done() and not self._event_loop.is_closed():
                future.set_result(None)

    async def until(self, holds: Callable[[], object]) -> None:
        self.check_loop()
        while not holds():
            future = self._event_loop.create_future()
            self._waiting[future] = None
            try:
                await future
            finally:
                del self._waiting[future]


class Reader(_Waiting):
    """The one task that waits for a source's next item."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._future: asyncio.Future[None] | None = None

    def _served(self) -> list[object]:
        return [self._future]

    def is_waiting(self) -> bool:
        return self._future is not None and not self._future.done()

    def wake(self, *ignored: object) -> None:
        future = self._future
        if future is not None and not future.done():
            future.set_result(None)

    async def take(self, poll: Callable[[], _T | None]) -> _T:
        """`poll` returns the item, or else None and sees to it that `wake` is called."""
        if self._future is not None:
            raise RuntimeError(f"another task is already reading this {self._kind}")
        while (item := poll()) is None:
            if asyncio.get_running_loop() is not self._event_loop:  # Asked here first, to save a call.
                self.check_loop()
            self._future = self._event_loop.create_future()
            try:
                await self._future
            finally:
                self._future = None
        return item


class Pausable(Protocol):
    def pause(self) -> None: ...
    def resume(self) -> None: ...


class Source(Generic[_T]):
    """Makes an async iterator of a twin, which is paused except while a task waits for an item.

    A subclass sets `_twin`, whose callbacks call `_put` and `_fail`.
    """

    _twin: Pausable

    def __init__(self) -> None:
        self._loop = native_loop(type(self).__name__)
        self._reader = Reader(type(self).__name__)
        self._items: deque[_T | BaseException] = deque()  # What the twin gave before its pause held.
        self._is_closed = self._is_iterated = False

    def _served(self) -> list[object]:
        return self._reader._served()

    def _put(self, *items: _T | BaseException) -> None:
        self._twin.pause()
        self._items += items
        self._reader.wake()

    _fail = _put

    def _poll(self) -> _T | None:
        if not self._items:
            self._twin.resume()
            return None
        item = self._items.popleft()
        if isinstance(item, BaseException):
            raise item
        return item

    def _rest(self) -> None:
        self._twin.pause()

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError(f"the {type(self).__name__} is closed")

    async def _take(self, at_close: Exception) -> _T:
        """`at_close` is raised if it is closed meanwhile."""

        def poll() -> _T | None:
            if self._is_closed:
                raise at_close
            return self._poll()

        self._check_open()
        check(self._loop)
        try:
            return await self._reader.take(poll)
        finally:
            if not self._is_closed and not self._reader.is_waiting():
                self._rest()

    def _close_twin(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Ends it, as leaving its block does. An `async for` that has begun ends too."""
        if not self._is_closed:
            self._is_closed = True
            self._close_twin()
            self._items.clear()
            self._reader.wake()

    async def __aenter__(self) -> Self:
        self._check_open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        self._check_open()
        self._is_iterated = True
        return self

    async def __anext__(self) -> _T:
        if self._is_closed and self._is_iterated:  # The close came during the body of the loop.
            raise StopAsyncIteration
        return await self._take(StopAsyncIteration())

    def __repr__(self) -> str:
        return repr(self._twin)
