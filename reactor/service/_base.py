"""What every service object shares.

A watcher starts and stops, the owner of a resource closes, and an operation is cancelled. Each is made of
several of the engine's watchers. One of those, its anchor, stands for it in reports and keeps the run going,
and the others are hidden.
"""

import math
from collections.abc import Callable
from typing import Any, Self

from reactor import Loop, Timer, Watcher
from reactor._core.api import check_thread, hide, is_forked, leave_loop, name_of

# For the pytest fixture, which adds its loop here in order to learn of every stream that is left open.
opened_streams: dict[Loop, list[Any]] = {}


class ServiceObject:
    """The base of every class of `reactor.service`."""

    __slots__ = ()

    def _anchor(self) -> Watcher:
        raise NotImplementedError

    @property
    def loop(self) -> Loop:
        """The loop that it belongs to."""
        return self._anchor().loop

    @property
    def name(self) -> str | None:
        """What warnings and `Loop.describe` call it."""
        return self._anchor().name

    @name.setter
    def name(self, name: str | None) -> None:
        self._anchor().name = name

    @property
    def keep_alive(self) -> bool:
        """Whether `Loop.run` waits for it. If not, it is served but does not count."""
        return self._keeps_alive()

    @keep_alive.setter
    def keep_alive(self, keep_alive: bool) -> None:
        self._set_keep_alive(bool(keep_alive))

    def _speak(self) -> tuple[str, str, str]:
        """What reports say of any watcher that is a part of it: its class, its subject and its callback."""
        return type(self).__name__, self._about(), name_of(self._programs_callback())

    def _about(self) -> str:
        """What it is concerned with, in a few words."""
        raise NotImplementedError

    def _programs_callback(self) -> object:
        return None

    def _keeps_alive(self) -> bool:
        return self._anchor().keep_alive

    def _set_keep_alive(self, keep_alive: bool) -> None:
        self._anchor().keep_alive = keep_alive


class Stoppable(ServiceObject):
    """A watcher. Its `with` block starts it, unless that takes arguments, and stops it."""

    __slots__ = ()

    def stop(self) -> None:
        """Stops watching."""
        raise NotImplementedError

    def _enter(self) -> object:
        """Starts it, if it can."""

    def __enter__(self) -> Self:
        self._enter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class Closable(ServiceObject):
    """The owner of a resource. Its `with` block closes it."""

    __slots__ = ()

    def close(self) -> None:
        """Gives the resource up."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Presence(Timer):
    """An anchor that never fires. While it is active, the loop holds its owner."""

    def __init__(self, loop: Loop, owner: ServiceObject) -> None:
        super().__init__(loop, id)
        self._owner = owner
        self.is_wanted = self.is_waiting = True  # The owner's `keep_alive`, and whether it is not paused.

    def show(self) -> None:
        if not self.active:
            self.start(math.inf)

    def follow(self, *, is_wanted: bool | None = None, is_waiting: bool | None = None) -> None:
        """Nothing but a call can end a pause, so a run does not wait for what is paused."""
        wanted = self.is_wanted if is_wanted is None else is_wanted
        waiting = self.is_waiting if is_waiting is None else is_waiting
        if self.keep_alive != (wanted and waiting) and not is_forked(self.loop):
            self.keep_alive = wanted and waiting
        self.is_wanted, self.is_waiting = wanted, waiting

    def _speaker(self) -> ServiceObject:
        return self._owner


class Anchored(ServiceObject):
    """A service object that has a Presence for its anchor."""

    def __init__(self, loop: Loop) -> None:
        self._presence = Presence(loop, self)
        self._loop = loop
        self._on_failure: Callable[[Exception], object] | None = None  # Set by its face for coroutines.

    def _anchor(self) -> Watcher:
        return self._presence

    def _keeps_alive(self) -> bool:
        return self._presence.is_wanted

    def _set_keep_alive(self, keep_alive: bool) -> None:
        self._presence.follow(is_wanted=keep_alive)

    def _check_thread(self) -> None:
        """Before any change, so that a call which raises has made none."""
        check_thread(self._loop)

    def _raise(self, error: Exception) -> None:
        """For a failure in a callback of its own, which goes to the loop unless a coroutine will take it."""
        if self._on_failure is None:
            raise error
        self._on_failure(error)

    def _leave(self) -> None:
        """Stops the presence, even in a forked child that has not taken the loop over."""
        leave_loop(self._presence)

    def _hide(self) -> None:
        """Makes it a part of another service object."""
        self.keep_alive = False
        hide(self._presence)

    def _timer(self, callback: Callable[[], object]) -> Timer:
        """A hidden timer, which errors name as this object."""
        return hide(_Part(self, callback))


class _Part(Timer):
    def __init__(self, owner: Anchored, callback: Callable[[], object]) -> None:
        super().__init__(owner._loop, _Part._call)
        self._owner, self._action = owner, callback

    def _call(self) -> None:
        try:
            self._action()
        except Exception as error:
            self._owner._raise(error)

    def _speaker(self) -> ServiceObject:
        return self._owner
