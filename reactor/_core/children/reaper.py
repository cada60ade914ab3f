"""One loop's children: from SIGCHLD, through the process table, to their watchers."""

from __future__ import annotations

import operator
import signal
from subprocess import Popen
from typing import TYPE_CHECKING, Any

from reactor._core.children.table import Inbox, Process
from reactor._core.signals.claims import claims
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.source import SignalWatcher
from reactor._core.state import LoopState
from reactor._core.timers.clock import Alarm
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.children.table import table
    from reactor._core.native import signals_of

_SWEEP_DELAY_MS = 250
_POLL_MS = 20  # While `signal.signal` has taken SIGCHLD.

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
    """The base of every child watcher. Set `_pid` and call `_watch`. `_process` gets the status."""

    _reaper: Reaper
    _process: Any  # A Process, from the first start on.
    _pid: int

    def _watch(self, popen: Popen[Any] | None) -> None:
        is_first = self._loop._reaper is None
        try:
            reaper_of(self._loop).watch(self, popen)
        except BaseException:
            if is_first:
                forget_children(self._loop)
            raise

    def _detach(self) -> None:
        self._reaper.unwatch(self)

    def _subject(self) -> str:
        return f"pid {self._pid}"


class _Sigchld(SignalWatcher):
    _reaper: Reaper

    def _receive(self, info: SignalInfo) -> None:
        self._reaper._signalled = True
        if info.pid:
            self._reaper.inbox.suspects.add(info.pid)


class _Reminder(Alarm):
    _reaper: Reaper
    is_due: bool

    def start(self, delay: int) -> None:
        if not self._active and self._reaper._sigchld._active:
            self._schedule(self._now() + delay)

    def _expire(self) -> None:
        self._deactivate()
        self.is_due = True
        self._reaper.inbox.channel.poke()


class Reaper:
    """Holds SIGCHLD until the loop closes: a thread born between two children must inherit the mask."""

    _signalled: bool
    _next_search: int

    def open(self, loop: LoopState) -> None:
        self.inbox = Inbox(signals_of(loop).channel)
        self.adopter: Watcher | None = None
        self._by_process: dict[Process, dict[int, ChildWatcher]] = {}  # Then by the watcher's id.
        self._claim = claims().by_signal[signal.SIGCHLD]
        self._sigchld = _Sigchld()
        self._sigchld._signo = signal.SIGCHLD
        self._retry = _Reminder()  # For a search that has to wait.
        self._sweep = _Reminder()  # A child that other code reaped leaves no zombie, so only a scan finds it.
        self._sigchld._reaper = self._retry._reaper = self._sweep._reaper = self
        for helper in (self._sigchld, self._retry, self._sweep):
            helper._bind(loop)
            helper._background = helper._hidden = True
        self._sigchld._watch()

    def watch(self, watcher: ChildWatcher, popen: Popen[Any] | None) -> None:
        if watcher._active:
            return
        if watcher._process is not None and watcher._process.reaped:
            self.inbox.exits.append(watcher._process)
            self.inbox.channel.poke()
        else:
            watcher._process = table().watch(watcher._pid, popen, self.inbox)
        self._by_process.setdefault(watcher._process, {})[id(watcher)] = watcher
        watcher._reaper = self
        watcher._activate()
        if not self._claim.state.held:
            self.look_again()

    def unwatch(self, watcher: ChildWatcher) -> None:
        """The pid stays in the table, so that it leaves no zombie."""
        watchers = self._by_process[watcher._process]
        del watchers[id(watcher)]
        if not watchers:
            del self._by_process[watcher._process]

    def look_again(self) -> None:
        self._signalled = True
        self.inbox.channel.poke()

    def collect(self) -> None:
        try:
            self._reap()
        except BaseException:
            self.look_again()
            raise
        exits, self.inbox.exits = self.inbox.exits, []
        for process in sorted(set(exits), key=operator.attrgetter("pid")) if len(exits) > 1 else exits:
            for watcher in list(self._by_process.get(process, {}).values()):
                watcher._queue()
        if self.adopter is not None and self.inbox.orphans:
            self.adopter._queue()

    def _reap(self) -> None:
        self._signalled |= self._retry.is_due or self.inbox.channel.children_unsure
        self._retry.is_due = self.inbox.channel.children_unsure = False
        if self._sweep.is_due:
            table().scan(self.inbox, patient=False)
            self._sweep.is_due = False
        if self._signalled or self.inbox.suspects:
            table().probe_suspects(self.inbox)
            if table().by_pid or table().adopter is not None:
                self._search()
            self._signalled = False
            if table().by_pid:
                self._sweep.start(_SWEEP_DELAY_MS * c.MILLISECOND)
            if not self._claim.state.held and (table().by_pid or self.adopter is not None):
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
        for watcher in [*self.watchers(), self._sweep, self._retry, self._sigchld]:
            watcher._deactivate()
        table().leave(self.inbox)

    def watchers(self) -> list[Watcher]:
        found: list[Watcher] = [each for watchers in self._by_process.values() for each in watchers.values()]
        return found if self.adopter is None else [*found, self.adopter]


def reaper_of(loop: LoopState) -> Reaper:
    """Made when first needed, since it takes SIGCHLD."""
    if loop._reaper is None:
        new = Reaper()
        new.open(loop)
        loop._reaper = new
    reaper: Reaper = loop._reaper
    return reaper


def forget_children(loop: LoopState) -> None:
    reaper, loop._reaper = loop._reaper, None
    if reaper is not None:
        reaper.close()
