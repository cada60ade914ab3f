"""The loop: its runs, one turn, and its life cycle."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self, TypeVarTuple, Unpack

from reactor._core.attendant import Attendant, ErrorHandler
from reactor._core.children.table import inherited_ignore
from reactor._core.io.poller import Poller
from reactor._core.io.waker import Waker
from reactor._core.ready import ReadyQueue
from reactor._core.reports import LoopStats, WatcherInfo, describe
from reactor._core.run import Run
from reactor._core.signals.claims import claims
from reactor._core.signals.kernel import Channel
from reactor._core.signals.source import SignalSource
from reactor._core.signals.strategies import Strategy, StrategyName, strategy_named
from reactor._core.signals.wakeup import Wakeup
from reactor._core.state import LoopState
from reactor._core.timers.clock import Clocks
from reactor._core.timers.watcher import Later, Timer, checked_clock
from reactor._core.watcher import Call, Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.children.reaper import forget_children, reaper_of
    from reactor._core.native import (
        _EVENTFD,
        _SIGNALS,
        _UNTIL_CALLED,
        _UNTIL_EMPTY,
        _UNTIL_SETTLED,
        _WAKEUP,
        afterwards_of,
        clocks_of,
        poller_of,
        signals_of,
    )
    from reactor._core.signals.kernel import fork_counter
    from reactor._core.timers.virtual import VirtualClock
    from reactor._core.watcher import checked_callback

_Ts = TypeVarTuple("_Ts")


class Loop(LoopState):
    """Loop(signals=None, *, error_handler=None)\n--\n
    An event loop on one epoll set. `signals` names the strategy by which signals reach it.

    With None, that is the one in the environment variable REACTOR_SIGNALS, or else "signalfd".
    """

    _turns: int
    _callbacks: int

    def __cinit__(self) -> None:
        self._forks = fork_counter()
        self._attendant = Attendant()
        self._waker, self._wakeup = Waker(), Wakeup()
        self._preparers = {}

    def __init__(
        self, signals: StrategyName | None = None, *, error_handler: ErrorHandler | None = None
    ) -> None:
        if self._ready is not None:
            raise RuntimeError("a loop can be initialised only once")
        strategy = strategy_named(signals)
        self._attendant.error_handler = None if error_handler is None else checked_callback(error_handler)
        self._ready, self._poller, self._clocks = ReadyQueue(), Poller(), Clocks()
        self._open_descriptors(strategy)
        self._is_open = True
        inherited_ignore.suspend()
        if os.environ.get("REACTOR_MONITOR", "0") not in ("", "0"):
            import_module("reactor.monitor").Monitor(self).start()

    # Running

    def run(self, *, forever: bool = False) -> None:
        """Runs until `stop()` or, unless `forever`, until nothing is left to wait for. Runs may nest."""
        self._serve(Run(self, 0 if forever else _UNTIL_EMPTY))

    def run_once(self, timeout: float | None = None) -> int:
        """Waits up to `timeout` seconds for work, and serves one turn. Returns the number of callbacks."""
        before = self._callbacks
        self._serve(Run(self, _UNTIL_CALLED, timeout))
        return self._callbacks - before

    def stop(self) -> None:
        """Ends the innermost run after the current callback. Outside a run it does nothing."""
        if self._is_open:
            self._check_use()
            run = self._innermost
            if run is not None:
                run.stop()

    def _serve(self, run: Run) -> bool:
        """The one driver of every run. Returns whether it ended because no watcher was left."""
        self._check_use()
        run._begin(self._innermost, self._waker)
        if self._innermost is None:
            self._attendant.resume()
            if self._attendant.meter is not None:
                self._attendant.meter.begin_run()
        self._innermost = run
        try:
            while self._goes_on(run):
                if run._until & _UNTIL_EMPTY and not self._keeping_alive:
                    return True
                before = self._callbacks
                self._turn(run)
                settled = run._until & _UNTIL_SETTLED != 0 and not self._ready.has_work()
                if run._is_satisfied(self._callbacks != before, settled):
                    break
            return False
        finally:
            try:
                self._end_callback()
                if self._preparers and run.outer is None and not self._hosted:
                    self._announce_rest()
            finally:
                self._leave(run)

    def _announce_rest(self) -> None:
        for preparer in list(self._preparers.values()):
            if preparer._active and preparer._at_rest is not None:
                preparer._at_rest()

    def _leave(self, run: Run) -> None:
        self._innermost = run.outer
        run._end()
        if self._innermost is None:
            self._wakeup.uninstall()
            self._attendant.pause()
            if self._is_open and not self._inherited():
                self._changed()

    def _goes_on(self, run: Run) -> bool:
        """Python's own signal handlers, and so Ctrl-C, run here."""
        if run._may_sleep() and self._is_open and not self._inherited():
            self._wakeup.install()
        c.run_python_signal_handlers()
        if run._is_ending() or not self._is_open:
            return False
        self._check_process()
        return True

    # One turn

    def _turn(self, run: Run) -> None:
        if self._preparers:
            self._call_preparers(run)
            if self._halted(run) or (run._until & _UNTIL_EMPTY and not self._keeping_alive):
                return
        self._end_callback()
        self._turns += 1
        meter = self._attendant.meter
        if meter is not None:
            meter.begin_wait()
        own = self._wait(run)
        if meter is not None:
            meter.end_wait()
        self._collect_events(own, run._descriptors_first)
        self._dispatch(run)

    def _call_preparers(self, run: Run) -> None:
        for watcher in list(self._preparers.values()):
            if watcher._active and not self._halted(run):
                self._attendant.call(watcher)
        if not self._halted(run):
            self._prepared_at = self._callbacks

    def _wait(self, run: Run) -> int:
        signals_of(self).tend()
        channel, timeout = signals_of(self).channel, run._timeout()
        if timeout == 0 or self._ready.has_work() or channel.pending() or clocks_of(self).arm(False):
            return poller_of(self).wait(channel, 0)
        self._attendant.pause()
        try:
            if clocks_of(self).controller is not None:
                return self._wait_or_jump(clocks_of(self).controller, run)
            return poller_of(self).wait(channel, timeout)
        finally:
            self._attendant.resume()

    def _wait_or_jump(self, clock: VirtualClock, run: Run) -> int:
        """A jump uses up the run's own timeout, as waiting would have."""
        channel, timeout, patience = signals_of(self).channel, run._timeout(), clock.patience()
        if patience < 0 or 0 <= timeout < patience:
            return poller_of(self).wait(channel, timeout)
        own = poller_of(self).wait(channel, patience)
        if not poller_of(self)._count and not channel.pending() and not self._ready.has_work():
            jumped = clock.jump(c.NEVER if timeout < 0 else timeout * c.MILLISECOND)
            run._deadline -= 0 if timeout < 0 else jumped
        return own

    def _collect_events(self, own: int, descriptors_first: bool) -> None:
        """Queues everything that is ready, before any callback can change what an event means."""
        if own & _EVENTFD:
            self._waker.clear()
        if own & _WAKEUP:
            self._wakeup.clear()
        self._ready.begin_turn()
        try:
            if descriptors_first:
                poller_of(self).collect()
            clocks_of(self).collect(own)
            if signals_of(self).collect(own & _SIGNALS != 0) and self._reaper is not None:
                reaper_of(self).collect()
        finally:
            if not descriptors_first:
                poller_of(self).collect()  # Whatever happened: an edge is reported only once.
        if self._reaper is not None and reaper_of(self).has_news_from_pidfds():
            reaper_of(self).collect()

    def _dispatch(self, run: Run) -> None:
        """One pass over the most urgent priority. The others wait for a turn in which it is idle."""
        lane, attendant = self._ready.most_urgent(), self._attendant
        if lane is None:
            return
        run.priority, run._cut = lane._priority, False
        while lane._next is not lane and not run._cut and not self._halted(run):
            self._callbacks += 1
            if attendant.slow or attendant.stall is not None or attendant.meter is not None:
                attendant.call(lane.pop())
            else:
                entry = lane.pop()
                try:
                    entry._fire()
                except Exception as error:
                    if attendant.error_handler is None:
                        raise
                    attendant.error_handler(entry, error)
                del entry  # Freeing it may run any code, so that cannot wait until after the next pop.
            if self._afterwards is not None:
                self._end_callback()

    def _end_callback(self) -> None:
        while self._afterwards is not None:
            watcher = afterwards_of(self)
            self._afterwards = None
            watcher._after_callback()

    def _halted(self, run: Run) -> bool:
        """Whether not even one more callback may run."""
        return run._stopped or run._flag[0] or not self._is_open or self._forks[0] != self._forks_at_open

    # Calls

    def call_soon(self, callback: Callable[[Unpack[_Ts]], object], /, *arguments: Unpack[_Ts]) -> Watcher:
        """Calls `callback(*arguments)` on the next turn. `stop()` on the result cancels that."""
        self._check_use()
        return self._call_soon(callback, arguments)

    def call_soon_threadsafe(
        self, callback: Callable[[Unpack[_Ts]], object], /, *arguments: Unpack[_Ts]
    ) -> Watcher:
        """`call_soon` for any thread."""
        call = self._call_soon(callback, arguments)
        self._waker.wake()
        return call

    def _call_soon(self, callback: Callable[..., object], arguments: tuple[object, ...]) -> Call:
        call: Call = Call.__new__(Call)
        call._setup(self, callback)
        call._arguments = arguments
        call._queue_later()  # It keeps the GIL throughout, which is all the locking that other threads need.
        return call

    def call_later(
        self, delay: float, callback: Callable[[Unpack[_Ts]], object], /, *arguments: Unpack[_Ts]
    ) -> Timer:
        """Calls `callback(*arguments)` after `delay` seconds. Returns the started Timer."""
        timer = Later(self, callback)  # type: ignore[arg-type]
        timer._arguments = arguments
        return timer.start(delay)

    # Being part of another loop

    def fileno(self) -> int:
        """A descriptor that is readable whenever `run_once(0)` has something to do."""
        self._check_use()
        fd = poller_of(self).outer_fd()
        if not self._hosted:
            self._hosted = True
            self._changed()
        return fd

    def _update_host(self) -> None:
        if clocks_of(self).arm(True) or self._ready.has_work() or self._owes_preparers():
            self._waker.wake()
        elif self._waker.is_raised:
            self._waker.clear()
            channel = signals_of(self).channel
            if channel.pending():
                self._waker.wake()

    def _owes_preparers(self) -> bool:
        """The host's wait stands for ours, so it takes one more turn if callbacks have run since theirs."""
        if self._prepared_at != self._callbacks:
            for watcher in self._preparers.values():
                if not watcher._hidden:
                    return True
        return False

    # Opening and closing

    def _open_descriptors(self, strategy: Strategy) -> None:
        poller = poller_of(self)
        try:
            poller.open()
            self._waker.open()
            poller.add_own(self._waker.fd, _EVENTFD)
            clocks_of(self).open(poller)
            if self._signals is None:
                self._signals = SignalSource(Channel(strategy, self._waker.fd))
            else:
                signals_of(self).reopen(self._waker.fd)
            poller.add_own(signals_of(self).channel.fd, _SIGNALS)
            self._wakeup.open()
            poller.add_own(self._wakeup.fd, _WAKEUP)
        except BaseException:
            self._close_descriptors()
            raise
        self._forks_at_open = self._forks[0]

    def _close_descriptors(self) -> None:
        poller_of(self).close()
        if self._signals is not None:
            signals_of(self).close()  # Before the eventfd, to which the guard writes.
        clocks_of(self).close()
        self._waker.close()
        self._wakeup.close()
        self._hosted = False
        forget_children(self)

    def close(self) -> None:
        """Stops every watcher, gives back the signals and closes the loop's own descriptors."""
        if not self._is_open:
            return
        if not self._inherited():
            self._check_use()
        self._end_callback()
        self._is_open = False
        self._attendant.watch_for_stalls(0)
        if self._attendant.meter is not None:
            self._attendant.meter.listener()
        self._close_descriptors()
        inherited_ignore.resume()
        self._stop_watchers()

    def _stop_watchers(self) -> None:
        watchers = self._all_watchers()  # Kept to the end: freeing one may run any code.
        for watcher in watchers:
            watcher._deactivate()

    def reinit(self) -> None:
        """Makes the loop a forked child's own: new descriptors, the same watchers, no children."""
        if not self._is_open or not self._inherited():
            return self._check_use()
        self._end_callback()  # While it can still tell that the callback was the parent's.
        if self._runs_elsewhere():
            self._innermost = None  # That thread did not survive the fork.
        self._close_descriptors()
        signals_of(self).forget_deliveries()
        poller_of(self).drop_closed()
        self._open_descriptors(signals_of(self).channel.strategy)
        self.stall_timeout = self.stall_timeout  # Its thread did not survive either.
        if self._attendant.meter is not None:
            self._attendant.meter.listener(True)

    def __enter__(self) -> Self:
        self._check_use()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if not self._is_open:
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

    def _all_watchers(self) -> list[Any]:
        found = [*poller_of(self).watchers(), *clocks_of(self).watchers(), *signals_of(self).watchers()]
        if self._reaper is not None:
            found += reaper_of(self).watchers()
        found += [*self._preparers.values(), *self._ready.entries()]
        return list({id(watcher): watcher for watcher in found}.values())

    def time(self, clock: int = 1) -> float:
        """The time in seconds on CLOCK_MONOTONIC, or on another clock of a `Timer`.

        It follows virtual time.
        """
        return clocks_of(self).read(checked_clock(clock)) / 1e9

    def describe(self) -> list[WatcherInfo]:
        """One row for each active watcher."""
        self._check_use()
        return describe(self._all_watchers())

    @property
    def stats(self) -> LoopStats:
        """Counts since the loop was made."""
        signals = signals_of(self)
        busy = self._attendant.busy_time(self._innermost is not None and not self._runs_elsewhere())
        caught, overflows = signals.channel.counts
        return LoopStats(
            self._turns, self._callbacks, busy, signals.received, caught, overflows + signals.dropped
        )

    @property
    def slow_callback(self) -> float | None:
        """If set, a callback that takes this many seconds is logged as a warning."""
        return self._attendant.slow / 1e9 if self._attendant.slow else None

    @slow_callback.setter
    def slow_callback(self, seconds: float | None) -> None:
        self._attendant.watch_for_slowness(0 if seconds is None else max(c.nanoseconds(seconds), 1))

    @property
    def stall_timeout(self) -> float | None:
        """If set, a callback that is still running after this many seconds is logged, with its stack."""
        return None if self._attendant.stall is None else self._attendant.stall.timeout

    @stall_timeout.setter
    def stall_timeout(self, seconds: float | None) -> None:
        self._check_use()
        if seconds is not None and not 0 < seconds <= 1e9:
            raise ValueError(
                f"stall_timeout must be above 0 and at most a billion seconds, or None: {seconds}"
            )
        self._attendant.watch_for_stalls(seconds or 0)

    @property
    def error_handler(self) -> ErrorHandler | None:
        """If set, gets `(watcher, exception)` from a callback that raised, and the run goes on."""
        return self._attendant.error_handler

    @error_handler.setter
    def error_handler(self, handler: ErrorHandler | None) -> None:
        self._attendant.error_handler = None if handler is None else checked_callback(handler)

    @property
    def signals(self) -> StrategyName:
        """The strategy in use, which is not always the one asked for."""
        return signals_of(self).strategy_in_use()

    @property
    def guard_reason(self) -> str | None:
        """Why a signal handler is installed at rest, or None if there is none."""
        claims().review()
        return signals_of(self).guard_reason()

    @property
    def closed(self) -> bool:
        """Whether `close()` has been called."""
        return not self._is_open
