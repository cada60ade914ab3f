"""The loop: wait, collect, dispatch."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from reactor._core import descriptors
from reactor._core.clock import Clock
from reactor._core.poller import Poller
from reactor._core.processes import undo_inherited_ignore
from reactor._core.ready import Entry, ReadyQueue
from reactor._core.reaper import ChildWatcher, Reaper
from reactor._core.reports import LoopStats, WatcherInfo
from reactor._core.signals.claims import claims
from reactor._core.signals.kernel import Channel
from reactor._core.signals.source import SignalSource
from reactor._core.signals.strategies import Strategy, StrategyName, strategy_named
from reactor._core.watcher import Call, LoopState, Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.clock import later, nanoseconds
    from reactor._core.native import _EVENTFD, _FIRST_CLOCK, _SIGNALS, AFTER_CALLBACK, GO_ON
    from reactor._core.signals.kernel import fork_counter
    from reactor._core.watcher import checked_callback

ErrorHandler = Callable[[Any, Exception], object]


class Loop(LoopState):
    """An event loop on one epoll set. `signals` names the strategy by which signals reach it."""

    _poller: Poller
    _monotonic: Clock
    _clocks: list[Clock]
    _error_handler: ErrorHandler | None
    _eventfd: int
    _woken: bool  # The eventfd is known to be readable.
    _descriptors_first: bool
    _ending: int  # How the innermost run was told to end.
    _serving: int  # The priority of the pass in progress.
    _pass_cut: bool  # libevent's way to have priorities looked at again after this callback.
    _cancelled: c.Pointer[bool]  # uloop's flag, which ends every nested run.
    _never_cancelled: c.Pointer[bool]
    _canceller: object  # Owns that flag's memory.
    _reaper: Reaper | None
    _signals: SignalSource
    _turns: int
    _callbacks: int
    _busy: int
    _busy_since: int
    _slow: int

    def __cinit__(self) -> None:
        self._forks = fork_counter()
        self._cancelled = self._never_cancelled
        self._eventfd = -1

    def __init__(self, signals: str = "signalfd", *, error_handler: ErrorHandler | None = None) -> None:
        if self._ready is not None:
            raise RuntimeError("a loop can be initialised only once")
        strategy = strategy_named(signals)
        self._error_handler = None if error_handler is None else checked_callback(error_handler)
        self._ready = ReadyQueue()
        self._poller = Poller()
        self._monotonic = Clock(c.CLOCK_MONOTONIC, _FIRST_CLOCK)
        self._clocks = [self._monotonic]
        self._open_descriptors(strategy)
        self._open = True
        undo_inherited_ignore()

    # Running

    def run(self, *, forever: bool = False) -> None:
        """Runs until `stop()` or, unless `forever`, until nothing is left to wait for. Runs may nest."""
        outer = self._enter()
        try:
            while self._running() and (forever or self._keeping_alive):
                self._turn(-1)
        finally:
            self._leave(outer)

    def run_once(self, timeout: float | None = None) -> int:
        """Waits up to `timeout` seconds for work, and serves one turn. Returns the number of callbacks."""
        limit = c.NEVER if timeout is None else nanoseconds(timeout)
        before = self._callbacks
        outer = self._enter()
        try:
            self._run_once(limit)
        finally:
            self._leave(outer)
        return self._callbacks - before

    def stop(self) -> None:
        """Ends the innermost run after the current callback. Outside a run it does nothing."""
        if self._open:
            self._check()
            self._ending = AFTER_CALLBACK

    def _enter(self) -> int:
        self._check()
        if not self._depth:
            self._thread = c.thread_id()
            self._cancelled[0] = False
            self._busy_since = c.now(c.CLOCK_MONOTONIC)
        self._depth += 1
        outer = self._ending
        self._ending = GO_ON
        return outer

    def _leave(self, outer: int) -> None:
        self._ending = outer
        self._depth -= 1
        if not self._depth:
            self._busy += c.now(c.CLOCK_MONOTONIC) - self._busy_since
            if self._open and not self._inherited():
                self._changed()

    def _halted(self) -> bool:
        """Whether not even one more callback may run."""
        forked = self._forks[0] != self._forks_at_open
        return self._ending == AFTER_CALLBACK or self._cancelled[0] or not self._open or forked

    def _running(self) -> bool:
        """Whether to take another turn. Python's own signal handlers, and so Ctrl-C, run here."""
        c.run_python_signal_handlers()
        if self._ending != GO_ON or self._cancelled[0] or not self._open:
            return False
        if self._inherited():
            self._check_process()
        return True

    def _run_once(self, timeout: int) -> None:
        """Turns that call nothing (a moved timer, an interrupted wait) do not count."""
        before = self._callbacks
        deadline = later(c.now(c.CLOCK_MONOTONIC), timeout)
        remaining = max(timeout, 0)
        while self._running():
            self._turn(-1 if deadline == c.NEVER else min((remaining - 1) // c.MILLISECOND + 1, 0x7FFFFFFF))
            remaining = deadline - c.now(c.CLOCK_MONOTONIC)
            if self._callbacks != before or remaining <= 0:
                break

    # One turn

    def _turn(self, timeout: int) -> None:
        self._signals.tend()
        if timeout != 0 and (self._ready.has_work() or self._signals.channel.pending() or self._arm(False)):
            timeout = 0
        self._turns += 1
        self._collect(self._wait(timeout))
        self._dispatch()

    def _arm(self, exactly: bool) -> bool:
        due = False
        for clock in self._clocks:
            due |= clock.arm(exactly)
        return due

    def _wait(self, timeout: int) -> int:
        if timeout == 0:
            return self._poller.wait(self._signals.channel, 0)
        self._busy += c.now(c.CLOCK_MONOTONIC) - self._busy_since
        try:
            return self._poller.wait(self._signals.channel, timeout)
        finally:
            self._busy_since = c.now(c.CLOCK_MONOTONIC)

    def _collect(self, own: int) -> None:
        """Queues everything that is ready, before any callback can change what an event means."""
        if own & _EVENTFD:
            c.clear_eventfd(self._eventfd)
            self._woken = False
        self._ready.begin_turn()
        try:
            if self._descriptors_first:
                self._poller.collect()
            self._collect_timers(own)
            if self._signals.collect(own & _SIGNALS != 0) and self._reaper is not None:
                self._reaper.collect()
        finally:
            self._poller.collect()  # Whatever happened: an edge is reported only once.

    def _collect_timers(self, own: int) -> None:
        for clock in self._clocks:
            clock.collect(own & clock.bit != 0)

    def _dispatch(self) -> None:
        """One pass over the most urgent priority. The others wait for a turn in which it is idle."""
        lane = self._ready.most_urgent()
        if lane is None:
            return
        self._pass_cut = False
        while lane._next is not lane and not self._pass_cut and not self._halted():
            self._serving = lane._priority
            self._callbacks += 1
            # Freeing an entry may run any code, so no variable keeps one until after the next pop.
            if self._slow or self._error_handler is not None:
                self._fire_attended(lane.pop())
            else:
                lane.pop()._fire()

    def _fire_attended(self, entry: Entry) -> None:
        try:
            if self._slow:
                self._fire_timed(entry)
            else:
                entry._fire()
        except Exception as error:
            if self._error_handler is None:
                raise
            self._error_handler(entry, error)

    def _fire_timed(self, entry: Entry) -> None:
        started = c.now(c.CLOCK_MONOTONIC)
        try:
            entry._fire()
        finally:
            took = c.now(c.CLOCK_MONOTONIC) - started
            if took >= self._slow > 0:
                logging.getLogger("reactor").warning("slow callback: %r took %.3f s", entry, took / 1e9)

    # Calls

    def call_soon(self, callback: Callable[..., object], /, *arguments: object) -> Watcher:
        """Calls `callback(*arguments)` on the next turn. `stop()` on the result cancels that."""
        self._check()
        call = self._call_soon(callback, arguments)
        self._changed()
        return call

    def call_soon_threadsafe(self, callback: Callable[..., object], /, *arguments: object) -> Watcher:
        """`call_soon` for any thread."""
        call = self._call_soon(callback, arguments)
        self._wake()
        return call

    def _call_soon(self, callback: Callable[..., object], arguments: tuple[object, ...]) -> Call:
        # Nothing here lets go of the GIL, which is all the locking that other threads need.
        call: Call = Call.__new__(Call)
        call._setup(self, callback)
        call._arguments = arguments
        call._activate()
        self._ready.defer(call)
        return call

    def _nudge(self) -> None:
        """After a change that any thread may make."""
        if self._depth and self._thread != c.thread_id():
            self._wake()
        self._changed()

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            c.raise_eventfd(self._eventfd)

    # Being part of another loop

    def fileno(self) -> int:
        """A descriptor that is readable whenever `run_once(0)` has something to do."""
        self._check()
        fd = self._poller.outer_fd()
        if not self._hosted:
            self._hosted = True
            self._changed()
        return fd

    def _update_host(self) -> None:
        if self._arm(True) or self._ready.has_work():
            self._wake()
        elif self._woken:
            self._woken = False
            c.clear_eventfd(self._eventfd)
            if self._signals.channel.pending():
                self._wake()

    # Sources, made when first needed

    def _clock(self, clock_id: int) -> Clock:
        for clock in self._clocks:
            if clock.id == clock_id:
                return clock
        self._check()
        clock = Clock(clock_id, _FIRST_CLOCK << len(self._clocks))
        try:
            clock.open()
            self._poller.add_own(clock.fd, clock.bit)
        except BaseException:
            clock.close()
            raise
        self._clocks.append(clock)
        return clock

    def _children(self) -> Reaper:
        if self._reaper is None:
            reaper = Reaper()
            reaper.open(self, self._signals, self._monotonic)
            self._reaper = reaper
        return self._reaper

    def _watch_child(self, watcher: ChildWatcher, popen: Any) -> None:
        first = self._reaper is None
        reaper = self._children()
        try:
            reaper.watch(watcher, popen)
        except BaseException:
            if first:
                self._forget_children()
            raise

    def _forget_children(self) -> None:
        if self._reaper is not None:
            self._reaper.close()
            self._reaper = None

    # Opening and closing

    def _open_descriptors(self, strategy: Strategy) -> None:
        try:
            self._poller.open()
            self._eventfd = descriptors.new_eventfd()
            self._woken = False
            self._poller.add_own(self._eventfd, _EVENTFD)
            for clock in self._clocks:
                clock.open()
                self._poller.add_own(clock.fd, clock.bit)
            channel = Channel(strategy, self._eventfd)
            if self._signals is None:
                self._signals = SignalSource(channel)
            else:
                self._signals.reopen(channel)
            self._poller.add_own(channel.fd, _SIGNALS)
        except BaseException:
            self._close_descriptors()
            raise
        self._forks_at_open = self._forks[0]

    def _close_descriptors(self) -> None:
        self._poller.close()
        if self._signals is not None:
            self._signals.close()  # Before the eventfd, to which the handler writes.
        for clock in self._clocks:
            clock.close()
        if self._eventfd >= 0:
            c.close(self._eventfd)
        self._eventfd = -1
        self._hosted = False

    def close(self) -> None:
        """Stops every watcher, gives back the signals and closes the loop's own descriptors."""
        if not self._open:
            return
        if not self._inherited():
            self._check()
        self._open = False
        self._close_descriptors()
        self._forget_children()
        self._stop_watchers()

    def _stop_watchers(self) -> None:
        watchers = self._watchers()  # Kept to the end: freeing one may run any code.
        for watcher in watchers:
            watcher._deactivate()

    def reinit(self) -> None:
        """Makes the loop a forked child's own: new descriptors, the same watchers, no children."""
        if not self._open or not self._inherited():
            return self._check()
        if self._thread != c.thread_id():
            self._depth = 0  # The thread that was running the loop did not survive the fork.
        self._close_descriptors()
        self._forget_children()
        self._signals.forget_deliveries()
        self._poller.drop_closed()
        self._open_descriptors(self._signals.channel.strategy)

    def __enter__(self) -> Self:
        self._check()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if not self._open:
            return
        inherited = self._inherited()
        try:
            Loop.close(self)
        except Exception:
            if c.python_is_running():  # Late in its shutdown, the modules that closing needs are empty.
                raise
        if not inherited:
            c.warn_unclosed(self)

    # Looking inside

    def _watchers(self) -> list[Any]:
        found: list[Any] = self._poller.watchers()
        for clock in self._clocks:
            found += clock.heap.items()
        found += self._signals.watchers()
        if self._reaper is not None:
            found += self._reaper.watchers()
        found += self._ready.entries()
        return list({id(watcher): watcher for watcher in found}.values())

    def describe(self) -> list[WatcherInfo]:
        """One row for each active watcher."""
        self._check()
        return self._describe()

    def _describe(self) -> list[WatcherInfo]:
        return [
            WatcherInfo(
                kind=type(watcher).__name__,
                name=watcher._name,
                subject=watcher._subject(),
                state="waiting" if watcher._next is None else "ready",
                deadline=watcher._due(),
                priority=watcher._priority,
                keep_alive=not watcher._background,
            )
            for watcher in self._watchers()
            if not watcher._hidden
        ]

    @property
    def stats(self) -> LoopStats:
        busy = self._busy
        if self._depth and self._thread == c.thread_id():
            busy += c.now(c.CLOCK_MONOTONIC) - self._busy_since
        caught, overflows = self._signals.channel.counts
        overflows += self._signals.dropped
        return LoopStats(self._turns, self._callbacks, busy / 1e9, self._signals.received, caught, overflows)

    @property
    def slow_callback(self) -> float | None:
        """If set, a callback that takes this many seconds is logged as a warning."""
        return self._slow / 1e9 if self._slow else None

    @slow_callback.setter
    def slow_callback(self, seconds: float | None) -> None:
        self._slow = 0 if seconds is None else max(nanoseconds(seconds), 1)

    @property
    def error_handler(self) -> ErrorHandler | None:
        """If set, gets `(watcher, exception)` from a callback that raised, and the run goes on."""
        return self._error_handler

    @error_handler.setter
    def error_handler(self, handler: ErrorHandler | None) -> None:
        self._error_handler = None if handler is None else checked_callback(handler)

    @property
    def signals(self) -> StrategyName:
        """The strategy in use, which is not always the one asked for."""
        return self._signals.strategy_in_use()

    @property
    def guard_reason(self) -> str | None:
        """Why a signal handler is installed at rest, or None if there is none."""
        claims().review()
        return self._signals.guard_reason()

    @property
    def closed(self) -> bool:
        return not self._open
