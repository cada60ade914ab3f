"""A thread that tells of a stuck callback while it is still stuck."""

import logging
import sys
import time
import traceback
from _queue import Empty, SimpleQueue  # gevent replaces the one in `queue`, even if it leaves threads alone.
from collections.abc import Callable
from contextlib import suppress

from reactor._core.reports import report_on
from reactor._core.signals.pools import start_deaf_thread

Sample = tuple[int, object, int]  # The loop's progress, the watcher that it is calling, and its thread.

_LOOKS_PER_TIMEOUT = 4


class StallWatch:
    """It samples, so that a callback costs no clock reading. While the loop waits, it sleeps."""

    def __init__(self, timeout: float, sample: Callable[[], Sample | None]) -> None:
        self.timeout, self._sample = timeout, sample
        self._go_on: SimpleQueue[bool] = SimpleQueue()
        start_deaf_thread("reactor stall watch", self._watch)

    def wake(self) -> None:
        self._go_on.put(True)

    def close(self) -> None:
        self._go_on.put(False)

    def _watch(self) -> None:
        seen, since, told = None, 0.0, False
        while True:
            progress, watcher, thread = self._sample() or (None, None, 0)
            if progress != seen:
                seen, since, told = progress, time.monotonic(), False
            elif watcher is not None and not told and time.monotonic() - since >= self.timeout:
                told = True
                _report(watcher, thread, time.monotonic() - since)
            del watcher
            with suppress(Empty):
                if not self._go_on.get(timeout=None if seen is None else self.timeout / _LOOKS_PER_TIMEOUT):
                    return


def _report(watcher: object, thread: int, seconds: float) -> None:
    frame = sys._current_frames().get(thread)
    stack = "".join(traceback.format_stack(frame)) if frame else ""
    logging.getLogger("reactor").warning(
        "stalled callback: %s has been running for %.3f s, and is at:\n%s",
        report_on(watcher),
        seconds,
        stack.rstrip(),
    )
