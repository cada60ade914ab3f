"""Runs blocking functions off the loop."""

import math
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from typing import Any

from reactor import Loop, Timer
from reactor._core.api import checked_callback, job_pool, note_job

OnDone = Callable[[Any, BaseException | None], object]


class Job:
    """What `run_in_thread` returns."""

    def __init__(
        self, loop: Loop, function: Callable[[], object], on_done: OnDone, executor: Executor
    ) -> None:
        checked_callback(function, "function")
        checked_callback(on_done, "on_done")
        self._loop = loop
        self._on_done = on_done
        self._pending = Timer(loop, id).start(math.inf)  # Keeps the loop running until the result is in.
        self._pending.name = f"thread job {getattr(function, '__qualname__', '')}"
        try:
            self._future = executor.submit(function)
        except BaseException:
            self._pending.stop()
            raise
        note_job(loop, self)
        self._future.add_done_callback(self._hand_over)

    def cancel(self) -> None:
        """`on_done` will not be called. A function that has started runs to its end."""
        self._pending.stop()
        self._future.cancel()

    def done(self) -> bool:
        """Whether `on_done` has been called, or the job was cancelled."""
        return not self._pending.active

    def __repr__(self) -> str:
        return f"<{self._pending.name}, {'over' if self.done() else 'active'}>"

    def _hand_over(self, future: Future[object]) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
            self._loop.call_soon_threadsafe(self._report, future)

    def _report(self, future: Future[object]) -> None:
        if self._pending.active:
            self._pending.stop()
            error = CancelledError() if future.cancelled() else future.exception()
            self._on_done(future.result() if error is None else None, error)


def run_in_thread(
    loop: Loop, function: Callable[[], object], on_done: OnDone, *, executor: Executor | None = None
) -> Job:
    """Calls `function()` on a thread pool, and then `on_done(result, error)` on the loop."""
    return Job(loop, function, on_done, executor or job_pool())
