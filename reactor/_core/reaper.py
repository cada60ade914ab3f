"""One loop's children: from SIGCHLD, through the process table, to their watchers."""

from __future__ import annotations

import signal
from operator import attrgetter
from subprocess import Popen
from typing import TYPE_CHECKING, Any

from reactor._core.clock import Alarm, Clock
from reactor._core.processes import Inbox, Process, table
from reactor._core.signals.claims import claims
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.source import SignalSource, SignalWatcher
from reactor._core.watcher import LoopState, Watcher

if TYPE_CHECKING:
    from reactor._core import native as c

_SWEEP_DELAY_MS = 250
_POLL_MS = 20  # While `signal.signal` has taken SIGCHLD.


class ChildWatcher(Watcher):
    """The mechanism of every face's child watcher."""

    _reaper: Reaper
    _process: Any  # A Process, from the first start on.
    _pid: int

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


class _Sweep(Alarm):
    """A child that other code reaped leaves no zombie to find. One full scan follows each burst of exits."""

    _reaper: Reaper

    def _expire(self) -> None:
        self._deactivate()
        self._reaper._sweep_due = True
        self._reaper.inbox.channel.poke()


class Reaper:
    """Holds SIGCHLD until the loop closes: a thread born between two children must inherit the mask."""

    _signalled: bool
    _sweep_due: bool

    def open(self, loop: LoopState, signals: SignalSource, clock: Clock) -> None:
        self.inbox = Inbox(signals.channel)
        self.adopter: Watcher | None = None
        self._by_process: dict[Process, list[ChildWatcher]] = {}
        self._sigchld = _Sigchld()
        self._sigchld._signo = signal.SIGCHLD
        self._sweep = _Sweep()
        self._sweep._clock = clock
        self._sigchld._loop = self._sweep._loop = loop
        self._sigchld._reaper = self._sweep._reaper = self
        self._sigchld._background = self._sweep._background = True
        self._sigchld._hidden = self._sweep._hidden = True
        signals.watch(self._sigchld)

    def watch(self, watcher: ChildWatcher, popen: Popen[Any] | None) -> None:
        if watcher._active:
            return
        if watcher._process is not None and watcher._process.reaped:
            self.inbox.exits.append(watcher._process)
            self.inbox.channel.poke()
        else:
            watcher._process = table().watch(watcher._pid, popen, self.inbox)
        self._by_process.setdefault(watcher._process, []).append(watcher)
        watcher._reaper = self
        watcher._activate()
        if not claims().by_signal[signal.SIGCHLD].state.held:
            self.look_again()

    def unwatch(self, watcher: ChildWatcher) -> None:
        """The pid stays in the table, so that it leaves no zombie."""
        others = [other for other in self._by_process.pop(watcher._process) if other is not watcher]
        if others:
            self._by_process[watcher._process] = others

    def look_again(self) -> None:
        self._signalled = True
        self.inbox.channel.poke()

    def collect(self) -> None:
        unheard = not claims().by_signal[signal.SIGCHLD].state.held
        self._signalled |= unheard or self.inbox.channel.children_unsure
        self.inbox.channel.children_unsure = False
        try:
            if self._sweep_due:
                table().scan(self.inbox, patient=False)
                self._sweep_due = False
            if self._signalled or self.inbox.suspects:
                table().reap(self.inbox)
                self._signalled = False
                waiting = table().by_pid or (unheard and self.adopter is not None)
                if waiting and not self._sweep._active and self._sigchld._active:
                    delay = _POLL_MS if unheard else _SWEEP_DELAY_MS
                    self._sweep._schedule(self._sweep._clock.now() + delay * c.MILLISECOND)
        except BaseException:
            self.look_again()
            raise
        exits, self.inbox.exits = self.inbox.exits, []
        for process in sorted(exits, key=attrgetter("pid")):
            for watcher in self._by_process.get(process, ()):
                watcher._loop._ready.push(watcher)
        if self.adopter is not None and self.inbox.orphans:
            self.adopter._loop._ready.push(self.adopter)

    def close(self) -> None:
        for watcher in [*self.watchers(), self._sweep, self._sigchld]:
            watcher._deactivate()
        table().leave(self.inbox)

    def watchers(self) -> list[Watcher]:
        found: list[Watcher] = [watcher for watchers in self._by_process.values() for watcher in watchers]
        return found if self.adopter is None else [*found, self.adopter]
