"""Runs at most so many tasks at once, in the order in which they were added."""

import math
import os
import queue
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Literal

from reactor import Loop, Timer
from reactor._core.api import checked_callback, must_wait
from reactor.service._arguments import duration, positive
from reactor.service._process import Process

Callback = Callable[["Task"], object]


class Task:
    """One piece of a RunQueue's work. It holds its place until `complete()`."""

    def __init__(
        self,
        owner: "RunQueue",
        start: Callback,
        cancel: Callback | None,
        on_done: Callback | None,
        run_timeout: float,
        cancel_timeout: float,
    ) -> None:
        for name, callback in {"start": start, "cancel": cancel or id, "on_done": on_done or id}.items():
            checked_callback(callback, name)
        self._owner, self._start, self._cancel, self._on_done = owner, start, cancel, on_done
        self._run_timeout = duration("run_timeout", run_timeout)
        self._cancel_timeout = duration("cancel_timeout", cancel_timeout)
        self._timer = Timer(owner._loop, self._on_timeout)
        self.state: Literal["waiting", "running", "cancelling", "done"] = "waiting"
        self.cancelled = False
        self.timed_out = False
        self.error: Exception | None = None  # What `start` raised.
        self.process: Process | None = None

    def complete(self) -> None:
        """Frees its place. Calling it again does nothing."""
        if self.state != "done":
            self._timer.stop()
            self.state = "done"
            if self._on_done is not None:
                self._owner._loop.call_soon(self._on_done, self)
            self._owner._remove(self)

    def cancel(self) -> None:
        """Drops a waiting task. Asks a running one to end, and gives up on it after `cancel_timeout`."""
        if self.state in ("cancelling", "done"):
            return
        self.cancelled = True
        if self.state == "waiting" or self._cancel is None:
            return self.complete()
        self.state = "cancelling"
        self._timer.start(self._cancel_timeout)
        self._cancel(self)

    def _run(self) -> None:
        self.state = "running"
        self._timer.start(self._run_timeout)  # Even for ever: it keeps the loop running.
        try:
            self._start(self)
        except Exception as error:
            self.error = error
            self.complete()
            if self._on_done is None:
                raise

    def _on_timeout(self, timer: Timer) -> None:
        if self.state == "running":
            self.timed_out = True
            self.cancel()
        else:
            self.complete()


class RunQueue:
    """`on_empty(queue)` is called each time the last task is done."""

    def __init__(
        self,
        loop: Loop,
        limit: int,
        *,
        on_empty: Callable[["RunQueue"], object] | None = None,
        max_waiting: int = 65536,
    ) -> None:
        self.on_empty = on_empty and checked_callback(on_empty, "on_empty")
        self._loop, self._limit, self._max_waiting = loop, positive("limit", limit), max_waiting
        self._waiting: OrderedDict[Task, None] = OrderedDict()
        self._running: dict[Task, None] = {}
        self._next_step = Timer(loop, self._step)

    @property
    def running(self) -> int:
        """How many tasks hold a place."""
        return len(self._running)

    @property
    def waiting(self) -> int:
        """How many tasks have not started yet."""
        return len(self._waiting)

    def add(
        self,
        start: Callback,
        *,
        cancel: Callback | None = None,
        on_done: Callback | None = None,
        run_timeout: float = math.inf,
        cancel_timeout: float = 5.0,
    ) -> Task:
        """Calls `start(task)` when there is room. After `run_timeout` seconds, the task is cancelled."""
        if len(self._waiting) >= self._max_waiting:
            raise queue.Full(f"{self._max_waiting} tasks are waiting already, which is max_waiting")
        task = Task(self, start, cancel, on_done, run_timeout, cancel_timeout)
        self._next_step.start(0)
        self._waiting[task] = None
        return task

    def add_process(
        self,
        argv: Sequence[str | bytes | os.PathLike[str]],
        *,
        on_start: Callback | None = None,
        on_done: Callback | None = None,
        run_timeout: float = math.inf,
        cancel_timeout: float = 5.0,
        **options: Any,
    ) -> Task:
        """Runs a `Process` with those options. Cancelling terminates it, with `cancel_timeout` to comply."""
        duration("cancel_timeout", cancel_timeout)
        checked_callback(on_start or id, "on_start")

        def start(task: Task) -> None:
            def on_exit(process: Process, returncode: int | None) -> None:
                if not task.cancelled:  # Else it is complete when its whole group has gone.
                    task.complete()

            task.process = Process(self._loop, argv, on_exit, **options)
            if on_start is not None:
                self._loop.call_soon(on_start, task)

        def cancel(task: Task) -> None:
            assert task.process is not None
            task.process.terminate(cancel_timeout, lambda _: task.complete())

        return self.add(
            start, cancel=cancel, on_done=on_done, run_timeout=run_timeout, cancel_timeout=math.inf
        )

    def cancel_all(self) -> None:
        """Cancels every task, whether it is waiting or running."""
        for task in [*self._waiting, *self._running]:
            task.cancel()

    def _remove(self, task: Task) -> None:
        self._waiting.pop(task, None)
        self._running.pop(task, None)
        self._next_step.start(0)

    def _step(self, timer: Timer) -> None:
        if not self._waiting and not self._running and self.on_empty is not None:
            self.on_empty(self)
        # Tasks that complete at once schedule another step, so the loop gets its turns.
        for _ in range(self._limit - len(self._running)):
            if not self._waiting:
                break
            if must_wait(self._loop):
                if not self._loop.closed:
                    self._next_step.start(0)
                break
            task, _ = self._waiting.popitem(last=False)
            self._running[task] = None
            task._run()
