"""What all watchers have in common, and the two that need no source."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, MethodType
from typing import TYPE_CHECKING, Any, Self

from reactor._core.naming import is_ours, name_of, public_name
from reactor._core.ready import Entry
from reactor._core.state import LoopState

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.loop import Loop
    from reactor._core.native import afterwards_of
    from reactor._core.state import checked_loop

MOST_URGENT, LEAST_URGENT = -128, 127


def checked_callback(callback: Any, name: str = "the callback") -> Any:
    """Returns `callback`, or raises a TypeError if calling it would not run it."""
    if not callable(callback):
        raise TypeError(f"{name} must be callable, not {type(callback).__name__}")
    if _is_async(callback):
        raise TypeError(
            f"{name} is an `async def`, whose body would never run: for coroutines, use reactor.aio"
        )
    return callback


def _is_async(callback: Any) -> bool:
    """What `inspect` would say, at a cost that making a timer can bear."""
    while not c.is_function(callback):
        if type(callback) is BuiltinFunctionType or isinstance(callback, type):
            return False
        if type(callback) is MethodType:
            callback = callback.__func__
        elif isinstance(callback, partial):
            callback = callback.func
        elif isinstance(getattr(getattr(callback, "__code__", None), "co_flags", None), int):
            break
        elif not c.is_function(callback := type(callback).__call__):
            return False
    flags = c.code_flags(callback) if c.is_function(callback) else callback.__code__.co_flags
    return bool(flags & 0x280)  # CO_COROUTINE or CO_ASYNC_GENERATOR


class Absent:
    """In a subclass of Watcher, hides a public member that would corrupt it."""

    def __get__(self, watcher: object, owner: type | None = None) -> Any:
        raise AttributeError(f"a {(owner or type(watcher)).__name__} does not have this member of Watcher")

    def __set__(self, watcher: object, value: object) -> None:
        self.__get__(watcher)


class Watcher(Entry):
    """Watcher()\n--\n
    Waits for one kind of event. It is inert until started, and the loop keeps it alive while active.
    """

    # A subclass overrides `_fire`, `_detach` and `_subject`, and calls the other private methods.
    _loop: LoopState
    _callback: Any
    _name: str | None

    def _setup(self, loop: Loop, callback: Any) -> None:
        if self._active:
            raise RuntimeError(f"{self._label()} is active: stop it before initialising it again")
        state = checked_loop(loop)
        state._check_process()
        self._callback = checked_callback(callback)
        self._bind(state)

    def _bind(self, loop: LoopState) -> None:
        if self._priority != 0:
            loop._ready.prepare(self._priority)
        self._loop = loop

    def _check(self) -> None:
        if self._loop is None:
            raise RuntimeError(f"this {type(self).__name__} has no loop: its __init__ was not called")
        self._loop._check_use()

    def _activate(self) -> None:
        if not self._active:
            self._active = True
            if not self._background:
                self._loop._keeping_alive += 1

    def _deactivate(self) -> None:
        if self._active:
            self._active = False
            if not self._background:
                self._loop._keeping_alive -= 1
            if self._next is not None:
                self._unqueue()
            self._detach()

    def _queue(self) -> None:
        """To be called in this turn, after what is queued already."""
        self._loop._ready.push(self)

    def _queue_first(self) -> None:
        self._loop._ready.push_front(self)

    def _queue_later(self) -> None:
        """To be called in the next turn. Any thread may do this."""
        loop = self._loop
        self._activate()
        loop._ready.defer(self)
        loop._nudge()

    def _call_after_callback(self) -> bool:
        """See accessors.pyi."""
        loop = self._loop
        if loop._innermost is None or loop._runs_elsewhere():
            return False
        earlier = afterwards_of(loop)
        loop._afterwards = self
        if earlier is not None:
            earlier._after_callback()
        return True

    def _after_callback(self) -> None:
        pass

    def _stop(self) -> None:
        if self._active:
            self._loop._check_use()
            self._deactivate()
            self._loop._changed()

    def _detach(self) -> None:
        """Leaves the event source."""

    def _subject(self) -> str:
        """What is being watched, in a few words."""
        return ""

    def _due(self) -> float | None:
        return None

    def _speaker(self) -> Any:
        """The object of the program's that this watcher is a part of, if any.

        Its `_speak` stands for `_identity`.
        """
        owner = getattr(self._callback, "__self__", None)
        if owner is None or not is_ours(self._callback):  # The program may have a `_speak` of its own.
            return None
        return owner if hasattr(owner, "_speak") and self._callback.__name__.startswith("_") else None

    def _identity(self) -> tuple[str, str, str]:
        """In the program's own terms: its class, what it watches, and the name of what it calls."""
        speaker = self._speaker()
        if speaker is not None:
            return speaker._speak()  # type: ignore[no-any-return]
        return self._kind(), self._subject(), name_of(self._callback)

    def _kind(self) -> str:
        speaker = self._speaker()
        return public_name(type(self if speaker is None else speaker))

    def _label(self) -> str:
        kind, subject, callback = self._identity()
        name = self._name or getattr(self._speaker(), "name", None)
        return " ".join(filter(None, [kind, repr(name) if name else callback, subject and f"({subject})"]))

    def __repr__(self) -> str:
        if self._speaker() is not None:  # That a part has stopped, or is due, says nothing of the whole.
            return f"<{self._label()}{', active' if self._active else ''}>"
        return f"<{self._label()}, {'active' if self._active else 'stopped'}{self._outlook()}>"

    def _outlook(self) -> str:
        return ""

    def stop(self) -> None:
        """Stops watching. The callback will not run, even for an event that was already collected."""
        self._stop()

    @property
    def loop(self) -> Loop:
        """The loop that it belongs to."""
        return self._loop  # type: ignore[return-value]

    @property
    def active(self) -> bool:
        """Whether it is started, and has not stopped since."""
        return self._active != 0

    @property
    def callback(self) -> Callable[..., object]:
        """What it calls. It can be replaced at any time."""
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
            self._loop._check_use()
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
            self._loop._check_use()
            self._loop._keeping_alive += self._background - background
        self._background = background


class Call(Watcher):
    """What `call_soon` returns. `stop()` cancels it."""

    _arguments: tuple[object, ...]

    def _fire(self) -> None:
        self._deactivate()
        self._callback(*self._arguments)


class Prepare(Watcher):
    """Prepare(loop, callback)\n--\n
    Calls `callback(watcher)` before each wait of the loop, in the order of starting.
    """

    _at_rest: Any  # See `api.call_at_rest`.

    def __init__(self, loop: Loop, callback: Callable[[Self], object]) -> None:
        self._setup(loop, callback)

    def start(self) -> Self:
        """Starts watching, and returns the watcher."""
        self._check()
        if not self._active:
            self._watch()
            self._loop._prepared_at = c.NEVER
            self._loop._changed()
        return self

    def _watch(self) -> None:
        self._loop._preparers[id(self)] = self
        self._activate()

    def _detach(self) -> None:
        del self._loop._preparers[id(self)]

    def _fire(self) -> None:
        self._callback(self)

    def _subject(self) -> str:
        return "each wait"
