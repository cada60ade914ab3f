"""uloop's functions and globals, as one object over a Loop."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import UNTIL_CALLED, StrategyName, default_strategy_name, prepare_for_child, watchable
from reactor.uloop._defaults import DefaultSignals
from reactor.uloop._structs import FdHooks, UloopFd, UloopInterval, UloopProcess, UloopSignal, UloopTimeout

if TYPE_CHECKING:
    from reactor._core.api import Alarm, Loop, Prepare, Run, Watcher
    from reactor.uloop._header import C_BLOCKING, C_EDGE_TRIGGER, C_READ, C_WRITE
    from reactor.uloop._structs import optional_callback

_STRUCTS = (UloopFd, UloopTimeout, UloopInterval, UloopProcess, UloopSignal)


def _duration(msecs: float) -> int:
    return api.NEVER if msecs >= 4e12 else api.whole_nanoseconds(msecs * 1e6)  # 126 years


def _as_int(number: int) -> int:
    return max(min(number, 0x7FFFFFFF), -0x7FFFFFFF - 1)


def _msecs_until(alarm: Alarm) -> int:
    """Rounds toward zero, as C does."""
    left = api.deadline_of(alarm) - api.time_of(alarm)
    return left // api.MILLISECOND if left >= 0 else -(-left // api.MILLISECOND)


def _given(struct: Watcher) -> Watcher:
    if struct is None:
        raise TypeError("expected one of uloop's structs, not None")
    return struct


def _remove(watcher: Watcher) -> int:
    if not api.is_active(_given(watcher)):
        return -1
    watcher._stop()
    return 0


def _runs_of(loop: Loop | None) -> list[Run]:
    """Those in progress, the innermost first."""
    runs = []
    run = None if loop is None else api.current_run(loop)
    while run is not None:
        runs.append(run)
        run = run.outer
    return runs


def _failed(function: str, error: Exception) -> int:
    """C has only -1 to say, so the cause goes to the log."""
    logging.getLogger("reactor").debug("%s failed: %s", function, error)
    return -1


class _Lookout(Prepare):
    """Notices an end that C code asked for while only other kinds of run are in progress."""

    _owner: Uloop
    _outermost: Run | None

    def _fire(self) -> None:
        run = outermost = api.current_run(self._owner._engine)
        while outermost is not None and outermost.outer is not None:
            outermost = outermost.outer
        if outermost is not self._outermost and run is not None and run.owner is not self._owner:
            self._owner._cancelled[0] = False  # As uloop_run does, a new run forgets an earlier end.
        self._outermost = outermost
        self._owner._pass_end_on()


class Uloop(FdHooks):
    """Uloop()\n--\n
    One uloop instance. Only the default one, behind the module's functions, takes SIGINT and SIGTERM.
    """

    _engine: Any  # None until something needs it: C lets a timeout be set before uloop_init.
    _owns_loop: bool
    _initialised: bool
    _reaping: bool
    _is_default: bool
    _own_cancelled: api.Pointer[bool]
    _own_handle_sigchld: api.Pointer[bool]
    _hooked_fd: UloopFd | None
    _lookout: _Lookout
    _end_is_known: bool  # The runs that `uloop_cancelled` was meant for have been told.

    def __cinit__(self) -> None:
        self._cancelled = self._own_cancelled
        self._handle_sigchld = self._own_handle_sigchld
        self._handle_sigchld[0] = True
        self._strategy: StrategyName | None = None
        self._defaults = DefaultSignals()
        self._unwatched: set[UloopProcess] = set()

    # The loop beneath

    @property
    def loop(self) -> Loop:
        """The Loop beneath, for native watchers. `uloop_done` closes it, unless it was yours."""
        return self._live_loop()

    def _live_loop(self) -> Loop:
        if self._engine is not None and api.is_closed(self._engine):
            self.uloop_done()
        if self._engine is None:
            self._use(Loop(self._strategy), True)
        loop: Loop = self._engine
        return loop

    def _use(self, loop: Loop, owned: bool) -> None:
        lookout: _Lookout = _Lookout.__new__(_Lookout)
        runs = _runs_of(loop)
        lookout._owner, lookout._outermost = self, runs[-1] if runs else None
        api.hide(lookout)
        lookout._bind(loop)
        lookout._watch()
        self._lookout = lookout
        self._end_is_known = self._cancelled[0]
        self._engine = loop
        self._owns_loop = owned

    def _move_to(self, loop: Loop, owned: bool) -> None:
        """Changes loops before the first uloop_init, taking along the timeouts that were set already."""
        timeouts = sorted(self._structs(), key=attrgetter("time"))
        self.uloop_done()
        self._use(loop, owned)
        for timeout in timeouts:
            self._schedule(timeout, api.deadline_of(timeout))

    def _structs(self) -> list[Any]:
        if self._engine is None:
            return []
        return [watcher for watcher in api.watchers(self._engine) if isinstance(watcher, _STRUCTS)]

    def _adopt(self, watcher: Watcher) -> Loop:
        loop = self._live_loop()
        api.check(loop)
        if api.loop_of(_given(watcher)) is not loop:
            watcher._stop()
            watcher._bind(loop)
        return loop

    def _share_globals(self, cancelled: api.Pointer[bool], handle_sigchld: api.Pointer[bool]) -> None:
        """Moves the flags into the C globals of the same names."""
        cancelled[0] = self._cancelled[0]
        handle_sigchld[0] = self._handle_sigchld[0]
        self._cancelled = cancelled
        self._handle_sigchld = handle_sigchld
        for run in self._own_runs():
            api.stop_by_flag(run, cancelled)

    def _own_runs(self) -> list[Run]:
        return [run for run in _runs_of(self._engine) if run.owner is self]

    def _pass_end_on(self) -> None:
        """An end is for uloop's own runs, which read the flag. With none in progress, it is for all."""
        if self._cancelled[0] and not self._end_is_known and not self._own_runs():
            for run in _runs_of(self._engine):
                run.stop()
        self._end_is_known = self._cancelled[0]

    def _announce_own_fd(self) -> None:
        """C tells the hook of its own pipe and timerfds. Ours are all behind the loop's one descriptor."""
        if self._hooked_fd is None and (self._hook is not None or (self._c_hook and self._c_hook[0])):
            own: UloopFd = UloopFd(fd=self._engine.fileno())
            self._hooked_fd = own
            self._announce(own, C_READ)
            if self._hooked_fd is own:  # The hook may have called uloop_done.
                own._c.flags = C_READ
                own._c.registered = True

    # Life cycle

    def uloop_init(self, *, signals: StrategyName | None = None, loop: Loop | None = None) -> int:
        """Beyond C: `signals` chooses the strategy, from now on, and `loop` is a Loop to share."""
        try:
            self._choose_loop(signals, loop)
            engine = self._live_loop()
            if api.is_inherited(engine):
                engine.reinit()
                self._hooked_fd = None
            api.check(engine)
            if not self._initialised:
                self._take_signals()
        except OSError as error:
            return _failed("uloop_init", error)
        self._announce_own_fd()
        return 0

    def _strategy_in_force(self) -> str:
        return self._strategy or default_strategy_name()

    def _choose_loop(self, signals: StrategyName | None, loop: Loop | None) -> None:
        if signals is not None and loop is not None:
            raise ValueError("give signals or loop, not both: a loop has its strategy already")
        if (signals is None or signals == self._strategy_in_force()) and (
            loop is None or loop is self._engine
        ):
            return
        if self._engine is not None and not api.is_closed(self._engine):
            others = [
                each for each in api.watchers(self._engine) if not isinstance(each, (UloopTimeout, _Lookout))
            ]
            if self._initialised or others:
                raise RuntimeError("uloop is in use on another loop or strategy: call uloop_done() first")
        if signals is not None:
            self._move_to(Loop(signals), True)
            self._strategy = signals
        elif any(isinstance(watcher, _Lookout) for watcher in api.watchers(api.loop_for(loop, None))):
            raise RuntimeError("that loop already has a uloop instance")
        else:
            self._move_to(api.loop_for(loop, None), False)

    def _join(self, running: Loop | None) -> None:
        """C code cannot name a loop, and nobody would run a private one while another is running."""
        if running is None or running is self._engine:
            return
        try:
            self._choose_loop(None, running)
        except RuntimeError as error:
            logging.getLogger("reactor").warning("C code cannot join the running asyncio loop: %s", error)

    def _take_signals(self) -> None:
        self._reaping = self._handle_sigchld[0]
        if self._is_default:
            try:
                self._defaults.install(self._engine, self)
                if self._reaping:
                    prepare_for_child(self._engine)
            except BaseException:
                self._defaults.remove()
                raise
        self._initialised = True

    def uloop_done(self) -> None:
        """Removes every struct and gives back the signals. It closes the Loop, unless that was yours."""
        loop = self._engine
        if loop is None:
            return
        if self._owns_loop:
            loop.close()
        elif not api.is_closed(loop):
            loop.reinit()  # In a forked child, stopping a descriptor would stop the parent's too.
            for watcher in self._structs():
                watcher._deactivate()
            for run in self._own_runs():
                run.finish()
        for watcher in list(self._unwatched):
            watcher._deactivate()
        self._defaults.remove()
        lookout = self._lookout
        lookout._deactivate()
        self._engine = None
        self._initialised = False
        waker, self._hooked_fd = self._hooked_fd, None
        if waker is not None:
            self._announce(waker, 0)

    # Running

    def uloop_run(self) -> int:
        """Runs until `uloop_end`, SIGINT or SIGTERM. Returns the signal that ended it, or 0."""
        return self.uloop_run_timeout(-1)

    def uloop_run_timeout(self, timeout: int) -> int:
        """One turn if `timeout` >= 0, else until cancelled. Returns the signal that ended it, or 0."""
        loop = self._live_loop()
        if not self._initialised:
            self._take_signals()
        api.check(loop)
        run = Run(self, UNTIL_CALLED, timeout / 1000) if timeout >= 0 else Run(self)
        api.stop_by_flag(run, self._cancelled)
        self._defaults.status = 0
        self._cancelled[0] = False
        try:
            api.serve(loop, run)
        finally:
            self._end_is_known = self._cancelled[0]
        return self._defaults.status

    def uloop_end(self) -> None:
        """Ends uloop's runs or, if none is in progress, all others of its loop. Any thread may call it."""
        self._cancelled[0], self._end_is_known = True, False
        if self._engine is not None and not api.is_inherited(self._engine):
            self._pass_end_on()
            api.changed(self._engine)

    def uloop_cancelling(self) -> bool:
        """Whether a run is in progress and has been told to end."""
        return self._engine is not None and api.current_run(self._engine) is not None and self._cancelled[0]

    def uloop_get_next_timeout(self) -> int:
        """Rounds up: a host that sleeps this long must find the timeout due."""
        if self._engine is None:
            return -1
        deadline = api.next_due(self._engine, UloopTimeout)
        if deadline == api.NEVER:
            return -1
        return _as_int(max((deadline - api.now(self._engine) - 1) // api.MILLISECOND + 1, 0))

    # Descriptors

    def _drop_if_reused(self, sock: UloopFd) -> bool:
        """C lets a program close a descriptor and put its struct to a new use, with no delete between."""
        if not api.is_active(sock):
            return False
        if api.fd_of(sock) == sock._c.fd and sock._c.registered and api.is_registered(sock):
            return False
        api.check(api.loop_of(sock))
        sock._deactivate()
        return True

    def uloop_fd_add(self, sock: UloopFd, flags: int) -> int:
        """Watches `sock.fd` for the ULOOP_* flags, or changes them. Returns 0 or -1."""
        if not flags & (C_READ | C_WRITE):
            return self.uloop_fd_delete(sock)
        loop = self._adopt(sock)
        self._drop_if_reused(sock)
        fd = sock._c.fd
        interest = (
            (api.EPOLLIN | api.EPOLLRDHUP if flags & C_READ else 0)
            | (api.EPOLLOUT if flags & C_WRITE else 0)
            | (api.EPOLLET if flags & C_EDGE_TRIGGER else 0)
        )
        is_new = not api.is_active(sock)
        try:
            for other in api.watchers_of(loop, fd) if is_new else []:
                if isinstance(other, UloopFd) and api.is_registered(other):
                    raise ValueError(f"fd {fd} already has a UloopFd")
            sock._watch(fd, interest)
        except (OSError, ValueError) as error:
            return _failed("uloop_fd_add", error)
        if is_new and not flags & C_BLOCKING:
            os.set_blocking(fd, False)
        sock._hooks = self
        try:
            self._announce(sock, flags)
        finally:
            sock._c.flags = flags if api.is_active(sock) else 0
            sock._c.registered = api.is_active(sock)
            sock._c.eof = sock._c.error = False
        return 0

    def uloop_fd_delete(self, sock: UloopFd) -> int:
        """Stops watching the descriptor. Returns 0, or -1 if it was closed first."""
        if not api.is_active(_given(sock)):
            return 0
        sock._stop()
        return 0 if api.is_open(api.fd_of(sock)) else -1

    # Timeouts and intervals

    def _schedule(self, alarm: Alarm, deadline: int) -> None:
        self._adopt(alarm)
        alarm._schedule(deadline)

    def uloop_timeout_add(self, timeout: UloopTimeout) -> int:
        """Starts the timeout for its `time`. Returns 0, or -1 if it is pending already."""
        if api.is_active(_given(timeout)):
            return -1
        self._schedule(timeout, timeout._time)
        return 0

    def uloop_timeout_set(self, timeout: UloopTimeout, msecs: float) -> int:
        """Starts the timeout, or moves it, to fire in `msecs` milliseconds. Returns 0."""
        delay = _duration(msecs)
        self._adopt(timeout)
        deadline = api.later(api.time_of(timeout), delay)
        timeout._schedule(deadline)
        timeout._time = deadline
        return 0

    def uloop_timeout_cancel(self, timeout: UloopTimeout) -> int:
        """Stops the timeout. Returns 0, or -1 if it was not pending."""
        return _remove(timeout)

    def uloop_timeout_remaining(self, timeout: UloopTimeout) -> int:
        """The milliseconds until it fires, limited to a C int, or -1 if it is not pending."""
        return _as_int(self.uloop_timeout_remaining64(timeout))

    def uloop_timeout_remaining64(self, timeout: UloopTimeout) -> int:
        """The milliseconds until it fires, or -1 if it is not pending."""
        return _msecs_until(timeout) if api.is_active(_given(timeout)) else -1

    def uloop_interval_set(self, interval: UloopInterval, msecs: float) -> int:
        """Starts the interval, to fire every `msecs` milliseconds. Returns 0."""
        if msecs < 0:
            raise ValueError(f"an interval cannot be negative: {msecs}")
        period = _duration(msecs)
        # In C, a period of 0 disarms the interval's timerfd.
        self._schedule(interval, api.later(api.now(self._live_loop()), period) if period else api.NEVER)
        api.set_period(interval, period)
        self._announce_own_fd()
        return 0

    def uloop_interval_cancel(self, interval: UloopInterval) -> int:
        """Stops the interval. Returns 0, or -1 if it was not set."""
        return _remove(interval)

    def uloop_interval_remaining(self, interval: UloopInterval) -> int:
        """The milliseconds until it next fires, or -1 if it is not set."""
        if not api.is_active(_given(interval)):
            return -1
        if not api.period_of(interval):
            return 0
        return (
            (api.deadline_of(interval) - api.time_of(interval)) % api.period_of(interval) // api.MILLISECOND
        )

    # Processes and signals

    def uloop_process_add(self, process: UloopProcess) -> int:
        """Watches the child `process.pid`. Returns 0, or -1 if it is pending or not a child."""
        if api.is_active(_given(process)):
            return -1
        self._adopt(process)
        api.forget_child(process)
        if not (self._reaping if self._initialised else self._handle_sigchld[0]):
            process._unwatched = self._unwatched
            self._unwatched.add(process)
            process._activate()
            return 0
        process._unwatched = None
        try:
            process._watch(api.checked_pid(process.pid), None, True)
        except (OSError, ValueError) as error:
            return _failed("uloop_process_add", error)
        return 0

    def uloop_process_delete(self, process: UloopProcess) -> int:
        """Stops watching the child. Returns 0, or -1 if it was not pending."""
        return _remove(process)

    def uloop_signal_add(self, watcher: UloopSignal) -> int:
        """Watches `watcher.signo`. Returns 0, or -1 if it is pending or cannot be watched."""
        if api.is_active(_given(watcher)):
            return -1
        self._adopt(watcher)
        try:
            signo = watchable(watcher.signo)
        except ValueError as error:
            return _failed("uloop_signal_add", error)
        watcher._watch(signo)
        return 0

    def uloop_signal_delete(self, watcher: UloopSignal) -> int:
        """Stops watching the signal. Returns 0, or -1 if it was not pending."""
        return _remove(watcher)

    # Globals

    @property
    def uloop_cancelled(self) -> bool:
        """Whether the run has been told to end. Setting it is `uloop_end`."""
        return self._cancelled[0]

    @uloop_cancelled.setter
    def uloop_cancelled(self, cancelled: bool) -> None:
        if cancelled:
            self.uloop_end()
        else:
            self._cancelled[0] = False

    @property
    def uloop_handle_sigchld(self) -> bool:
        """Whether children are reaped. `uloop_init` reads it."""
        return self._handle_sigchld[0]

    @uloop_handle_sigchld.setter
    def uloop_handle_sigchld(self, handle: bool) -> None:
        self._handle_sigchld[0] = handle

    @property
    def uloop_fd_set_cb(self) -> Callable[[UloopFd, int], object] | None:
        """None, or a function of `(sock, flags)` that hears of each change to a descriptor."""
        return self._hook

    @uloop_fd_set_cb.setter
    def uloop_fd_set_cb(self, hook: Callable[[UloopFd, int], object] | None) -> None:
        self._hook = optional_callback(hook)


def _make_default() -> Uloop:
    instance = Uloop()
    instance._is_default = True
    return instance


default = _make_default()
