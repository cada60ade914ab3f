"""Our own threads, which do not count as older than a signal's block while they are idle."""

import os
import signal
import threading
from _queue import SimpleQueue  # gevent replaces the one in `queue`, even if it leaves threads alone.
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

from reactor._core.signals import kernel
from reactor._core.signals.claims import claims
from reactor._core.signals.info import FAULTS, VALID

_T = TypeVar("_T")
_MOST_LOOKUP_THREADS = 64


def _require_real_threads(action: str) -> None:
    """A greenlet runs only when its library's hub does, and parking one would make its whole thread deaf."""
    if threading.get_ident() != kernel.thread_ident():
        library = getattr(threading.get_ident, "__module__", "another library").partition(".")[0]
        raise RuntimeError(
            f"cannot {action}: {library} has replaced threads with greenlets, which would never run while "
            f"reactor's loop waits. Have {library} patch with thread=False"
        )


class JobPool(ThreadPoolExecutor):
    """An idle thread blocks everything. A job may spawn from C, so it gets the mask of any other thread."""

    def __init__(self, name: str) -> None:
        super().__init__(thread_name_prefix=name, initializer=kernel.park, initargs=(True,))
        self._work_queue = SimpleQueue()

    def submit(self, function: Callable[..., _T], /, *arguments: Any, **options: Any) -> Future[_T]:
        _require_real_threads("run a job on a thread")
        return super().submit(_run_job, partial(function, *arguments, **options))


def _run_job(job: Callable[[], _T]) -> _T:
    kernel.park(False)
    try:
        return job()
    finally:
        kernel.park(True)
        claims().ask_for_review()


def start_deaf_thread(name: str, work: Callable[[], None]) -> None:
    """It is born with every signal blocked, and the process does not wait for it at exit."""
    _require_real_threads(f"start the thread {name!r}")
    known = threading.Event()

    def main() -> None:
        kernel.park(True)
        known.set()
        work()

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, VALID - FAULTS)
        threading.Thread(target=main, name=name, daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    known.wait()


class LookupPool(Executor):
    """A lookup cannot be interrupted, so one that is stuck must not delay the exit."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Future[Any], Callable[[], object]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads = 0

    def submit(self, function: Callable[..., _T], /, *arguments: Any, **options: Any) -> Future[_T]:
        if not self._idle.acquire(blocking=False) and self._threads < _MOST_LOOKUP_THREADS:
            start_deaf_thread("reactor lookup", self._serve)
            self._threads += 1
        future: Future[_T] = Future()
        self._waiting.put((future, partial(function, *arguments, **options)))
        return future

    def _serve(self) -> None:
        while True:
            self._look_up(*self._waiting.get())

    def _look_up(self, future: Future[Any], lookup: Callable[[], object]) -> None:
        report: Callable[[], object] = int
        if future.set_running_or_notify_cancel():
            try:
                report = partial(future.set_result, lookup())
            except BaseException as error:
                report = partial(future.set_exception, error)
        self._idle.release()  # First, or a lookup that follows this one would start another thread.
        report()


@cache
def job_pool() -> Executor:
    """The process's pool for the user's blocking functions."""
    return JobPool("reactor")


@cache
def lookup_pool() -> Executor:
    """The process's pool for name lookups, which busy jobs cannot delay."""
    return LookupPool()


for _pool in (job_pool, lookup_pool):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Its threads do not survive.
