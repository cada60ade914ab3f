"""The native watcher of a signal."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from reactor._core.signals.info import SignalInfo, watchable
from reactor._core.signals.source import SignalWatcher

if TYPE_CHECKING:
    from reactor._core.loop import Loop
    from reactor._core.native import signals_of

_MOST_SIGNALS = 262144  # For one watcher that is kept waiting. Four times what one turn can collect.


class Signal(SignalWatcher):
    """Signal(loop, signo, callback)\n--\n
    Calls `callback(watcher, info)` for each delivery of a signal.
    """

    def __init__(self, loop: Loop, signo: int, callback: Callable[[Self, SignalInfo], object]) -> None:
        signo = watchable(signo)
        self._setup(loop, callback)
        self._signo = signo
        self._backlog: deque[SignalInfo] = deque()

    def start(self) -> Self:
        """Starts watching, and returns the watcher. It takes the signal back from `signal.signal`."""
        self._check()
        self._watch(self._signo)
        return self

    def _receive(self, info: SignalInfo) -> None:
        if len(self._backlog) < _MOST_SIGNALS:
            self._backlog.append(info)
        else:
            source = signals_of(self._loop)
            source.dropped += 1
        self._queue()

    def _forget(self) -> None:
        SignalWatcher._forget(self)
        self._backlog.clear()

    def _fire(self) -> None:
        info = self._backlog.popleft()
        if self._backlog:
            self._queue_first()
        self._dispatched()
        self._callback(self, info)

    @property
    def signo(self) -> int:
        """The signal's number."""
        return self._signo
