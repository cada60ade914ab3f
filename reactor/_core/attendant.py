"""What goes on around a loop's callbacks: handling their errors, and timing them."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reactor._core.ready import Entry

if TYPE_CHECKING:
    from reactor._core import native as c

ErrorHandler = Callable[[Any, Exception], object]


class Attendant:
    error_handler: ErrorHandler | None
    slow: int  # From how many nanoseconds a callback is logged. 0 is never.
    _busy: int
    _busy_since: int

    def call(self, entry: Entry) -> None:
        try:
            if self.slow:
                self._call_timed(entry)
            else:
                entry._fire()
        except Exception as error:
            if self.error_handler is None:
                raise
            self.error_handler(entry, error)

    def _call_timed(self, entry: Entry) -> None:
        named = [entry]  # A second reference: an entry that finds itself unshared may be put to a new use.
        started = c.now(c.CLOCK_MONOTONIC)
        try:
            entry._fire()
        finally:
            took = c.now(c.CLOCK_MONOTONIC) - started
            if took >= self.slow > 0:
                logging.getLogger("reactor").warning("slow callback: %r took %.3f s", named[0], took / 1e9)

    def resume(self) -> None:
        self._busy_since = c.now(c.CLOCK_MONOTONIC)

    def pause(self) -> None:
        self._busy += c.now(c.CLOCK_MONOTONIC) - self._busy_since

    def busy_time(self, running: bool) -> float:
        return (self._busy + (c.now(c.CLOCK_MONOTONIC) - self._busy_since if running else 0)) / 1e9
