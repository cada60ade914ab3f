"""Measures a loop's lag and its callbacks for a Monitor, in a fixed amount of memory."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from reactor._core.ready import Entry
from reactor._core.timers.clock import Alarm

if TYPE_CHECKING:
    from reactor._core import native as c

# Nanoseconds. Each bound is twice the one before, and the last has none.
_FIRST_BOUND, _BUCKETS = 125_000, 16
_SLEPT = 100_000  # A wait that was shorter than this found its work ready.
_ALWAYS_NAMED = 1_000_000
_WINDOW, _LONGEST_STRIDE = 1_000_000_000, 512
_MOST_NAMES = 256


class Meter:
    """Finding a callback's name costs more than most callbacks do. So a short one is sampled, ever more
    rarely as more run within a second, and stands for those that were passed over.
    """

    began_at: int  # Of the innermost callback.
    lag_sum: int
    worst_lag: int
    _counts: c.Pointer[int]
    _polled_at: int
    _ready_at: int  # The earliest that this turn's work can have become ready.
    _waiting_since: int
    _window_ends: int
    _stride: int
    _until_sample: int
    _in_window: int
    _chance: int

    def __init__(self, listener: Any) -> None:
        self.listener = listener  # Told of the loop's close and of its `reinit`.
        self._by_name: dict[str, list[int]] = {}  # The calls, their time, and the longest.
        self._polled_at = self._ready_at = self.began_at = c.now(c.CLOCK_MONOTONIC)
        self._stride = self._until_sample = self._chance = 1

    def begin_wait(self) -> None:
        self._waiting_since = c.now(c.CLOCK_MONOTONIC)

    def end_wait(self) -> None:
        """Only a timer says when it became ready.

        Other work has done so during the sleep, or since the last poll.
        """
        now = c.now(c.CLOCK_MONOTONIC)
        self._ready_at = now if now - self._waiting_since >= _SLEPT else self._polled_at
        self._polled_at = now

    def begin_run(self) -> None:
        """Time between runs is no lag of the loop's."""
        self._polled_at = self._ready_at = c.now(c.CLOCK_MONOTONIC)

    def call(self, entry: Entry) -> None:
        began = self.began_at = c.now(c.CLOCK_MONOTONIC)
        self._note_lag(entry, began)
        self._until_sample -= 1
        weight = 0 if self._until_sample else self._next_weight(began)
        name = None
        if weight:
            name = _name(entry)  # First, since the call may end what it belongs to.
            began = c.now(c.CLOCK_MONOTONIC)  # Or the weight would multiply the cost of naming.
        try:
            entry._fire()
        finally:
            took = c.now(c.CLOCK_MONOTONIC) - began
            if took >= _ALWAYS_NAMED:
                self._charge(name or _name(entry), took, 1)
            elif weight:
                self._charge(name, took, weight)

    def _note_lag(self, entry: Entry, began: int) -> None:
        lag = began - self._ready_at
        if isinstance(entry, Alarm):
            alarm = entry
            if alarm._clock is not None and alarm._deadline > 0:
                late = alarm._now() - alarm._deadline
                lag = late if late >= 0 else lag
        bucket, bound = 0, _FIRST_BOUND
        while lag > bound and bucket < _BUCKETS - 1:
            bucket, bound = bucket + 1, 2 * bound
        self._counts[bucket] += 1
        self.lag_sum += lag
        self.worst_lag = max(self.worst_lag, lag)

    def _next_weight(self, now: int) -> int:
        weight = self._stride
        if now >= self._window_ends:
            self._window_ends, self._in_window = now + _WINDOW, 0
        self._in_window += weight
        # Of uneven length, or callbacks that take turns could always be passed over.
        self._chance = self._chance * 1664525 + 1013904223
        self._stride = self._until_sample = 1 + (self._chance >> 16) % min(
            1 + self._in_window // 8, 2 * _LONGEST_STRIDE
        )
        return weight

    def _charge(self, name: Any, took: int, weight: int) -> None:
        if name not in self._by_name and len(self._by_name) >= _MOST_NAMES:
            by_time = sorted(self._by_name.items(), key=_time_of)
            self._by_name = dict(by_time[_MOST_NAMES // 2 :])
        figures = self._by_name.setdefault(name, [0, 0, 0])
        figures[:] = figures[0] + weight, figures[1] + weight * took, max(figures[2], took)

    def histogram(self) -> list[tuple[float | None, int]]:
        """Each bucket's upper bound in seconds, and its count."""
        return [
            (_FIRST_BOUND * 2**bucket / 1e9 if bucket < _BUCKETS - 1 else None, self._counts[bucket])
            for bucket in range(_BUCKETS)
        ]

    def callbacks(self) -> list[tuple[str, list[int]]]:
        """Those that took the most time first."""
        return sorted(self._by_name.items(), key=_time_of, reverse=True)


def _time_of(item: tuple[str, list[int]]) -> int:
    return item[1][1]


def _name(watcher: Any) -> str:
    """Without a descriptor or a task's number, so that the like are counted together."""
    kind, _, callback = watcher._identity()
    return re.sub(r"task 'Task-\d+'", "task", f"{kind} {callback}".strip())[:200]
