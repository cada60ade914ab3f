"""uloop's functions and globals, as one object over a Loop."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from reactor._core.clock import Alarm
from reactor._core.loop import Loop
from reactor._core.signals.info import watchable
from reactor._core.watcher import Watcher
from reactor.uloop._defaults import DefaultSignals
from reactor.uloop._structs import FdHooks, UloopFd, UloopInterval, UloopProcess, UloopSignal, UloopTimeout

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.clock import later, whole_nanoseconds
    from reactor._core.native import C_BLOCKING, C_EDGE_TRIGGER, C_READ, C_WRITE, first_at
    from reactor._core.watchers import checked_loop, checked_pid
    from reactor.uloop._structs import optional_callback

_STRUCTS = (UloopFd, UloopTimeout, UloopInterval, UloopProcess, UloopSignal)


def _duration(msecs: float) -> int:
    return c.NEVER if msecs >= 4e12 else whole_nanoseconds(msecs * 1e6)  # 126 years


def _as_int(number: int) -> int:
    return max(min(number, 0x7FFFFFFF), -0x7FFFFFFF - 1)


def _msecs_until(alarm: Alarm) -> int:
    """Rounds toward zero, as C does."""
    left = alarm._deadline - c.now(c.CLOCK_MONOTONIC)
    return left // c.MILLISECOND if left >= 0 else -(-left // c.MILLISECOND)


def _remove(watcher: Watcher) -> int:
    if not watcher._active:
        return -1
    watcher._stop()
    return 0


def _failed(function: str, error: Exception) -> int:
    """C has only -1 to say, so the cause goes to the log."""
    logging.getLogger("reactor").debug("%s failed: %s", function, error)
    return -1


class Uloop(FdHooks):
    """One uloop instance. Only the default one, behind the module's functions, takes SIGINT and SIGTERM."""

    _loop: Any  # None until something needs it: C lets a timeout be set before uloop_init.
    _owns_loop: bool
    _initialised: bool
    _reaping: bool
    _is_default: bool
    _own_cancelled: c.Pointer[bool]
    _own_handle_sigchld: c.Pointer[bool]
    _waker: UloopFd | None

    def __cinit__(self) -> None:
        self._cancelled = self._own_cancelled
        self._handle_sigchld = self._own_handle_sigchld
        self._handle_sigchld[0] = True
        self._strategy = "signalfd"
        self._defaults = DefaultSignals()
        self._unwatched: set[UloopProcess] = set()

    # The loop beneath

    @property
    def loop(self) -> Loop:
        """The Loop beneath, for native watchers. `uloop_done` closes it, unless it was yours."""
        return self._engine()

    def _engine(self) -> Loop:
        if self._loop is not None and not self._loop._open:
            self.uloop_done()
        if self._loop is None:
            self._use(Loop(self._strategy), True)
        loop: Loop = self._loop
        return loop

    def _use(self, loop: Loop, owned: bool) -> None:
        loop._canceller = self
        loop._cancelled = self._cancelled
        self._loop = loop
        self._owns_loop = owned

    def _move_to(self, loop: Loop, owned: bool) -> None:
        """Changes loops before the first uloop_init, taking along the timeouts that were set already."""
        timeouts = sorted(self._structs(), key=attrgetter("time"))
        self.uloop_done()
        self._use(loop, owned)
        for timeout in timeouts:
            self._schedule(timeout, timeout._deadline)

    def _structs(self) -> list[Any]:
        if self._loop is None:
            return []
        return [watcher for watcher in self._loop._watchers() if isinstance(watcher, _STRUCTS)]

    def _adopt(self, watcher: Watcher) -> Loop:
        loop = self._engine()
        loop._check()
        if watcher._loop is not loop:
            watcher._stop()
            watcher._bind(loop)
        return loop

    def _share_globals(self, cancelled: c.Pointer[bool], handle_sigchld: c.Pointer[bool]) -> None:
        """Moves the flags into the C globals of the same names."""
        cancelled[0] = self._cancelled[0]
        handle_sigchld[0] = self._handle_sigchld[0]
        self._cancelled = cancelled
        self._handle_sigchld = handle_sigchld
        if self._loop is not None:
            self._loop._cancelled = cancelled

    def _announce_waker(self) -> None:
        """C tells the hook of its own pipe and timerfds. Ours are all behind the loop's one descriptor."""
        if self._waker is None and (self._hook is not None or (self._c_hook and self._c_hook[0])):
            self._waker = UloopFd(fd=self._loop.fileno())
            self._announce(self._waker, C_READ)
            self._waker._c.flags = C_READ
            self._waker._c.registered = True

    # Life cycle

    def uloop_init(self, *, signals: str | None = None, loop: Loop | None = None) -> int:
        """Beyond C: `signals` chooses the strategy, from now on, and `loop` is a Loop to share."""
        try:
            self._choose_loop(signals, loop)
            engine = self._engine()
            if engine._inherited():
                engine.reinit()
                self._waker = None
            engine._check()
            if not self._initialised:
                self._take_signals()
        except OSError as error:
            return _failed("uloop_init", error)
        self._announce_waker()
        return 0

    def _choose_loop(self, signals: str | None, loop: Loop | None) -> None:
        if signals is not None and loop is not None:
            raise ValueError("give signals or loop, not both: a loop has its strategy already")
        if (signals is None or signals == self._strategy) and (loop is None or loop is self._loop):
            return
        if self._loop is not None and self._loop._open:
            others = [watcher for watcher in self._loop._watchers() if not isinstance(watcher, UloopTimeout)]
            if self._initialised or others:
                raise RuntimeError("uloop is in use on another loop or strategy: call uloop_done() first")
        if signals is not None:
            self._move_to(Loop(signals), True)
            self._strategy = signals
        elif checked_loop(loop)._canceller is not None:
            raise RuntimeError("that loop already has a uloop instance")
        else:
            checked_loop(loop)._check()
            self._move_to(checked_loop(loop), False)

    def _take_signals(self) -> None:
        self._reaping = self._handle_sigchld[0]
        if self._is_default:
            try:
                self._defaults.install(self._loop)
                if self._reaping:
                    self._loop._children()
            except BaseException:
                self._defaults.remove()
                raise
        self._initialised = True

    def uloop_done(self) -> None:
        loop = self._loop
        if loop is None:
            return
        if self._owns_loop:
            loop.close()
        elif loop._open:
            loop.reinit()  # In a forked child, stopping a descriptor would stop the parent's too.
            for watcher in self._structs():
                watcher._stop()
        for watcher in list(self._unwatched):
            watcher._deactivate()
        self._defaults.remove()
        loop._cancelled = loop._never_cancelled
        loop._canceller = None
        self._loop = None
        self._initialised = False
        waker, self._waker = self._waker, None
        if waker is not None:
            self._announce(waker, 0)

    # Running

    def uloop_run(self) -> int:
        return self.uloop_run_timeout(-1)

    def uloop_run_timeout(self, timeout: int) -> int:
        """One turn if `timeout` >= 0, else until cancelled. Returns the signal that ended it, or 0."""
        loop = self._engine()
        if not self._initialised:
            self._take_signals()
        outer = loop._enter()
        self._defaults.status = 0
        self._cancelled[0] = False
        try:
            if timeout >= 0:
                loop._run_once(_duration(timeout))
            while timeout < 0 and self._loop is loop and loop._running():
                loop._turn(-1)
        finally:
            loop._leave(outer)
        return self._defaults.status

    def uloop_end(self) -> None:
        """Ends every run in progress. Any thread may call it."""
        self._cancelled[0] = True
        if self._loop is not None and self._loop._open and not self._loop._inherited():
            self._loop._nudge()

    def uloop_cancelling(self) -> bool:
        return self._loop is not None and self._loop._depth > 0 and self._cancelled[0]

    def uloop_get_next_timeout(self) -> int:
        """Rounds up: a host that sleeps this long must find the timeout due."""
        if self._loop is None:
            return -1
        for entry in self._loop._ready.entries():
            if isinstance(entry, UloopTimeout):
                return 0
        deadline = self._loop._monotonic.heap.earliest_of(UloopTimeout)
        if deadline == c.NEVER:
            return -1
        return _as_int(max((deadline - c.now(c.CLOCK_MONOTONIC) - 1) // c.MILLISECOND + 1, 0))

    # Descriptors

    def _drop_if_reused(self, sock: UloopFd) -> bool:
        """C lets a program close a descriptor and put its struct to a new use, with no delete between."""
        if not sock._active:
            return False
        if sock._fd == sock._c.fd and sock._c.registered and sock._poller._still_registered(sock):
            return False
        sock._stop()
        return True

    def uloop_fd_add(self, sock: UloopFd, flags: int) -> int:
        if not flags & (C_READ | C_WRITE):
            return self.uloop_fd_delete(sock)
        poller = self._adopt(sock)._poller
        self._drop_if_reused(sock)
        fd = sock._c.fd
        interest = (
            (c.EPOLLIN | c.EPOLLRDHUP if flags & C_READ else 0)
            | (c.EPOLLOUT if flags & C_WRITE else 0)
            | (c.EPOLLET if flags & C_EDGE_TRIGGER else 0)
        )
        is_new = not sock._active
        try:
            other = first_at(poller._table, fd)
            while is_new and other is not None:
                if isinstance(other, UloopFd) and poller._still_registered(other):
                    raise ValueError(f"fd {fd} already has a UloopFd")
                other = other._sibling
            poller.watch(sock, fd, interest)
        except (OSError, ValueError) as error:
            return _failed("uloop_fd_add", error)
        if is_new and not flags & C_BLOCKING:
            os.set_blocking(fd, False)
        sock._hooks = self
        try:
            self._announce(sock, flags)
        finally:
            sock._c.flags = flags if sock._active else 0
            sock._c.registered = sock._active
            sock._c.eof = sock._c.error = False
        return 0

    def uloop_fd_delete(self, sock: UloopFd) -> int:
        if not sock._active:
            return 0
        sock._loop._check()
        sock._delete()
        return 0 if c.is_open(sock._fd) else -1

    # Timeouts and intervals

    def _schedule(self, alarm: Alarm, deadline: int) -> None:
        alarm._clock = self._adopt(alarm)._monotonic
        alarm._schedule(deadline)

    def uloop_timeout_add(self, timeout: UloopTimeout) -> int:
        if timeout._active:
            return -1
        self._schedule(timeout, timeout._time)
        return 0

    def uloop_timeout_set(self, timeout: UloopTimeout, msecs: float) -> int:
        deadline = later(c.now(c.CLOCK_MONOTONIC), _duration(msecs))
        self._schedule(timeout, deadline)
        timeout._time = deadline
        return 0

    def uloop_timeout_cancel(self, timeout: UloopTimeout) -> int:
        return _remove(timeout)

    def uloop_timeout_remaining(self, timeout: UloopTimeout) -> int:
        return _as_int(self.uloop_timeout_remaining64(timeout))

    def uloop_timeout_remaining64(self, timeout: UloopTimeout) -> int:
        return _msecs_until(timeout) if timeout._active else -1

    def uloop_interval_set(self, interval: UloopInterval, msecs: float) -> int:
        if msecs < 0:
            raise ValueError(f"an interval cannot be negative: {msecs}")
        period = _duration(msecs)
        # In C, a period of 0 disarms the interval's timerfd.
        self._schedule(interval, later(c.now(c.CLOCK_MONOTONIC), period) if period else c.NEVER)
        interval._period = period
        self._announce_waker()
        return 0

    def uloop_interval_cancel(self, interval: UloopInterval) -> int:
        return _remove(interval)

    def uloop_interval_remaining(self, interval: UloopInterval) -> int:
        if not interval._active:
            return -1
        if not interval._period:
            return 0
        return (interval._deadline - c.now(c.CLOCK_MONOTONIC)) % interval._period // c.MILLISECOND

    # Processes and signals

    def uloop_process_add(self, process: UloopProcess) -> int:
        if process._active:
            return -1
        loop = self._adopt(process)
        process._process = None
        if not (self._reaping if self._initialised else self._handle_sigchld[0]):
            process._unwatched = self._unwatched
            self._unwatched.add(process)
            process._activate()
            return 0
        process._unwatched = None
        try:
            process._pid = checked_pid(process.pid)
            loop._watch_child(process, None)
        except (OSError, ValueError) as error:
            return _failed("uloop_process_add", error)
        return 0

    def uloop_process_delete(self, process: UloopProcess) -> int:
        return _remove(process)

    def uloop_signal_add(self, watcher: UloopSignal) -> int:
        if watcher._active:
            return -1
        loop = self._adopt(watcher)
        try:
            watcher._signo = watchable(watcher.signo)
        except ValueError as error:
            return _failed("uloop_signal_add", error)
        loop._signals.watch(watcher)
        return 0

    def uloop_signal_delete(self, watcher: UloopSignal) -> int:
        return _remove(watcher)

    # Globals

    @property
    def uloop_cancelled(self) -> bool:
        return self._cancelled[0]

    @uloop_cancelled.setter
    def uloop_cancelled(self, cancelled: bool) -> None:
        if cancelled:
            self.uloop_end()
        else:
            self._cancelled[0] = False

    @property
    def uloop_handle_sigchld(self) -> bool:
        return self._handle_sigchld[0]

    @uloop_handle_sigchld.setter
    def uloop_handle_sigchld(self, handle: bool) -> None:
        self._handle_sigchld[0] = handle

    @property
    def uloop_fd_set_cb(self) -> Callable[[UloopFd, int], object] | None:
        return self._hook

    @uloop_fd_set_cb.setter
    def uloop_fd_set_cb(self, hook: Callable[[UloopFd, int], object] | None) -> None:
        self._hook = optional_callback(hook)


def _make_default() -> Uloop:
    instance = Uloop()
    instance._is_default = True
    return instance


default = _make_default()
