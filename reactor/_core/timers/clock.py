"""All the timers of one kernel clock: a heap that drives one timerfd. Times are integer nanoseconds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from reactor._core import descriptors
from reactor._core.io.poller import Poller
from reactor._core.state import LoopState
from reactor._core.timers.heap import Heap, HeapItem

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import _FIRST_CLOCK, clocks_of, pop_alarm


class Clock:
    frozen: int  # The time, while a test has replaced the kernel's. Otherwise 0.

    def __init__(self, clock_id: int, bit: int) -> None:
        self.id = clock_id
        self.bit = bit  # How the poller reports the timerfd.
        self.fd = self._number = -1
        self.heap = Heap()

    def now(self) -> int:
        return self.frozen or c.now(self.id)

    def open(self, poller: Poller) -> None:
        self.fd = self._number = descriptors.moved(descriptors.new_timerfd(self.id), self._number)
        self._armed = c.NEVER
        self._expired = False
        poller.add_own(self.fd, self.bit)

    def close(self) -> None:
        if self.fd >= 0:
            c.close(self.fd)
        self.fd = -1

    def forget_armed(self) -> None:
        """Has the next `arm` set the timerfd anew."""
        self._expired = True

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
        if self.frozen:
            earliest = c.NEVER  # Waiting brings no deadline nearer.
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


class Clocks:
    """A loop's clocks. Any but the monotonic one is made when first needed."""

    controller: Any  # A VirtualClock, while a test controls the time.

    def __init__(self) -> None:
        # What the loop awaits from threads, each with its function. Each has `done()`.
        self.jobs: WeakKeyDictionary[Any, object] = WeakKeyDictionary()
        self.monotonic = Clock(c.CLOCK_MONOTONIC, _FIRST_CLOCK)
        self._all = [self.monotonic]

    def get(self, clock_id: int, loop: LoopState) -> Clock:
        for clock in self._all:
            if clock.id == clock_id:
                return clock
        loop._check_use()
        clock = Clock(clock_id, _FIRST_CLOCK << len(self._all))
        try:
            clock.open(loop._poller)
        except BaseException:
            clock.close()
            raise
        self._all.append(clock)
        return clock

    def read(self, clock_id: int) -> int:
        for clock in self._all:
            if clock.id == clock_id:
                return clock.now()
        return c.now(clock_id)

    def open(self, poller: Poller) -> None:
        for clock in self._all:
            clock.open(poller)

    def close(self) -> None:
        for clock in self._all:
            clock.close()

    def arm(self, exactly: bool) -> bool:
        due = False
        for clock in self._all:
            due |= clock.arm(exactly)
        return due

    def collect(self, own: int) -> None:
        for clock in self._all:
            clock.collect(own & clock.bit != 0)

    def watchers(self) -> list[Any]:
        found = []
        for clock in self._all:
            found += clock.heap.items()
        return found


class Alarm(HeapItem):
    """The base of every timer. `_schedule` starts it, and `_fire` should begin with `_advance`.

    It stays active while it waits in the ready queue. Its times are nanoseconds on `_clock`.
    """

    _clock: Clock

    def _bind(self, loop: LoopState) -> None:
        HeapItem._bind(self, loop)
        self._clock = clocks_of(loop).monotonic

    def _now(self) -> int:
        return self._clock.now()

    def _set_deadline(self, deadline: int) -> None:
        self._clock.heap.put(self, deadline)

    def _clear_deadline(self) -> None:
        if self._in_heap:
            self._clock.heap.remove(self)

    def _schedule(self, deadline: int) -> None:
        self._set_deadline(deadline)
        self._unqueue()
        self._activate()
        self._loop._changed()

    def _detach(self) -> None:
        self._clear_deadline()

    def _expire(self) -> None:
        self._queue()

    def _advance(self) -> int:
        """Before a callback: ends a one-shot, or finds a repeating timer's next deadline in phase.

        Returns how many whole periods were missed.
        """
        if self._period == 0:
            self._missed = 0
            self._deactivate()
        else:
            missed = max(self._clock.now() - self._deadline, 0) // self._period
            self._missed = min(missed, c.UINT32_MAX)
            self._clock.heap.put(self, c.later(self._deadline + missed * self._period, self._period))
        return self._missed

    def _due(self) -> float | None:
        if not self._active:
            return None
        return float("inf") if self._deadline == c.NEVER else self._deadline / 1e9

    def _outlook(self) -> str:
        if not self._in_heap or self._deadline == c.NEVER:
            return ""
        period = f", then every {self._period / 1e9:g} s" if self._period else ""
        return f", due in {max(self._deadline - self._now(), 0) / 1e9:.3f} s{period}"
