"""One run of a loop: its policy, and the handle by which its owner ends it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reactor._core.io.waker import Waker

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import _UNTIL_CALLED, _UNTIL_EMPTY, _UNTIL_IDLE, _UNTIL_SETTLED

UNTIL_EMPTY = _UNTIL_EMPTY
UNTIL_CALLED = _UNTIL_CALLED
UNTIL_SETTLED = _UNTIL_SETTLED
UNTIL_IDLE = _UNTIL_IDLE


class Run:
    """Give one to `serve`. It lasts until it is told to end, or until any of these in `until` holds:

    UNTIL_EMPTY    No active watcher counts.
    UNTIL_CALLED   A turn made a call.
    UNTIL_SETTLED  A turn made a call, and left nothing queued.
    UNTIL_IDLE     A turn made no call. Such a run never sleeps.

    `owner` is the face that made it, or the Loop for one of its own. `timeout` ends it after that many
    seconds, and at least one turn. Within a priority, a turn serves calls, timers, signals, children and
    descriptors; `descriptors_first` moves those ahead of timers.
    """

    outer: Run | None  # The run in whose callback this one is being served.
    priority: int  # Of the pass in progress.
    owes_result: bool  # Its owner sets this if an early end would be an error.
    _stopped: bool
    _finishing: bool
    _cut: bool
    _flag: c.Pointer[bool]  # Stops it too. The owner may point it at memory of its own, or of C code.
    _own_flag: c.Pointer[bool]
    _served_by: Waker | None  # The loop's, while it is being served.
    _thread: int
    _deadline: int

    def __cinit__(self) -> None:
        self._flag = self._own_flag
        self._limit = c.NEVER

    def __init__(
        self, owner: object, until: int = 0, timeout: float | None = None, descriptors_first: bool = False
    ) -> None:
        self.owner = owner
        self._flag = self._own_flag
        self._until = until
        self._limit = c.NEVER if timeout is None else max(c.nanoseconds(timeout), 0)
        self._descriptors_first = descriptors_first

    def stop(self) -> None:
        """Ends the run after the current callback. Any thread may call it."""
        self._stopped = True
        self._wake()

    def finish(self) -> None:
        """Ends the run after the current pass. Any thread may call it."""
        self._finishing = True
        self._wake()

    def reconsider(self) -> None:
        """Ends the pass after the current callback, so that more urgent work can come first."""
        self._cut = True

    def _begin(self, outer: Run | None, waker: Waker) -> None:
        if self._served_by is not None:
            raise RuntimeError("the run is being served already")
        self.outer, self._served_by, self._thread = outer, waker, c.thread_id()
        self._deadline = c.NEVER if self._limit == c.NEVER else c.later(c.now(c.CLOCK_MONOTONIC), self._limit)

    def _end(self) -> None:
        self.outer = self._served_by = None

    def _wake(self) -> None:
        waker = self._served_by
        if waker is not None and self._thread != c.thread_id():
            waker.wake()

    def _is_ending(self) -> bool:
        return self._stopped or self._finishing or self._flag[0]

    def _may_sleep(self) -> bool:
        return self._limit != 0 and not self._until & _UNTIL_IDLE

    def _timeout(self) -> int:
        """How long the next wait may take, in epoll's terms."""
        if not self._may_sleep() or self._is_ending():
            return 0
        if self._deadline == c.NEVER:
            return -1
        remaining = max(self._deadline - c.now(c.CLOCK_MONOTONIC), 0)
        return min((remaining - 1) // c.MILLISECOND + 1, 0x7FFFFFFF)

    def _is_satisfied(self, called: bool, settled: bool) -> bool:
        if not called and self._until & _UNTIL_IDLE:
            return True
        if called and (self._until & _UNTIL_CALLED or (settled and self._until & _UNTIL_SETTLED)):
            return True
        return self._deadline != c.NEVER and c.now(c.CLOCK_MONOTONIC) >= self._deadline
