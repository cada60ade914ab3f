"""The hot half of the event loop: calls, timers, readers and writers, on the engine's own structures."""

from __future__ import annotations

import asyncio
import errno
import selectors
import warnings
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from reactor._core.loop import Loop
from reactor._core.poller import NotPollableError
from reactor.aio._handles import Handle, Owner, Readiness, TimerHandle

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.clock import later, nanoseconds
    from reactor._core.watchers import descriptor_of, own_or_share

Callback = Callable[..., object]
_Future = asyncio.Future


class Scheduler(Owner):
    """As on asyncio's loop, a call or timer made on another thread is refused only in debug mode."""

    _readers: dict[int, Readiness]
    _writers: dict[int, Readiness]
    _owns_engine: bool
    _usable: bool
    _stop_wanted: bool

    def _open_engine(self, loop: Loop | None, signals: str | None, on_error: Callback) -> None:
        if self._engine is not None:
            raise RuntimeError("an event loop can be initialised only once")
        self._engine = own_or_share(loop, signals)
        self._owns_engine = loop is None
        if self._owns_engine:
            self._engine.error_handler = on_error
        self._readers, self._writers, self._parked = {}, {}, []
        self._usable = True

    def _close_engine(self) -> None:
        if self._owns_engine:
            self._engine.close()
        elif self._engine._open and not self._engine._inherited():
            self._cancel_handles()
        self._usable = False
        self._spare = None
        self._readers, self._writers, self._parked = {}, {}, []

    def _cancel_handles(self) -> None:
        self._engine._check()
        for watcher in [*self._readers.values(), *self._writers.values()]:
            watcher._deactivate()
        for watcher in self._engine._watchers():
            if isinstance(watcher, Handle):
                handle = watcher
                if handle._owner is self:
                    handle.cancel()

    def _check_usable(self) -> None:
        if not self._usable or not self._engine._open:
            raise RuntimeError("Event loop is closed")
        if self._engine._inherited():
            self._engine._check_process()

    def _vet(self, callback: Callback, method: str) -> None:
        """Debug mode's checks."""
        raise NotImplementedError

    @property
    def loop(self) -> Loop:
        """The Loop beneath, for native, uloop and libevent watchers."""
        return self._engine

    # Running

    def _serve(self) -> None:
        """Takes turns until a stop, from any of the APIs. asyncio's lets its turn finish."""
        engine = self._engine
        outer = engine._enter()
        self._run_depth = engine._depth
        try:
            while engine._running():
                if self._parked:
                    self._resume_parked()
                engine._turn(0 if self._stop_wanted else -1)
                if self._stop_wanted:
                    break
        finally:
            self._run_depth = 0
            self._stop_wanted = False
            engine._leave(outer)

    def _resume_parked(self) -> None:
        while self._parked:
            entry = self._parked.pop()
            if isinstance(entry, Readiness):
                watcher = entry
                if watcher._is_parked:
                    watcher._is_parked = False
                    try:
                        self._engine._poller.watch(watcher, watcher._fd, watcher._interest)
                    except (OSError, NotPollableError) as error:
                        warnings.warn(
                            f"{watcher._label()} was stopped: {error}", RuntimeWarning, stacklevel=1
                        )
            else:
                handle = entry
                if handle._arguments is not None:
                    handle._activate()
                    self._engine._ready.push_front(handle)

    def stop(self) -> None:
        self._stop_wanted = True

    def get_debug(self) -> bool:
        return self._debugging

    def _set_debugging(self, enabled: bool) -> None:
        self._debugging = enabled

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(loop=self)  # type: ignore[arg-type]

    # Calls and timers

    def time(self) -> float:
        return c.now(c.CLOCK_MONOTONIC) / 1e9

    def call_soon(self, callback: Callback, *args: Any, context: Context | None = None) -> asyncio.Handle:
        if self._debugging:
            self._vet(callback, "call_soon")
        return self._soon(callback, args, context)  # type: ignore[return-value]

    def call_soon_threadsafe(
        self, callback: Callback, *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if self._debugging:
            self._vet(callback, "call_soon_threadsafe")
        return self._soon(callback, args, context)  # type: ignore[return-value]

    def _soon(self, callback: Callback, arguments: tuple[Any, ...], context: Context | None) -> Handle:
        handle = Handle.__new__(Handle) if self._spare is None else self._spare
        self._spare = None
        self._check_usable()
        handle._prepare(self, callback, arguments, context)
        handle._activate()
        self._engine._ready.defer(handle)
        self._engine._nudge()
        return handle

    def call_later(
        self, delay: float, callback: Callback, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        deadline = later(c.now(c.CLOCK_MONOTONIC), nanoseconds(delay))
        when = float("inf") if deadline == c.NEVER else deadline / 1e9
        return self._at(deadline, when, callback, args, context)  # type: ignore[return-value]

    def call_at(
        self, when: float, callback: Callback, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        return self._at(nanoseconds(when), when, callback, args, context)  # type: ignore[return-value]

    def _at(
        self, deadline: int, when: float, callback: Callback, arguments: Any, context: Context | None
    ) -> TimerHandle:
        handle: TimerHandle = TimerHandle.__new__(TimerHandle)
        self._check_usable()
        if self._debugging:
            self._vet(callback, "call_at")
        handle._deadline_given = when
        handle._clock = self._engine._monotonic
        handle._prepare(self, callback, arguments, context)
        handle._schedule(deadline)
        self._engine._nudge()
        return handle

    # Readers and writers

    def _watch_reads(self, file: Any, callback: Callback, *args: Any) -> Handle:
        return self._watch(self._readers, c.EPOLLIN, file, callback, args)

    def _watch_writes(self, file: Any, callback: Callback, *args: Any) -> Handle:
        return self._watch(self._writers, c.EPOLLOUT, file, callback, args)

    def _unwatch_reads(self, file: Any) -> bool:
        return self._unwatch(self._readers, file)

    def _unwatch_writes(self, file: Any) -> bool:
        return self._unwatch(self._writers, file)

    def _watch(
        self, watchers: dict[int, Readiness], interest: int, file: Any, callback: Callback, arguments: Any
    ) -> Handle:
        fd = descriptor_of(file)
        self._check_usable()
        handle: Handle = Handle.__new__(Handle)
        handle._prepare(self, callback, arguments, None)
        watcher = watchers.get(fd)
        if watcher is None:
            watcher = Readiness.__new__(Readiness)
            watcher._loop = self._engine
            watcher._background = True
        self._engine._check()
        try:
            self._engine._poller.watch(watcher, fd, interest, interest == c.EPOLLIN)  # Readers come first.
        except NotPollableError as error:  # Libraries tell a redirected stdin by this type.
            raise PermissionError(errno.EPERM, str(error)) from None
        replaced = watcher._handle
        watcher._handle, watcher._file = handle, file
        watchers[fd] = watcher
        if replaced is not None:
            watcher._unqueue()  # What was collected was for the old callback.
            replaced.cancel()
        return handle

    def _unwatch(self, watchers: dict[int, Readiness], file: Any) -> bool:
        if not self._usable or self._engine._inherited():  # A child must leave its parent's set alone.
            return False
        fd = descriptor_of(file)
        if fd < 0:  # A socket that was closed first.
            for watcher in watchers.values():
                fd = watcher._fd if watcher._file is file else fd
        if fd not in watchers:
            return False
        watcher = watchers.pop(fd)
        watcher._is_parked = False
        watcher._deactivate()
        watcher._handle.cancel()
        return True

    def _selector_events(self, fd: int) -> int:
        reading, writing = fd in self._readers, fd in self._writers
        return reading * selectors.EVENT_READ | writing * selectors.EVENT_WRITE
