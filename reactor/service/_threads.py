"""Runs blocking functions off the loop."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from typing import Any, TypeVar

from reactor import Loop
from reactor._core.api import checked_callback, job_pool, note_job
from reactor.service._base import Anchored

_T = TypeVar("_T")
OnDone = Callable[[Any, BaseException | None], object]


class Job(Anchored):
    """What `run_in_thread` returns."""

    def __init__(
        self, loop: Loop, function: Callable[[], object], on_done: OnDone, executor: Executor
    ) -> None:
        checked_callback(function, "function")
        checked_callback(on_done, "on_done")
        super().__init__(loop)
        self._on_done, self._function_name = on_done, getattr(function, "__qualname__", "a function")
        self._presence.show()
        try:
            self._future = executor.submit(function)
        except BaseException:
            self._presence.stop()
            raise
        note_job(loop, self, function)
        self._future.add_done_callback(self._hand_over)

    def cancel(self) -> None:
        """`on_done` will not be called. A function that has started runs to its end."""
        self._presence.stop()
        self._future.cancel()

    def done(self) -> bool:
        """Whether `on_done` has been called, or the job was cancelled."""
        return not self._presence.active

    def __repr__(self) -> str:
        return f"<Job {self._function_name}, {'over' if self.done() else 'active'}>"

    def _programs_callback(self) -> object:
        return self._on_done

    def _about(self) -> str:
        return str(self._function_name)

    def _hand_over(self, future: Future[object]) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
            self._loop.call_soon_threadsafe(self._report, future)

    def _report(self, future: Future[object]) -> None:
        if self._presence.active:
            self._presence.stop()
            error = CancelledError() if future.cancelled() else future.exception()
            self._on_done(future.result() if error is None else None, error)


def run_in_thread(
    loop: Loop,
    function: Callable[[], _T],
    on_done: Callable[[_T | None, BaseException | None], object],
    *,
    executor: Executor | None = None,
) -> Job:
    """Calls `function()` on a thread pool, and then `on_done(result, error)` on the loop."""
    return Job(loop, function, on_done, executor or job_pool())
