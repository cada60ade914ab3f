"""The native API's watchers: thin faces over the poller, the clocks, the signal source and the reaper."""

from __future__ import annotations

import operator
import time
from collections import deque
from collections.abc import Callable
from subprocess import Popen
from typing import TYPE_CHECKING, Any, Protocol, Self

from reactor._core import descriptors
from reactor._core.clock import Alarm
from reactor._core.loop import Loop
from reactor._core.poller import FdWatcher
from reactor._core.processes import table
from reactor._core.reaper import ChildWatcher, Reaper
from reactor._core.signals.info import SignalInfo, watchable
from reactor._core.signals.source import SignalWatcher
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.clock import later, nanoseconds
    from reactor._core.native import _EDGE, _HANGUP, _READ, _WRITE
    from reactor._core.watcher import checked_callback

READ, WRITE, EDGE, HANGUP = _READ, _WRITE, _EDGE, _HANGUP

_CLOCKS = (time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME, time.CLOCK_REALTIME)
_MOST_SIGNALS = 262144  # For one watcher that is kept waiting. Twice what one turn can collect.


class HasFileno(Protocol):
    def fileno(self) -> int: ...


def checked_loop(loop: Any) -> Loop:
    if not isinstance(loop, Loop):
        raise TypeError(f"expected a reactor.Loop, not {type(loop).__name__}")
    return loop


def own_or_share(loop: Loop | None, signals: str | None) -> Loop:
    """The Loop beneath a libevent base or an asyncio loop. One of their own keeps their order."""
    if loop is None:
        own = Loop("signalfd" if signals is None else signals)
        own._descriptors_first = True
        return own
    if signals is not None:
        raise ValueError("give signals or loop, not both: a loop has its strategy already")
    checked_loop(loop)._check()
    return loop


def descriptor_of(file: int | HasFileno) -> int:
    if isinstance(file, int):
        return file
    if not hasattr(file, "fileno"):
        raise TypeError(f"expected a descriptor or an object with fileno(), not {type(file).__name__}")
    return file.fileno()


def checked_pid(pid: int) -> int:
    if not 0 < operator.index(pid) <= 0x7FFFFFFF:
        raise ValueError(f"cannot watch pid {pid}: it is not the id of one process")
    return pid


def epoll_interest(events: int) -> int:
    return (
        (c.EPOLLIN if events & _READ else 0)
        | (c.EPOLLOUT if events & _WRITE else 0)
        | (c.EPOLLET if events & _EDGE else 0)
        | (c.EPOLLRDHUP if events & _HANGUP else 0)
    )


class Io(FdWatcher):
    """Calls `callback(io, events)` when a descriptor is ready. Stop it before closing the descriptor."""

    _events: int

    def __init__(self, loop: Loop, file: int | HasFileno, callback: Callable[[Any, int], object]) -> None:
        fd = descriptor_of(file)
        self._setup(checked_loop(loop), callback)
        self._poller = checked_loop(loop)._poller
        self._file = file
        self._fd = fd

    def start(self, events: int = READ) -> Self:
        """Watches for any of READ, WRITE and HANGUP: while they hold or, with EDGE, as they happen."""
        if events & ~(_READ | _WRITE | _EDGE | _HANGUP) or not events & ~_EDGE:
            raise ValueError(f"events must be READ, WRITE or HANGUP, with EDGE if wanted, not {events!r}")
        fd = self._fd if self._active else descriptor_of(self._file)
        self._check()
        self._poller.watch(self, fd, epoll_interest(events))
        self._events = events
        if not self._fired & (self._interest | c.EPOLLHUP | c.EPOLLERR):
            self._unqueue()
            self._fired = 0
        return self

    def _fire(self) -> None:
        fired = self._take()
        if fired & (c.EPOLLHUP | c.EPOLLERR):
            # Whatever the callback was waiting to do will now end or fail, which tells it why.
            fired = c.EPOLLIN | c.EPOLLOUT | c.EPOLLRDHUP
        events = (
            (_READ if fired & c.EPOLLIN else 0)
            | (_WRITE if fired & c.EPOLLOUT else 0)
            | (_HANGUP if fired & c.EPOLLRDHUP else 0)
        )
        self._callback(self, events & self._events)

    @property
    def fd(self) -> int:
        return self._fd

    @property
    def file(self) -> Any:
        """The descriptor or object that was given."""
        return self._file

    @property
    def events(self) -> int:
        """What is being watched for: 0 when stopped."""
        return self._events if self._active else 0


class Timer(Alarm):
    """Calls `callback(timer)` at a deadline, and never before. Times are seconds on `clock`."""

    def __init__(self, loop: Loop, callback: Callable[[Any], object], *, clock: int | None = None) -> None:
        owner = checked_loop(loop)
        if clock is not None and clock not in _CLOCKS:
            raise ValueError(
                f"clock must be CLOCK_MONOTONIC, CLOCK_BOOTTIME or CLOCK_REALTIME, not {clock!r}"
            )
        self._setup(owner, callback)
        self._clock = owner._monotonic if clock is None else owner._clock(clock)

    def start(self, delay: float, repeat: float | None = None) -> Self:
        """Fires `delay` seconds from now, and then every `repeat` seconds if that is given."""
        wait = nanoseconds(delay)
        self._check()
        self._start(later(self._clock.now(), wait), repeat)
        return self

    def start_at(self, deadline: float, repeat: float | None = None) -> Self:
        """Like `start`, at an absolute time: by default, that of `time.monotonic()`."""
        self._check()
        self._start(nanoseconds(deadline), repeat)
        return self

    def _start(self, deadline: int, repeat: float | None) -> None:
        period = 0 if repeat is None else nanoseconds(repeat)
        if period < 0:
            raise ValueError(f"repeat cannot be negative: {repeat}")
        self._period = period
        self._schedule(deadline)

    def _fire(self) -> None:
        self._advance()
        self._callback(self)

    @property
    def deadline(self) -> float | None:
        """When it fires next. None when stopped."""
        return self._due()

    @property
    def remaining(self) -> float | None:
        """Seconds until then, and 0 once it is due. None when stopped."""
        due = self._due()
        return None if due is None else max(due - self._clock.now() / 1e9, 0.0)

    @property
    def missed(self) -> int:
        """How many whole periods were skipped just before the latest call."""
        return self._missed


class Signal(SignalWatcher):
    """Calls `callback(watcher, info)` for each delivery of a signal."""

    def __init__(self, loop: Loop, signo: int, callback: Callable[[Any, SignalInfo], object]) -> None:
        signo = watchable(signo)
        self._setup(checked_loop(loop), callback)
        self._source = checked_loop(loop)._signals
        self._signo = signo
        self._backlog: deque[SignalInfo] = deque()

    def start(self) -> Self:
        self._check()
        self._source.watch(self)
        return self

    def _receive(self, info: SignalInfo) -> None:
        if len(self._backlog) < _MOST_SIGNALS:
            self._backlog.append(info)
        else:
            self._source.dropped += 1
        self._loop._ready.push(self)

    def _forget(self) -> None:
        SignalWatcher._forget(self)
        self._backlog.clear()

    def _fire(self) -> None:
        info = self._backlog.popleft()
        if self._backlog:
            self._loop._ready.push_front(self)
        self._dispatched()
        self._callback(self, info)

    @property
    def signo(self) -> int:
        return self._signo


class Child(ChildWatcher):
    """Reaps a child process, and calls `callback(child, returncode)` once.

    `returncode` is negative for a signal, and None if other code reaped the child and kept its status.
    """

    def __init__(
        self, loop: Loop, process: int | Popen[Any], callback: Callable[[Any, int | None], object]
    ) -> None:
        pid = checked_pid(process.pid if isinstance(process, Popen) else process)
        self._setup(checked_loop(loop), callback)
        self._popen = process if isinstance(process, Popen) else None
        self._process = None
        self._pid = pid

    def start(self) -> Self:
        self._check()
        checked_loop(self._loop)._watch_child(self, self._popen)
        return self

    def send_signal(self, signo: int) -> bool:
        """Signals the child, unless it was reaped and its pid may be another's. Returns whether it did."""
        if self._process is None:
            raise RuntimeError(f"cannot signal pid {self._pid}: start() the watcher first")
        return table().send_signal(self._process, signo)

    def _fire(self) -> None:
        self._deactivate()
        self._callback(self, self._process.returncode)

    @property
    def pid(self) -> int:
        return self._pid

    @property
    def returncode(self) -> int | None:
        return None if self._process is None else self._process.returncode


def prepare_for_child(loop: Loop, callback: object) -> None:
    """Does all that could keep a `Child` from starting, so that it fails before there is a process."""
    checked_loop(loop)._check()
    checked_callback(callback)
    checked_loop(loop)._children()


class Orphans(Watcher):
    """Reaps every child that nothing else watches, and calls `callback(watcher, pid, returncode)`.

    That includes the children of `subprocess`, whose status is then lost unless they have a `Child`.
    """

    _reaper: Reaper
    _made_subreaper: bool

    def __init__(self, loop: Loop, callback: Callable[[Any, int, int], object]) -> None:
        self._setup(checked_loop(loop), callback)

    def start(self, *, subreaper: bool = False) -> Self:
        """With `subreaper`, descendants whose parents die become this process's children."""
        self._check()
        with table().lock:
            if table().adopter is not None and not self._active:
                raise RuntimeError("another Orphans watcher is active, and a process can have only one")
            self._reaper = checked_loop(self._loop)._children()
            self._set_subreaper(bool(subreaper))
            table().adopter = self._reaper.inbox
        self._reaper.adopter = self
        self._reaper.look_again()
        self._activate()
        return self

    def _set_subreaper(self, wanted: bool) -> None:
        if wanted != self._made_subreaper:
            earlier = c.set_subreaper(wanted)
            if earlier < 0:
                raise descriptors.failure(-earlier, "become a subreaper")
            self._made_subreaper = wanted and not earlier

    def _detach(self) -> None:
        self._reaper.adopter = None
        if table().adopter is self._reaper.inbox:
            table().adopter = None
        self._set_subreaper(False)

    def _fire(self) -> None:
        orphan = self._reaper.inbox.orphans.popleft()
        if self._reaper.inbox.orphans:
            self._loop._ready.push_front(self)
        else:
            self._reaper.look_again()  # Any that found the queue full are still zombies.
        self._callback(self, orphan.pid, orphan.returncode)
