"""The lowest wire, which watches a descriptor: while it reads, and for as long as it has output."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reactor._core import api
from reactor._core.api import NotPollableError, Timer
from reactor._wire.wire import Receiver, Wire, WireWatcher

if TYPE_CHECKING:
    from reactor._core.api import Loop

_SHORTEST_REST, _LONGEST_REST = 0.001, 0.05


class Port(Wire):
    fd: int
    _resting: bool  # Its output waits for a timer, since epoll cannot say when there is room.
    _rest: float
    _rest_timer: Timer | None
    _unpollable: bool  # epoll refuses what is always ready, such as a regular file.

    def _attach_port(self, loop: Loop, receiver: Receiver, fd: int) -> None:
        watcher = WireWatcher.__new__(WireWatcher)
        watcher._bind(loop)
        watcher.wire, self.fd = self, fd
        self._attach(loop, receiver, watcher)

    def _wanted(self) -> int:
        interest = api.EPOLLIN if self.reading else 0
        if self.unsent() and not self._resting:
            interest |= api.EPOLLOUT
        return interest

    def _update(self) -> None:
        """Brings the epoll set into line with what the wire waits for."""
        interest, watcher = self._wanted(), self.watcher
        if self._unpollable:
            return self.remind() if interest else self._forget_reminder()
        if interest == (api.interest_of(watcher) if api.is_active(watcher) else 0):
            return
        if not api.is_usable(self.engine):
            return  # A forked child must leave its parent's epoll set alone.
        if api.runs_elsewhere(self.engine):
            self.engine.call_soon_threadsafe(self.update)
        elif not interest:
            watcher._stop()
        else:
            try:
                watcher._watch(self.fd, interest)
                api.vouch_for(watcher)
            except NotPollableError:
                self._unpollable = True
                self.remind()

    def update(self) -> None:
        """`_update`, as a callback."""
        self._update()

    def _rest_if_stuck(self, is_stuck: bool) -> None:
        """Call after a flush, and before `_update`.

        It is stuck if it took nothing, though epoll said it would.
        """
        self._resting = is_stuck and api.is_usable(self.engine) and not self.is_dropped
        self._rest = min(max(2 * self._rest, _SHORTEST_REST), _LONGEST_REST) if is_stuck else 0
        if self._resting:
            self._rest_timer = timer = self._rest_timer or api.hide(Timer(self.engine, self._end_rest))
            timer.keep_alive = api.keeps_alive(self.watcher)
            timer.start(self._rest)

    def _end_rest(self, timer: Timer) -> None:
        self._resting = False
        self._update()

    def _events(self) -> int:
        if not self._unpollable:
            return self.watcher._take()
        self.remind()
        return self._wanted()

    def set_reading(self, reading: bool) -> None:
        self.reading = reading and not self.is_dropped
        self._update()

    def hold(self) -> None:
        self.watcher._deactivate()

    def resume(self) -> None:
        self._update()

    def drop(self) -> None:
        """A subclass forgets its output first."""
        Wire.drop(self)
        if self._rest_timer is not None and not api.is_inherited(self.engine):
            self._rest_timer.stop()
        self._update()
        if not api.is_active(self.watcher):
            self.watcher.wire = None  # Or the two would wait for the collector.
