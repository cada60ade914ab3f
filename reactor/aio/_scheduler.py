"""The hot half of the event loop: calls, timers, readers and writers, on the engine's own structures."""

from __future__ import annotations

import asyncio
import errno
import select
import warnings
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import NotPollableError, StrategyName

if TYPE_CHECKING:
    from reactor._core.api import Loop, Prepare, Run
    from reactor.aio._context import call_with
from reactor._wire.acceptor import Acceptor
from reactor._wire.wire import Wire
from reactor.aio._handles import Handle, Owner, Readiness, TimerHandle
from reactor.aio._patches import Skipped

Callback = Callable[..., object]
_Future, _CREATE_FUTURE = asyncio.Future, Skipped(asyncio.SelectorEventLoop, "create_future")
_CLOCK_JUMP = 0.001
_LESS_ROUNDING = 1 - 2**-50  # Takes a few of a float's last places off, which a sum may have added.


class Scheduler(Owner):
    """As on asyncio's loop, a call or timer made on another thread is refused only in debug mode."""

    _readers: dict[int, Readiness]
    _writers: dict[int, Readiness]
    _files: dict[tuple[int, int], Readiness]
    _transports_by_fd: dict[int, Any]  # Weak references.
    _clock_follower: Prepare | None  # Set once the program has replaced `time` or `call_at`.
    _clock_offset: float
    _as_keyword: dict[str, Any] | None  # For each new future. Calling with `loop=self` would build it anew.
    _owns_engine: bool
    _usable: bool
    _stop_wanted: bool

    def _open_engine(self, loop: Loop | None, signals: StrategyName | None, on_error: Callback) -> None:
        if self._engine is not None:
            raise RuntimeError("an event loop can be initialised only once")
        self._engine = api.loop_for(loop, signals)
        self._owns_engine = loop is None
        if self._owns_engine:
            self._engine.error_handler = on_error
        self._readers, self._writers, self._files, self._parked = {}, {}, {}, []
        self._resumer = Prepare(self._engine, self._resume_parked)
        api.hide(self._resumer)
        self._transports_by_fd, self._as_keyword = {}, {"loop": self}
        self._usable = True

    def _close_engine(self) -> None:
        if self._owns_engine:
            self._engine.close()
        elif not api.is_closed(self._engine) and not api.is_inherited(self._engine):
            self._cancel_handles()
        self._resumer._deactivate()
        self._usable = False
        self._spare = self._as_keyword = None
        self._readers, self._writers, self._files, self._parked = {}, {}, {}, []

    def _cancel_handles(self) -> None:
        api.check(self._engine)
        for watcher in [
            *self._readers.values(),
            *self._writers.values(),
            self._clock_follower or self._resumer,
        ]:
            watcher._deactivate()
        for watcher in api.watchers(self._engine):
            if isinstance(watcher, Handle):
                handle = watcher
                if handle._owner is self:
                    handle.cancel()
            elif self._serves(watcher):
                watcher._deactivate()

    def _serves(self, watcher: object) -> bool:
        """Whether a watcher of another kind is this event loop's."""
        raise NotImplementedError

    def _check_usable(self) -> None:
        if not self._usable or not api.is_usable(self._engine):
            self._refuse_use()

    def _refuse_use(self) -> None:
        if not self._usable or api.is_closed(self._engine):
            raise RuntimeError("Event loop is closed")
        api.check_process(self._engine)

    def _vet(self, callback: Callback, method: str) -> None:
        """Debug mode's checks."""
        raise NotImplementedError

    @property
    def loop(self) -> Loop:
        """The Loop beneath, for native, uloop and libevent watchers."""
        return self._engine

    # Running

    def _run_until_stopped(self, owes_result: bool) -> None:
        """Takes turns until a stop, from any of the APIs. asyncio's lets its turn finish."""
        self._own_run = run = Run(self, 0, 0 if self._stop_wanted else None, True)
        run.owes_result = owes_result
        try:
            api.serve(self._engine, run)
        finally:
            self._own_run = None
            self._stop_wanted = False
            if self._hides_handles:
                self._show_handles()

    def _show_handles(self) -> None:
        self._hides_handles = False
        for watcher in api.watchers(self._engine):
            if type(watcher) is Handle:
                handle: Handle = watcher
                if handle._is_hidden_from_collector:
                    handle._show_to_collector()

    def _resume_parked(self, resumer: Prepare) -> None:
        if api.current_run(self._engine) is not self._own_run:
            return
        resumer._deactivate()
        while self._parked:
            entry = self._parked.pop()
            if isinstance(entry, Readiness):
                watcher = entry
                if watcher._is_parked:
                    watcher._is_parked = False
                    try:
                        watcher._register()
                    except (OSError, NotPollableError) as error:
                        warnings.warn(
                            f"{watcher._label()} was stopped: {error}", RuntimeWarning, stacklevel=1
                        )
            elif isinstance(entry, Wire):
                wire = entry
                wire.resume()
            elif isinstance(entry, Acceptor):
                entry.resume()
            else:
                handle = entry
                if handle._arguments is not None:
                    handle._activate()
                    handle._queue_first()

    def stop(self) -> None:
        """Ends `run_forever` after the callbacks that are ready now."""
        self._stop_wanted = True
        run = self._own_run
        if run is not None:
            run.finish()

    def get_debug(self) -> bool:
        """Whether asyncio's debug mode is on."""
        return self._debugging

    def _set_debugging(self, enabled: bool) -> None:
        self._debugging = enabled

    def create_future(self) -> asyncio.Future[Any]:
        """Returns a new future of this loop."""
        if not _CREATE_FUTURE.is_untouched():
            return asyncio.SelectorEventLoop.create_future(self)  # type: ignore[arg-type]
        return call_with(_Future, (), self._as_keyword or {"loop": self})

    # Calls and timers

    def time(self) -> float:
        """The loop's monotonic time, in seconds."""
        return self._time()

    def call_soon(self, callback: Callback, *args: Any, context: Context | None = None) -> asyncio.Handle:
        """Calls `callback(*args)` in the next turn, and returns a handle that can cancel that."""
        if self._debugging:
            self._vet(callback, "call_soon")
        return self._soon(callback, args, context)  # type: ignore[return-value]

    def call_soon_threadsafe(
        self, callback: Callback, *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        """`call_soon` for any thread."""
        if self._debugging:
            self._vet(callback, "call_soon_threadsafe")
        handle = self._soon(callback, args, context)
        if self._own_run is not None and api.is_active(handle):
            handle._hide_from_collector()
        return handle  # type: ignore[return-value]

    def _soon(self, callback: Callback, arguments: tuple[Any, ...], context: Context | None) -> Handle:
        handle = self._spare
        if handle is None:
            handle = Handle.__new__(Handle)
        else:
            self._spare = handle._next_spare
            handle._next_spare = None
        self._check_usable()
        handle._prepare(self, callback, arguments, context)
        handle._queue_later()
        return handle

    def call_later(
        self, delay: float, callback: Callback, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        """Calls `callback(*args)` after `delay` seconds, and never before."""
        if self._clock_follower is not None:
            return self.call_at(self.time() + delay, callback, *args, context=context)
        deadline = api.later(api.now(self._engine), api.nanoseconds(delay))
        when = float("inf") if deadline == api.NEVER else deadline / 1e9
        if api.is_time_virtual(self._engine):
            when = self._time() + float(delay)
        return self._at(deadline, when, callback, args, context)  # type: ignore[return-value]

    def call_at(
        self, when: float, callback: Callback, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        """Calls `callback(*args)` when `time()` reaches `when`."""
        return self._at(self._deadline_for(when), when, callback, args, context)  # type: ignore[return-value]

    def _deadline_for(self, when: float) -> int:
        if self._clock_follower is not None:
            self._follow_clock(None)
        if api.is_time_virtual(self._engine):  # Advancing by a delay must reach `time() + delay`.
            delay = (when - self._clock_offset) * _LESS_ROUNDING - self._time()
            return api.later(api.now(self._engine), api.nanoseconds(delay))
        return api.nanoseconds(when - self._clock_offset)

    def _clock_was_replaced(self) -> None:
        if self._clock_follower is None and self._usable:
            self._clock_follower = follower = Prepare(self._engine, self._follow_clock)
            api.hide(follower)
            follower._watch()

    def _follow_clock(self, prepare: Prepare | None) -> None:
        """Tests replace `time` to skip ahead. When it jumps against the real clock, the timers follow."""
        offset = self.time() - api.now(self._engine) / 1e9
        if abs(offset - self._clock_offset) > _CLOCK_JUMP:
            self._clock_offset = offset
            for handle in self._timer_handles():
                if api.has_deadline(handle):
                    handle._schedule(api.nanoseconds(handle._deadline_given - offset))

    def _timer_handles(self) -> list[TimerHandle]:
        return [
            each for each in api.watchers(self._engine) if type(each) is TimerHandle and each._is_of(self)
        ]

    def _at(
        self, deadline: int, when: float, callback: Callback, arguments: Any, context: Context | None
    ) -> TimerHandle:
        handle: TimerHandle = TimerHandle.__new__(TimerHandle)
        self._check_usable()
        if self._debugging:
            self._vet(callback, "call_at")
        handle._deadline_given = when
        handle._bind(self._engine)
        handle._prepare(self, callback, arguments, context)
        handle._schedule(deadline)
        api.changed(self._engine)
        return handle

    # Readers and writers

    def _watch_reads(
        self, file: Any, callback: Callback, *args: Any, context: Context | None = None
    ) -> Handle:
        return self._add_readiness(self._readers, api.EPOLLIN, file, callback, args, context)

    def _watch_writes(
        self, file: Any, callback: Callback, *args: Any, context: Context | None = None
    ) -> Handle:
        return self._add_readiness(self._writers, api.EPOLLOUT, file, callback, args, context)

    def _unwatch_reads(self, file: Any) -> bool:
        return self._unwatch(self._readers, file)

    def _unwatch_writes(self, file: Any) -> bool:
        return self._unwatch(self._writers, file)

    def _add_readiness(
        self,
        watchers: dict[int, Readiness],
        interest: int,
        file: Any,
        callback: Callback,
        arguments: Any,
        context: Context | None,
    ) -> Handle:
        fd = api.descriptor_of(file)
        self._check_usable()
        if api.runs_elsewhere(self._engine):
            with select.epoll() as trial:  # For the errors that the caller is owed now.
                trial.register(fd)
            self._check_usable()
        handle: Handle = Handle.__new__(Handle)
        handle._prepare(self, callback, arguments, context)
        watcher = watchers.get(fd)
        if watcher is None:
            watcher = Readiness.__new__(Readiness)
            api.bind_in_background(watcher, self._engine)
            watcher._number, watcher._wanted = fd, interest
        if api.runs_elsewhere(self._engine):
            # That thread's wait may be filling the poller's buffer, so only it may make the set grow.
            watcher._is_parked = True
            self._park(watcher)
        else:
            try:
                watcher._register()
            except NotPollableError as error:  # Libraries tell a redirected stdin by this type.
                raise PermissionError(errno.EPERM, str(error)) from None
        replaced = watcher._handle
        watcher._handle = handle
        if not isinstance(file, int):  # In case it is closed before it is removed, and has no number then.
            self._files[id(watchers), id(file)] = watcher
        if watcher._file is not file:
            self._files.pop((id(watchers), id(watcher._file)), None)
        watcher._file = file
        watchers[fd] = watcher
        if replaced is not None:
            api.unqueue(watcher)  # What was collected was for the old callback.
            replaced.cancel()
        if watcher._is_parked:
            api.changed(self._engine)
        return handle

    def _unwatch(self, watchers: dict[int, Readiness], file: Any) -> bool:
        if not self._usable or api.is_inherited(self._engine):  # A child must leave its parent's set alone.
            return False
        fd = api.descriptor_of(file)
        watcher = watchers.get(fd) if fd >= 0 else self._files.get((id(watchers), id(file)))
        if watcher is None:
            return False
        del watchers[watcher._number]
        self._files.pop((id(watchers), id(watcher._file)), None)
        watcher._is_parked = False
        watcher._deactivate()
        watcher._handle.cancel()
        return True

    # Descriptors that transports own

    def _refuse_if_transports(self, fd: int) -> None:
        reference = self._transports_by_fd.get(fd)
        if reference is not None and (transport := reference()) is not None and not transport.is_closing():
            raise RuntimeError(f"File descriptor {fd!r} is used by transport {transport!r}")

    def _forget_transport(self, fd: int, transport: object) -> None:
        reference = self._transports_by_fd.get(fd)
        if reference is not None and ((owner := reference()) is None or owner is transport):
            del self._transports_by_fd[fd]

    def _lend_descriptor(self, fd: int, reference: Any) -> Any:
        """Swaps what is known of its owner: first for None, and afterwards back."""
        earlier = self._transports_by_fd.pop(fd, None)
        if reference is not None:
            self._transports_by_fd[fd] = reference
        return earlier
