"""What goes on around a loop's callbacks: handling their errors, and timing them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reactor._core.log import logger
from reactor._core.meter import Meter
from reactor._core.ready import Entry
from reactor._core.reports import report_on

if TYPE_CHECKING:
    from reactor._core import native as c

ErrorHandler = Callable[[Any, Exception], object]


class Attendant:
    error_handler: ErrorHandler | None
    slow: int  # From how many nanoseconds a callback is logged. 0 is never.
    stall: Any  # A StallWatch, or None.
    meter: Meter | None
    _current: Entry | None  # The innermost callback in progress.
    _progress: int  # It changes whenever a callback or a wait begins or ends.
    _thread: int
    _is_busy: bool
    _stall_sleeps: bool
    _busy: int
    _busy_since: int

    def call(self, entry: Entry) -> None:
        outer = self._current
        # Only then: an entry that is unshared can be used again.
        if self.slow or self.stall is not None or self.meter is not None:
            self._current = entry
        self._progress += 1
        try:
            if self.slow:
                self._call_timed(entry)
            else:
                self._fire(entry)
        except Exception as error:
            if self.error_handler is None:
                raise
            self.error_handler(entry, error)
        finally:
            self._current = outer
            self._progress += 1

    def _fire(self, entry: Entry) -> None:
        meter = self.meter
        if meter is None:
            entry._fire()
        else:
            meter.call(entry)

    def _call_timed(self, entry: Entry) -> None:
        started = c.now(c.CLOCK_MONOTONIC)
        try:
            self._fire(entry)
        finally:
            took = c.now(c.CLOCK_MONOTONIC) - started
            if took >= self.slow > 0:
                self._log.warning("slow callback: %s took %.3f s", report_on(entry), took / 1e9)

    def resume(self) -> None:
        self._busy_since = c.now(c.CLOCK_MONOTONIC)
        self._is_busy, self._thread = True, c.thread_id()
        self._progress += 1
        if self._stall_sleeps and self.stall is not None:
            self._stall_sleeps = False
            self.stall.wake()

    def pause(self) -> None:
        self._is_busy = False
        self._busy += c.now(c.CLOCK_MONOTONIC) - self._busy_since

    def watch_for_slowness(self, nanoseconds: int) -> None:
        """0 turns it off."""
        if nanoseconds:
            self._log = logger()
        self.slow = nanoseconds

    def watch_for_stalls(self, timeout: float) -> None:
        """0 turns it off."""
        if self.stall is not None:
            self.stall.close()
        self.stall, self._stall_sleeps = None, False
        if timeout:
            from reactor._core.stalls import StallWatch  # Only now, since it needs threads and logging.

            self.stall = StallWatch(timeout, self.sample)

    def sample(self) -> tuple[int, object, int] | None:
        """For the stall watch's thread. After None it sleeps, and the next `resume` wakes it."""
        self._stall_sleeps = not self._is_busy
        return (self._progress, self._current, self._thread) if self._is_busy else None

    def busy_time(self, running: bool) -> float:
        return (self._busy + (c.now(c.CLOCK_MONOTONIC) - self._busy_since if running else 0)) / 1e9
