"""The output that waits for room in the kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reactor._core.api import Pointer
    from reactor._wire import system
    from reactor._wire.wire import frozen

_PIPE_BUF = 4096  # A write of up to this much is never mixed with another process's.
_SMALL = 2048  # Smaller pieces are copied together, so that each does not cost an object and an iovec.


class WriteQueue:
    """Large immutable pieces are kept as they are. `size` counts the bytes."""

    size: int
    _first: int  # The pieces before this one have gone.
    _skip: int  # So has this much of it.
    _most_joined: int

    def __init__(self, kind: int) -> None:
        self._pieces: list[Any] = []
        if kind in (system.STREAM_SOCKET, system.REGULAR):
            self._most_joined = 32 * _SMALL
        elif kind in (system.PIPE, system.TERMINAL):
            self._most_joined = _PIPE_BUF

    def add(self, data: Any, sent: int) -> None:
        """Adds all but the first `sent` bytes."""
        if sent > 0:
            data = memoryview(data)[sent:]
        size, last = len(data), self._pieces[-1] if self._pieces else None
        if size >= _SMALL or not self._most_joined:
            self._pieces.append(frozen(data))
        elif type(last) is bytearray and len(last) + size <= self._most_joined:
            last += data
        else:
            self._pieces.append(bytearray(data))
        self.size += size

    def add_parcel(self, parcel: Any, sent: int) -> None:
        """A parcel has a length, and sends itself: `parcel(skip)` returns a count, as `writer` does."""
        self._pieces.append(parcel)
        self.size += len(parcel)
        if sent > 0:  # Then the queue was empty.
            self._forget_sent(sent)

    def starts_with_parcel(self) -> bool:
        return self.size > 0 and callable(self._pieces[self._first])

    def write_to(self, file: Pointer[system.file], writer: Callable[[Any], int] | None) -> int:
        """Makes one system call. Returns how much it took, or -1 if it would block."""
        piece = self._pieces[self._first]
        if callable(piece):
            sent: int = piece(self._skip)
        elif writer is not None:
            sent = writer(memoryview(frozen(piece))[self._skip :])
        else:
            sent = system.transmit_many(file, self._pieces, self._first, self._skip)
        if sent > 0:
            self._forget_sent(sent)
        return sent

    def _forget_sent(self, sent: int) -> None:
        self.size -= sent
        self._skip += sent
        while self._first < len(self._pieces) and self._skip >= (size := len(self._pieces[self._first])):
            self._pieces[self._first] = None
            self._first += 1
            self._skip -= size
        if 2 * self._first >= len(self._pieces):
            del self._pieces[: self._first]
            self._first = 0
