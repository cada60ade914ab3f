"""The native watcher of a descriptor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self

from reactor._core.io.poller import FdWatcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.loop import Loop
    from reactor._core.native import _EDGE, _HANGUP, _READ, _URGENT, _WRITE

READ, WRITE, EDGE, HANGUP, URGENT = _READ, _WRITE, _EDGE, _HANGUP, _URGENT


class HasFileno(Protocol):
    """Anything that has a descriptor."""

    def fileno(self) -> int: ...


def descriptor_of(file: int | HasFileno) -> int:
    """The number of `file`, which is one or has `fileno()`."""
    if isinstance(file, int):
        return file
    if not hasattr(file, "fileno"):
        raise TypeError(f"expected a descriptor or an object with fileno(), not {type(file).__name__}")
    return file.fileno()


def _interest_in(events: int) -> int:
    return (
        (c.EPOLLIN if events & _READ else 0)
        | (c.EPOLLOUT if events & _WRITE else 0)
        | (c.EPOLLET if events & _EDGE else 0)
        | (c.EPOLLRDHUP if events & _HANGUP else 0)
        | (c.EPOLLPRI if events & _URGENT else 0)
    )


class Io(FdWatcher):
    """Io(loop, file, callback)\n--\n
    Calls `callback(io, events)` when a descriptor is ready. Stop it before closing the descriptor.
    """

    _events: int

    def __init__(self, loop: Loop, file: int | HasFileno, callback: Callable[[Self, int], object]) -> None:
        fd = descriptor_of(file)
        self._setup(loop, callback)
        self._file = file
        self._fd = fd

    def start(self, events: int = 1) -> Self:
        """Watches for READ, WRITE, HANGUP or URGENT: while they hold or, with EDGE, as they happen.

        The default is READ.
        """
        if events & ~(_READ | _WRITE | _EDGE | _HANGUP | _URGENT) or not events & ~_EDGE:
            raise ValueError(
                f"events must be READ, WRITE, HANGUP or URGENT, with EDGE if wanted, not {events!r}"
            )
        fd = self._fd if self._active else descriptor_of(self._file)
        self._check()
        self._watch(fd, _interest_in(events))
        self._events = events
        if not self._fired & (self._interest | c.EPOLLHUP | c.EPOLLERR):
            self._unqueue()
            self._fired = 0
        return self

    def _fire(self) -> None:
        fired = self._take()
        if fired & (c.EPOLLHUP | c.EPOLLERR):
            # Whatever the callback was waiting to do will now end or fail, which tells it why.
            fired = c.EPOLLIN | c.EPOLLOUT | c.EPOLLRDHUP | c.EPOLLPRI
        events = (
            (_READ if fired & c.EPOLLIN else 0)
            | (_WRITE if fired & c.EPOLLOUT else 0)
            | (_HANGUP if fired & c.EPOLLRDHUP else 0)
            | (_URGENT if fired & c.EPOLLPRI else 0)
        )
        self._callback(self, events & self._events)

    @property
    def fd(self) -> int:
        """The descriptor's number."""
        return self._fd

    @property
    def file(self) -> Any:
        """The descriptor or object that was given."""
        return self._file

    @property
    def events(self) -> int:
        """What is being watched for: 0 when stopped."""
        return self._events if self._active else 0
