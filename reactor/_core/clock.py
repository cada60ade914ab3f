"""All the timers of one kernel clock: a heap that drives one timerfd. Times are integer nanoseconds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reactor._core import descriptors
from reactor._core.heap import Heap, HeapItem

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import pop_alarm


def whole_nanoseconds(exact: float) -> int:
    """Rounds up, so that nothing is early. Clamps, so that sums and differences fit in 64 bits."""
    if c.isnan(exact):
        raise ValueError("a time or delay cannot be NaN")
    if exact >= 9e18:
        return c.NEVER
    return c.to_int(c.ceil(max(exact, -4e18)))


def nanoseconds(seconds: float) -> int:
    return whole_nanoseconds(seconds * 1e9)


def later(time: int, delay: int) -> int:
    return c.NEVER if time > 0 and delay >= c.NEVER - time else time + delay


class Clock:
    def __init__(self, clock_id: int, bit: int) -> None:
        self.id = clock_id
        self.bit = bit  # How the poller reports the timerfd.
        self.fd = -1
        self.heap = Heap()

    def now(self) -> int:
        return c.now(self.id)

    def open(self) -> None:
        self.fd = descriptors.new_timerfd(self.id)
        self._armed = c.NEVER
        self._expired = False

    def close(self) -> None:
        if self.fd >= 0:
            c.close(self.fd)
        self.fd = -1

    def arm(self, exactly: bool) -> bool:
        """Prepares the timerfd for a wait. Returns True instead if a timer is already due.

        A deadline that moved later costs one early wake-up, which is cheaper than a system call
        for each move. A host is promised no such wake-ups, and asks for `exactly`.
        """
        earliest = self.heap.earliest()
        if earliest == self._armed and not self._expired:
            return False
        if earliest != c.NEVER and earliest <= self.now():
            return True
        if earliest < self._armed or self._expired or exactly:
            # Setting a timerfd also makes it quiet, so it is never read.
            error = c.set_timerfd(self.fd, earliest)
            if error:
                raise descriptors.failure(error, "set the timerfd")
            self._armed = earliest
            self._expired = False
        return False

    def collect(self, expired: bool) -> None:
        """Asks the clock, not the timerfd, what is due: that is what keeps timers from being early."""
        self._expired |= expired
        if self.heap.earliest() != c.NEVER:
            now = self.now()
            while self.heap.earliest() <= now:
                pop_alarm(self.heap)._expire()


class Alarm(HeapItem):
    """The mechanism of every face's timer. It stays active while it waits in the ready queue."""

    _clock: Clock

    def _schedule(self, deadline: int) -> None:
        self._clock.heap.put(self, deadline)
        self._unqueue()
        self._activate()
        self._loop._changed()

    def _detach(self) -> None:
        if self._in_heap:
            self._clock.heap.remove(self)

    def _expire(self) -> None:
        self._loop._ready.push(self)

    def _advance(self) -> None:
        """Before a callback: ends a one-shot, or finds a repeating timer's next deadline in phase."""
        if self._period == 0:
            self._missed = 0
            self._deactivate()
        else:
            missed = max(self._clock.now() - self._deadline, 0) // self._period
            self._missed = min(missed, c.UINT32_MAX)
            self._clock.heap.put(self, later(self._deadline + missed * self._period, self._period))

    def _due(self) -> float | None:
        if not self._active:
            return None
        return float("inf") if self._deadline == c.NEVER else self._deadline / 1e9
