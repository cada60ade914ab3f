"""The native timer."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from reactor._core.timers.clock import Alarm

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.loop import Loop
    from reactor._core.native import clocks_of

_CLOCKS = (time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME, time.CLOCK_REALTIME)


def checked_clock(clock: int) -> int:
    if clock not in _CLOCKS:
        raise ValueError(f"clock must be CLOCK_MONOTONIC, CLOCK_BOOTTIME or CLOCK_REALTIME, not {clock!r}")
    return clock


class Timer(Alarm):
    """Timer(loop, callback, *, clock=None)\n--\n
    Calls `callback(timer)` at a deadline, and never before. Times are seconds on `clock`.
    """

    def __init__(self, loop: Loop, callback: Callable[[Self], object], *, clock: int | None = None) -> None:
        if clock is not None:
            checked_clock(clock)
        self._setup(loop, callback)
        if clock is not None:
            self._clock = clocks_of(self._loop).get(clock, self._loop)

    def start(self, delay: float, repeat: float | None = None) -> Self:
        """Fires `delay` seconds from now, and then every `repeat` seconds if that is given."""
        wait = c.nanoseconds(delay)
        self._check()
        self._start(c.later(self._now(), wait), repeat)
        return self

    def start_at(self, deadline: float, repeat: float | None = None) -> Self:
        """Like `start`, at an absolute time: by default, that of `time.monotonic()`."""
        self._check()
        self._start(c.nanoseconds(deadline), repeat)
        return self

    def _start(self, deadline: int, repeat: float | None) -> None:
        period = 0 if repeat is None else c.nanoseconds(repeat)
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
        return None if due is None else max(due - self._now() / 1e9, 0.0)

    @property
    def missed(self) -> int:
        """How many whole periods were skipped just before the latest call."""
        return self._missed


class Later(Timer):
    """What `call_later` returns: a timer that passes its own arguments to the callback."""

    _arguments: tuple[object, ...]

    def _kind(self) -> str:
        return "Timer"

    def _fire(self) -> None:
        self._advance()
        self._callback(*self._arguments)
