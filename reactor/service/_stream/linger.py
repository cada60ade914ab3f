"""Ends a socket's output without losing any of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from reactor._core import api
from reactor._core.api import Io, Timer
from reactor._wire.connection import Connection

if TYPE_CHECKING:
    from reactor._wire import system

_POLL = 0.05  # No event says that the peer has acknowledged everything.


class Linger:
    """Discards input until the output has arrived, and then calls `on_done(error)`.

    Input that meets a closed socket resets the connection, and the kernel drops what it had yet to send.
    While some of the output is still ours, the peer may be waiting to finish its own before it reads. Then
    `on_done` is called only for an error, and another Linger follows the flush.
    """

    def __init__(self, connection: Connection, on_done: Callable[[OSError | None], object]) -> None:
        self._connection, self._on_done = connection, on_done
        loop = self._connection.engine
        self._io = api.hide(Io(loop, self._connection.fd, self._discard)).start()
        self._poll = api.hide(Timer(loop, self._look))
        if not self._connection.unsent():
            self._poll.start(_POLL, repeat=_POLL)
        self.keep_alive = api.keeps_alive(self._connection.watcher)

    def _look(self, timer: Timer) -> None:
        if not system.is_in_flight(self._connection.file):
            self._on_done(None)

    def _discard(self, io: Io, events: int) -> None:
        try:
            data = system.receive(self._connection.file, system.MOST_READ, False)
        except OSError as error:
            self._on_done(error)
        else:
            if not self._poll.active:
                if data == b"":
                    self._io.stop()
            elif data == b"" or not system.is_in_flight(self._connection.file):
                self._on_done(None)

    @property
    def keep_alive(self) -> bool:
        return bool(self._io.keep_alive)

    @keep_alive.setter
    def keep_alive(self, wanted: bool) -> None:
        self._io.keep_alive = wanted

    def stop(self) -> None:
        self._io.stop()
        self._poll.stop()
