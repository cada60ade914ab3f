"""What asyncio lacks: signals with their sender, and the exit of any child."""

import asyncio
import weakref
from collections import Counter, deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from reactor import Loop, Signal, SignalInfo
from reactor._core.api import UnobtrusiveChild, stand_in
from reactor.aio._internals import EventLoop

if TYPE_CHECKING:
    from subprocess import Popen

_MOST_OF_ONE_SIGNAL = 65536  # For each signal apart, so that a flood of one cannot crowd out another.
_MOST_CANCELLED_WAITS = 1024


def _running_loop() -> EventLoop:
    running = asyncio.get_running_loop()
    if not isinstance(running, EventLoop):
        raise RuntimeError(f"the running loop is a {type(running).__name__}: start with reactor.aio.run")
    return running


def native_loop() -> Loop:
    """The Loop beneath the running event loop, for native, uloop and libevent watchers."""
    return _running_loop().loop


async def wait_child(process: "int | Popen[Any]") -> int | None:
    """Reaps a child and returns its returncode, which is None if other code reaped it first."""
    exited, cancelled = asyncio.Event(), _running_loop()._cancelled_waits
    child = UnobtrusiveChild(native_loop(), process, stand_in(lambda *_: exited.set(), exited))
    earlier = cancelled.pop(child.pid, None)
    try:
        child.start()
    except ChildProcessError:
        if earlier is None:
            raise
        return earlier.returncode
    try:
        await exited.wait()
    except asyncio.CancelledError:
        # The loop reaps it all the same, and a wait that timed out may be tried again.
        cancelled[child.pid] = child
        if len(cancelled) > _MOST_CANCELLED_WAITS:
            del cancelled[next(iter(cancelled))]
        raise
    finally:
        child.stop()
    return child.returncode


class _Backlog:
    """All that the watchers refer to, so that dropping their SignalStream ends them."""

    def __init__(self, loop: Loop, signos: tuple[int, ...]) -> None:
        self.loop = loop
        self.infos: deque[SignalInfo] = deque()
        self.counts: Counter[int] = Counter()
        self.changed = asyncio.Event()
        self.watchers = [Signal(loop, signo, self.add) for signo in dict.fromkeys(signos)]

    def add(self, watcher: Signal, info: SignalInfo) -> None:
        if self.counts[info.signo] < _MOST_OF_ONE_SIGNAL:
            self.counts[info.signo] += 1
            self.infos.append(info)
            self.changed.set()

    def _served(self) -> list[object]:
        return [self.changed]

    def take(self) -> SignalInfo:
        self.counts[self.infos[0].signo] -= 1
        return self.infos.popleft()

    def stop(self) -> None:
        for watcher in self.watchers:
            watcher.stop()
        self.infos.clear()
        self.changed.set()

    def stop_from_anywhere(self) -> None:
        try:
            self.stop()
        except RuntimeError:  # The collector ran on another thread, or in a forked child.
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self.stop)


class SignalStream:
    """What `signals` returns. It watches until it is closed or dropped."""

    def __init__(self, *signos: int) -> None:
        if not signos:
            raise ValueError("name at least one signal to watch")
        self._backlog = _Backlog(native_loop(), signos)
        try:
            for watcher in self._backlog.watchers:
                watcher.start()
        except BaseException:
            self.close()
            raise
        weakref.finalize(self, self._backlog.stop_from_anywhere).atexit = False

    def close(self) -> None:
        """Gives the signals back, and ends the iteration."""
        self._backlog.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SignalInfo:
        while not self._backlog.infos:
            if not self._backlog.watchers[0].active:
                raise StopAsyncIteration
            self._backlog.changed.clear()
            await self._backlog.changed.wait()
        return self._backlog.take()


def signals(*signos: int) -> SignalStream:
    """Starts watching at once, for `async for info in signals(...)`."""
    return SignalStream(*signos)
