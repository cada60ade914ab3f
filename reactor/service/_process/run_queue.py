"""Runs at most so many tasks at once, in the order in which they were added."""

import math
import os
import queue
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Literal, Self, Unpack

from reactor import Loop
from reactor._core.api import checked_callback, must_wait
from reactor.service._arguments import known_options, positive, time_limit
from reactor.service._base import Anchored
from reactor.service._process.process import Process, ProcessOptions

Callback = Callable[["Task"], object]


class Task(Anchored):
    """One piece of a RunQueue's work. It holds its place until `complete()`."""

    def __init__(
        self,
        owner: "RunQueue",
        start: Callback,
        cancel: Callback | None,
        on_done: Callback | None,
        run_timeout: float | None,
        cancel_timeout: float | None,
    ) -> None:
        for name, callback in {"start": start, "cancel": cancel or id, "on_done": on_done or id}.items():
            checked_callback(callback, name)
        super().__init__(owner._loop)
        self._owner, self._start, self._cancel, self._on_done = owner, start, cancel, on_done
        self._run_timeout = time_limit("run_timeout", run_timeout)
        self._cancel_timeout = time_limit("cancel_timeout", cancel_timeout)
        self._deadline = self._timer(self._on_timeout)
        self.state: Literal["waiting", "running", "cancelling", "done"] = "waiting"
        self.cancelled = False
        self.timed_out = False
        self.error: Exception | None = None  # What `start` raised.
        self.process: Process | None = None

    def complete(self) -> None:
        """Frees its place. Calling it again does nothing."""
        if self.state != "done":
            self._deadline.stop()
            self._presence.stop()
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
        self._deadline.start(self._cancel_timeout)
        self._cancel(self)

    def _run(self) -> None:
        self.state = "running"
        self._deadline.start(self._run_timeout)
        self._presence.show()
        self._follow_keep_alive()
        try:
            self._start(self)
        except Exception as error:
            self.error = error
            self.complete()
            if self._on_done is None:
                raise

    def __repr__(self) -> str:
        return f"<Task {self._about()}, {self.state}>"

    def _about(self) -> str:
        return (
            str(getattr(self._start, "__qualname__", ""))
            if self.process is None
            else f"pid {self.process.pid}"
        )

    def _set_keep_alive(self, keep_alive: bool) -> None:
        super()._set_keep_alive(keep_alive)
        self._follow_keep_alive()

    def _follow_keep_alive(self) -> None:
        """A run waits for it only if it waits for its queue too."""
        self._presence.follow(is_waiting=self._owner.keep_alive)
        if self.process is not None:
            self.process.keep_alive = self._presence.keep_alive

    def _on_timeout(self) -> None:
        if self.state == "running":
            self.timed_out = True
            self.cancel()
        else:
            self.complete()


class RunQueue(Anchored):
    """`on_empty(queue)` is called each time the last task is done."""

    def __init__(
        self,
        loop: Loop,
        limit: int,
        *,
        on_empty: Callable[[Self], object] | None = None,
        max_waiting: int = 65536,
    ) -> None:
        self.on_empty = on_empty and checked_callback(on_empty, "on_empty")
        super().__init__(loop)
        self._limit, self._max_waiting = positive("limit", limit), max_waiting
        self._waiting: OrderedDict[Task, None] = OrderedDict()
        self._running: dict[Task, None] = {}
        self._next_step = self._timer(self._step)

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
        run_timeout: float | None = math.inf,
        cancel_timeout: float | None = 5.0,
    ) -> Task:
        """Calls `start(task)` when there is room. After `run_timeout` seconds, the task is cancelled."""
        if len(self._waiting) >= self._max_waiting:
            raise queue.Full(f"{self._max_waiting} tasks are waiting already, which is max_waiting")
        task = Task(self, start, cancel, on_done, run_timeout, cancel_timeout)
        self._step_soon()
        self._waiting[task] = None
        return task

    def add_process(
        self,
        argv: Sequence[str | bytes | os.PathLike[str]],
        *,
        on_start: Callback | None = None,
        on_done: Callback | None = None,
        run_timeout: float | None = math.inf,
        cancel_timeout: float | None = 5.0,
        **options: Unpack[ProcessOptions],
    ) -> Task:
        """Runs a `Process` with those options. Cancelling terminates it, with `cancel_timeout` to comply."""
        known_options("add_process", options, ProcessOptions)
        time_limit("cancel_timeout", cancel_timeout)
        checked_callback(on_start or id, "on_start")

        def start(task: Task) -> None:
            def on_exit(process: Process, returncode: int | None) -> None:
                if not task.cancelled:  # Else it is complete when its whole group has gone.
                    task.complete()

            task.process = Process(self._loop, argv, on_exit, **options)
            task._follow_keep_alive()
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

    def __repr__(self) -> str:
        return f"<RunQueue, {self._about()}>"

    def _about(self) -> str:
        return f"{self.running} running and {self.waiting} waiting"

    def _set_keep_alive(self, keep_alive: bool) -> None:
        super()._set_keep_alive(keep_alive)
        for task in self._running:
            task._follow_keep_alive()

    def _step_soon(self) -> None:
        self._next_step.start(0)
        self._presence.show()
        self._presence.follow(is_waiting=True)

    def _remove(self, task: Task) -> None:
        self._waiting.pop(task, None)
        self._running.pop(task, None)
        self._step_soon()

    def _step(self) -> None:
        self._presence.follow(is_waiting=False)  # Between steps, it is the tasks that a run waits for.
        if not self._waiting and not self._running:
            self._presence.stop()
            if self.on_empty is not None:
                self.on_empty(self)
        # Tasks that complete at once schedule another step, so the loop gets its turns.
        for _ in range(self._limit - len(self._running)):
            if not self._waiting:
                break
            if must_wait(self._loop):
                if not self._loop.closed:
                    self._step_soon()
                break
            task, _ = self._waiting.popitem(last=False)
            self._running[task] = None
            task._run()
