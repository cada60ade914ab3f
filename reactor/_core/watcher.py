"""What all watchers have in common, and the part of a loop that they see."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reactor._core.ready import Entry, ReadyQueue

if TYPE_CHECKING:
    from reactor._core import native as c

MOST_URGENT, LEAST_URGENT = -128, 127


class LoopState:
    """The base of Loop: its ready queue, and the rules on who may use it."""

    _ready: ReadyQueue
    _keeping_alive: int  # How many active watchers `run` waits for.
    _depth: int  # How many runs are in progress.
    _thread: int  # Whose they are.
    _open: bool
    _hosted: bool  # Whether anyone has asked for `fileno`.
    _forks: c.Pointer[int]
    _forks_at_open: int

    def _inherited(self) -> bool:
        return self._forks[0] != self._forks_at_open

    def _check_process(self) -> None:
        if not self._open:
            raise RuntimeError("the loop is closed")
        if self._inherited():
            raise RuntimeError(
                "the loop belongs to the parent process: after a fork, call reinit() or close() first"
            )

    def _check(self) -> None:
        if not self._open or self._inherited():
            self._check_process()
        if self._depth and self._thread != c.thread_id():
            raise RuntimeError("the loop is running on another thread: use call_soon_threadsafe()")

    def _changed(self) -> None:
        """A run tells the host as it ends. A change outside one must do so itself."""
        if self._hosted and not self._depth:
            self._update_host()

    def _update_host(self) -> None:
        raise NotImplementedError


def checked_callback(callback: Any) -> Any:
    if not callable(callback):
        raise TypeError(f"the callback must be callable, not {type(callback).__name__}")
    return callback


class Watcher(Entry):
    """Waits for one kind of event. It is inert until started, and the loop keeps it alive while active."""

    _loop: LoopState
    _callback: Any
    _name: str | None

    def _setup(self, loop: LoopState, callback: Any) -> None:
        if self._active:
            raise RuntimeError(f"{self._label()} is active: stop it before initialising it again")
        if loop is None:
            raise TypeError("a watcher needs a Loop, not None")
        loop._check_process()
        self._callback = checked_callback(callback)
        self._bind(loop)

    def _bind(self, loop: LoopState) -> None:
        if self._priority != 0:
            loop._ready.prepare(self._priority)
        self._loop = loop

    def _check(self) -> None:
        if self._loop is None:
            raise RuntimeError(f"this {type(self).__name__} has no loop: its __init__ was not called")
        self._loop._check()

    def _activate(self) -> None:
        if not self._active:
            self._active = True
            self._loop._keeping_alive += not self._background

    def _deactivate(self) -> None:
        if self._active:
            self._active = False
            self._loop._keeping_alive -= not self._background
            self._unqueue()
            self._detach()

    def _stop(self) -> None:
        if self._active:
            self._loop._check()
            self._deactivate()
            self._loop._changed()

    def _detach(self) -> None:
        """Leaves the event source."""

    def _subject(self) -> str:
        """What is being watched, in a few words."""
        return ""

    def _due(self) -> float | None:
        return None

    def _label(self) -> str:
        known_as = getattr(self._callback, "__qualname__", "") if self._name is None else repr(self._name)
        subject = self._subject()
        return " ".join(filter(None, [type(self).__name__, known_as, subject and f"({subject})"]))

    def __repr__(self) -> str:
        return f"<{self._label()}, {'active' if self._active else 'stopped'}>"

    def stop(self) -> None:
        """Stops watching. The callback will not run, even for an event that was already collected."""
        self._stop()

    @property
    def active(self) -> bool:
        return self._active != 0

    @property
    def callback(self) -> Callable[..., object]:
        callback: Callable[..., object] = self._callback
        return callback

    @callback.setter
    def callback(self, callback: Callable[..., object]) -> None:
        self._callback = checked_callback(callback)

    @property
    def name(self) -> str | None:
        """What warnings and `Loop.describe` call this watcher."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name

    @property
    def priority(self) -> int:
        """From -128 to 127. While a lower number has work, higher ones wait."""
        return self._priority

    @priority.setter
    def priority(self, priority: int) -> None:
        if not MOST_URGENT <= operator.index(priority) <= LEAST_URGENT:
            raise ValueError(f"a priority is from {MOST_URGENT} to {LEAST_URGENT}, not {priority}")
        if self._active:
            self._loop._check()
        if self._loop is not None:
            self._loop._ready.prepare(priority)
        if self._next is not None and priority != self._priority:
            self._unqueue()
            self._loop._ready.defer(self)
        self._priority = priority

    @property
    def keep_alive(self) -> bool:
        """Whether `Loop.run` waits for this watcher. If not, it is served but does not count."""
        return not self._background

    @keep_alive.setter
    def keep_alive(self, keep_alive: bool) -> None:
        background = not keep_alive
        if self._active:
            self._loop._check()
            self._loop._keeping_alive += self._background - background
        self._background = background


class Call(Watcher):
    """What `call_soon` returns. `stop()` cancels it."""

    _arguments: tuple[object, ...]

    def _fire(self) -> None:
        self._deactivate()
        self._callback(*self._arguments)
