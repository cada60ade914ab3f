"""The part of a loop that its sources and watchers see."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from reactor._core.io.waker import Waker
from reactor._core.ready import ReadyQueue
from reactor._core.run import Run

if TYPE_CHECKING:
    from reactor._core import native as c


class LoopState:
    """The base of Loop: its ready queue, its sources, and the rules on who may use it."""

    _ready: ReadyQueue
    _innermost: Run | None  # The innermost one in progress.
    _waker: Waker
    # Each source's module has the function that gives it its type, such as `poller_of`.
    _poller: Any
    _clocks: Any
    _signals: Any
    _reaper: Any
    _preparers: dict[int, Any]
    _prepared_at: int  # The count of callbacks when all of those had last been called, or NEVER.
    _afterwards: Any  # A watcher to tell as soon as the current callback ends, or None.
    _keeping_alive: int  # How many active watchers `run` waits for.
    _is_open: bool
    _hosted: bool  # Whether anyone has asked for `fileno`.
    _forks: c.Pointer[int]
    _forks_at_open: int

    def _inherited(self) -> bool:
        return self._forks[0] != self._forks_at_open

    def _runs_elsewhere(self) -> bool:
        return self._innermost is not None and self._innermost._thread != c.thread_id()

    def _check_process(self) -> None:
        if not self._is_open:
            raise RuntimeError("the loop is closed")
        if self._inherited():
            raise RuntimeError(
                "the loop belongs to the parent process: after a fork, call reinit() or close() first"
            )

    def _check_use(self) -> None:
        if not self._is_open or self._inherited():
            self._check_process()
        if self._runs_elsewhere():
            raise RuntimeError("the loop is running on another thread: use call_soon_threadsafe()")

    def _changed(self) -> None:
        """A run tells the host as it ends. A change outside one must do so itself."""
        if self._hosted and self._innermost is None:
            self._update_host()

    def _nudge(self) -> None:
        """After a change that any thread may make."""
        if self._innermost is None:
            self._changed()
        elif self._innermost._thread != c.thread_id():
            self._waker.wake()

    def _update_host(self) -> None:
        raise NotImplementedError


def checked_loop(loop: Any) -> LoopState:
    """Returns `loop`, or raises a TypeError if it is not a Loop."""
    if not isinstance(loop, LoopState):
        raise TypeError(f"expected a reactor.Loop, not {type(loop).__name__}")
    return loop
