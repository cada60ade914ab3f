"""Timers on the other two clocks. Each clock in use costs a loop one more heap and timerfd."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Self

from reactor import Loop, Timer
from reactor.service._base import Stoppable


class BootTimer(Timer, Stoppable):
    """A timer on CLOCK_BOOTTIME, which goes on counting while the machine is suspended."""

    def __init__(self, loop: Loop, callback: Callable[[Self], object]) -> None:
        super().__init__(loop, callback, clock=time.CLOCK_BOOTTIME)


class WallTimer(Timer, Stoppable):
    """A timer on CLOCK_REALTIME. Its deadline is a time of day, and stays so when the clock is set."""

    def __init__(self, loop: Loop, callback: Callable[[Self], object]) -> None:
        super().__init__(loop, callback, clock=time.CLOCK_REALTIME)

    def start_at(self, deadline: float | datetime, repeat: float | None = None) -> Self:
        """Takes seconds of `time.time()`, or a datetime. A naive one is local time."""
        return super().start_at(deadline.timestamp() if isinstance(deadline, datetime) else deadline, repeat)
