"""Time that passes only when a test says so."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Self

from reactor._core.log import logger
from reactor._core.naming import name_of
from reactor._core.timers.clock import Alarm

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.children.reaper import reaper_of
    from reactor._core.loop import Loop
    from reactor._core.native import clocks_of, poller_of
    from reactor._core.state import checked_loop
    from reactor._core.timers.clock import Clock

_JOB_PATIENCE_MS = 1000


class VirtualClock:
    """VirtualClock(loop, autojump, grace, start=None)\n--\n
    What `virtual_time` returns.
    """

    _clocks: list[Clock]
    _held_since: int  # The real time from which a job has kept it from jumping, or 0.
    _has_warned: bool

    def __init__(self, loop: Loop, autojump: bool, grace: float, start: float | None = None) -> None:
        if not 0 <= grace < 1e6:
            raise ValueError(f"grace must be from 0 to a million seconds, not {grace}")
        self._loop, self._autojump = checked_loop(loop), autojump
        self._grace = (c.nanoseconds(grace) + c.MILLISECOND - 1) // c.MILLISECOND
        if start is not None and not 0 <= start < 9e9:
            raise ValueError("start must be from 1970 to 2255")
        self._clocks, self._elapsed, self._start, self._log = [], 0, start, logger()

    def __enter__(self) -> Self:
        self._loop._check_use()
        if clocks_of(self._loop).controller is not None:
            raise RuntimeError("the loop is on virtual time already")
        self._freeze()
        return self

    def __exit__(self, *exception: object) -> None:
        self._thaw()

    def _freeze(self) -> None:
        kinds = (time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME, time.CLOCK_REALTIME)
        self._clocks = [clocks_of(self._loop).get(kind, self._loop) for kind in kinds]
        for clock in self._clocks:
            clock.frozen = clock.now()
            clock.forget_armed()
            if clock.id == time.CLOCK_REALTIME and self._start is not None:
                start = max(round(self._start * 1e6) * 1000, 1)
                self._shift(clock, start - clock.frozen)
                clock.frozen = start
        clocks_of(self._loop).controller = self
        self._loop._changed()

    def _thaw(self) -> None:
        for clock in self._clocks:
            self._shift(clock, c.now(clock.id) - clock.frozen)
            clock.frozen = 0
            clock.forget_armed()
        self._clocks = []
        clocks_of(self._loop).controller = None
        if self._loop._is_open and not self._loop._inherited():
            self._loop._changed()

    def _shift(self, clock: Clock, by: int) -> None:
        """The clock is about to be set, and each of its timers keeps its remaining time."""
        clock.heap.shift(by)
        for entry in self._loop._ready.entries():
            if isinstance(entry, Alarm):
                alarm = entry
                if alarm._clock is clock and not alarm._in_heap:
                    alarm._deadline = c.later(alarm._deadline, by)

    def advance(self, seconds: float) -> None:
        """Moves the time on. Timers that become due fire in the loop's next turn."""
        self._loop._check_use()
        if not self._clocks:
            raise RuntimeError("the clock can be advanced only inside its `with` block")
        if not 0 <= seconds <= 1e9:
            raise ValueError(f"time advances by 0 to a billion seconds, not by {seconds}")
        self._move(c.nanoseconds(seconds))
        self._loop._changed()

    @property
    def elapsed(self) -> float:
        """How many virtual seconds have passed."""
        return self._elapsed / 1e9

    @property
    def autojump(self) -> bool:
        """Whether time jumps to the next deadline when nothing is ready. It can be changed at any time."""
        return self._autojump

    @autojump.setter
    def autojump(self, autojump: bool) -> None:
        self._autojump = autojump

    def _move(self, by: int) -> None:
        self._elapsed = c.later(self._elapsed, by)
        for clock in self._clocks:
            clock.frozen = min(c.later(clock.frozen, by), c.NEVER - 1)

    def _until_next(self) -> int:
        nearest = c.NEVER
        for clock in self._clocks:
            if clock.heap.earliest() != c.NEVER:
                nearest = min(nearest, max(clock.heap.earliest() - clock.frozen, 0))
        return nearest

    def patience(self) -> int:
        """For how many real milliseconds the loop waits before a jump. It is -1 if there will be none."""
        if not self._autojump or self._until_next() == c.NEVER:
            return -1
        if jobs := self._unfinished_jobs():
            return self._wait_for(jobs)
        self._held_since, self._has_warned = 0, False
        has_children = self._loop._reaper is not None and reaper_of(self._loop).watchers()
        return self._grace if has_children or poller_of(self._loop)._registered else 0

    def _unfinished_jobs(self) -> list[object]:
        return [function for job, function in list(clocks_of(self._loop).jobs.items()) if not job.done()]

    def _wait_for(self, jobs: list[object]) -> int:
        now = c.now(c.CLOCK_MONOTONIC)
        self._held_since = self._held_since or now
        left = _JOB_PATIENCE_MS - (now - self._held_since) // c.MILLISECOND
        if left <= 0 and not self._has_warned:
            self._has_warned, names = True, ", ".join([name_of(function) for function in jobs])
            self._log.warning("virtual time has stood still for a second, waiting for the job %s", names)
        return -1 if self._has_warned else left

    def jump(self, most: int) -> int:
        step = 0 if self._held_since else min(self._until_next(), most)
        self._move(step)
        return step
