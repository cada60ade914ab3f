"""One loop's children: from the news of an exit, through the process table, to their watchers.

The news comes in the first of these ways that is open:

SIGCHLD  While this loop holds it. It needs no descriptor for each child, of which there may be thousands.
A pidfd  For each child, where taking SIGCHLD would get in the program's way.
Polling  Where no pidfd can be had.
"""

from __future__ import annotations

import operator
import signal
from typing import TYPE_CHECKING, Any

from reactor._core.children.table import Inbox, Process, program_uses_sigchld
from reactor._core.io.poller import FdWatcher
from reactor._core.signals.claims import claims, is_ignored
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.source import SignalWatcher
from reactor._core.state import LoopState
from reactor._core.timers.clock import Alarm
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from subprocess import Popen

    from reactor._core import native as c
    from reactor._core.children.table import table
    from reactor._core.native import signals_of

_SWEEP_DELAY_MS = 250
_POLL_MS = 20

# A search for merged exits takes time in proportion to all the children, so it is rationed: after a
# first burst, to this fraction of the time. The child that a SIGCHLD names is always reaped at once.
_SEARCH_SHARE = 20
_BURST_MS = 20


def checked_pid(pid: int) -> int:
    """Returns `pid`, or raises a ValueError if it cannot be that of one process."""
    if not 0 < operator.index(pid) <= 0x7FFFFFFF:
        raise ValueError(f"cannot watch pid {pid}: it is not the id of one process")
    return pid


class ChildWatcher(Watcher):
    """The base of every child watcher. `_watch` starts it, and `_process` gets the status."""

    _reaper: Reaper
    _process: Any  # A Process, from the first start on.
    _pid: int

    def _watch(self, pid: int, popen: Popen[Any] | None, asks_for_sigchld: bool) -> None:
        is_first = self._loop._reaper is None
        self._pid = pid
        try:
            reaper_of(self._loop).watch(self, popen, asks_for_sigchld)
        except BaseException:
            if is_first:
                forget_children(self._loop)
            raise

    def _detach(self) -> None:
        reaper = self._reaper
        reaper.unwatch(self)

    def _subject(self) -> str:
        return f"pid {self._pid}"


class _Sigchld(SignalWatcher):
    _reaper: Reaper

    def _receive(self, info: SignalInfo) -> None:
        self._reaper._signalled = True
        if info.pid:
            self._reaper.inbox.suspects.add(info.pid)


class _Pidfd(FdWatcher):
    """It owns its descriptor, which becomes readable when the child exits."""

    _reaper: Reaper
    _child: Process

    def _collect(self, events: int) -> None:
        self._reaper._readable.append(self)

    def _detach(self) -> None:
        is_open = self._token != 0
        FdWatcher._detach(self)
        if is_open:
            c.close(self._fd)

    def _on_evicted(self) -> None:
        reaper = self._reaper
        reaper.look_again()


class _Reminder(Alarm):
    _reaper: Reaper
    is_due: bool

    def start(self, delay: int) -> None:
        if not self._active and self._reaper._is_open:
            self._schedule(self._now() + delay)

    def _expire(self) -> None:
        self._deactivate()
        self.is_due = True
        self._reaper.inbox.channel.poke()


def _hide_on(loop: LoopState, helper: Watcher) -> None:
    helper._bind(loop)
    helper._background = helper._hidden = True


class Reaper:
    """Once it has taken SIGCHLD, it keeps it: a thread born between two children must inherit the block."""

    _signalled: bool  # Any child may have exited, not only the suspects.
    _next_search: int

    def __init__(self, loop: LoopState) -> None:
        self.inbox = Inbox(signals_of(loop).channel)
        self.adopter: Watcher | None = None
        self._by_process: dict[Process, dict[int, ChildWatcher]] = {}  # Then by the watcher's id.
        self._pidfds: dict[Process, _Pidfd] = {}  # One that is stopped has said all that it can.
        self._readable: list[_Pidfd] = []
        self._claim = claims().by_signal[signal.SIGCHLD]
        self._sigchld = _Sigchld()
        self._retry = _Reminder()  # For a search that has to wait, and for polling.
        self._sweep = _Reminder()  # A child that other code reaped leaves no zombie, so only a scan finds it.
        self._sigchld._reaper = self._retry._reaper = self._sweep._reaper = self
        for helper in (self._sigchld, self._retry, self._sweep):
            _hide_on(loop, helper)
        self._is_open = True

    # How it hears of exits

    def prepare(self, asks_for_sigchld: bool) -> None:
        """Before a child. An ignored SIGCHLD is always taken, since the kernel would discard the status."""
        if not self._sigchld._active and (
            is_ignored(signal.SIGCHLD) or (asks_for_sigchld and not program_uses_sigchld())
        ):
            self.take_sigchld()

    def take_sigchld(self) -> None:
        if not self._sigchld._active:
            self._sigchld._watch(signal.SIGCHLD)

    def _hears_sigchld(self) -> bool:
        return self._sigchld._active and self._claim.state.held

    def _follow(self, process: Process) -> None:
        """Makes sure that the loop learns of its exit."""
        if process.reaped or self._hears_sigchld():
            return
        pidfd = self._pidfds.get(process)
        if pidfd is None:
            pidfd = self._open_pidfd(process)
        if pidfd is None or not pidfd._active:
            self._retry.start(_POLL_MS * c.MILLISECOND)

    def _open_pidfd(self, process: Process) -> _Pidfd | None:
        pidfd = _Pidfd()
        pidfd._reaper, pidfd._child = self, process
        _hide_on(self._sigchld._loop, pidfd)
        fd = c.pidfd_open(process.pid)
        if fd < 0:
            return None
        try:
            pidfd._watch(fd, c.EPOLLIN)
        except OSError:
            c.close(fd)
            return None
        self._pidfds[process] = pidfd
        return pidfd

    def has_news_from_pidfds(self) -> bool:
        return len(self._readable) > 0

    # Watchers

    def watch(self, watcher: ChildWatcher, popen: Popen[Any] | None, asks_for_sigchld: bool) -> None:
        if watcher._active:
            return
        self.prepare(asks_for_sigchld)
        if watcher._process is not None and watcher._process.reaped:
            self.inbox.exits.append(watcher._process)
            self.inbox.channel.poke()
        else:
            watcher._process = table().watch(watcher._pid, popen, self.inbox)
        self._by_process.setdefault(watcher._process, {})[id(watcher)] = watcher
        watcher._reaper = self
        watcher._activate()
        self._follow(watcher._process)

    def unwatch(self, watcher: ChildWatcher) -> None:
        """The pid stays in the table, so that it leaves no zombie."""
        watchers = self._by_process[watcher._process]
        del watchers[id(watcher)]
        if not watchers:
            del self._by_process[watcher._process]

    def look_again(self) -> None:
        self._signalled = True
        self.inbox.channel.poke()

    # A turn

    def collect(self) -> None:
        heard, self._readable = self._readable, []
        for pidfd in heard:
            pidfd._deactivate()
            self.inbox.suspects.add(pidfd._child.pid)
        try:
            self._reap()
        except BaseException:
            self.look_again()
            raise
        for pidfd in heard:
            self._follow(pidfd._child)  # A thread in `Popen.wait` may have kept it from being reaped.
        self._queue_watchers()

    def _queue_watchers(self) -> None:
        exits, self.inbox.exits = self.inbox.exits, []
        for process in sorted(set(exits), key=operator.attrgetter("pid")) if len(exits) > 1 else exits:
            pidfd = self._pidfds.pop(process, None)
            if pidfd is not None:
                pidfd._deactivate()
            for watcher in list(self._by_process.get(process, {}).values()):
                watcher._queue()
        adopter = self.adopter
        if adopter is not None and self.inbox.orphans:
            adopter._queue()

    def _reap(self) -> None:
        self._signalled |= self._retry.is_due or self.inbox.channel.children_unsure
        self._retry.is_due = self.inbox.channel.children_unsure = False
        if self._sweep.is_due:
            table().scan(self.inbox, patient=False)
            self._sweep.is_due = False
        if self.inbox.suspects:
            table().probe_suspects(self.inbox)
        if not self._signalled:
            return
        if table().by_pid or table().adopter is not None:
            self._search()
        self._signalled = False
        if table().by_pid:
            self._sweep.start(_SWEEP_DELAY_MS * c.MILLISECOND)
        if not self._hears_sigchld():
            for process in table().watched_for(self.inbox):
                self._follow(process)
            if self.adopter is not None:
                self._retry.start(_POLL_MS * c.MILLISECOND)

    def _search(self) -> None:
        now = c.now(c.CLOCK_MONOTONIC)
        if now < self._next_search and not self._retry._clock.frozen:  # Then the retry might never come.
            return self._retry.start(min(self._next_search - now, _SWEEP_DELAY_MS * c.MILLISECOND))
        began = c.now(c.CLOCK_THREAD_CPUTIME_ID)
        found = table().search(self.inbox)
        cost = (c.now(c.CLOCK_THREAD_CPUTIME_ID) - began) // (1 + found)
        self._next_search = max(self._next_search, now - _BURST_MS * c.MILLISECOND) + _SEARCH_SHARE * cost

    def close(self) -> None:
        self._is_open = False
        for watcher in [*self.watchers(), *self._pidfds.values(), self._sweep, self._retry, self._sigchld]:
            watcher._deactivate()
        table().leave(self.inbox)

    def watchers(self) -> list[Watcher]:
        found: list[Watcher] = [each for watchers in self._by_process.values() for each in watchers.values()]
        return found if self.adopter is None else [*found, self.adopter]


def reaper_of(loop: LoopState) -> Reaper:
    """Made when first needed."""
    if loop._reaper is None:
        loop._reaper = Reaper(loop)
    reaper: Reaper = loop._reaper
    return reaper


def forget_children(loop: LoopState) -> None:
    reaper, loop._reaper = loop._reaper, None
    if reaper is not None:
        reaper.close()
