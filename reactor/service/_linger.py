"""Ends a socket's output without losing any of it."""

import fcntl
import os
import socket
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reactor import Io, Loop, Timer

_POLL = 0.05  # No event says that the peer has acknowledged everything.


@contextmanager
def _borrowed(fd: int) -> Iterator[socket.socket]:
    sock = socket.socket(fileno=fd)
    try:
        yield sock
    finally:
        sock.detach()


def end_output(fd: int) -> None:
    with _borrowed(fd) as sock:
        sock.shutdown(socket.SHUT_WR)


def is_in_flight(fd: int) -> bool:
    """Whether a TCP socket holds output that its peer has not acknowledged."""
    with _borrowed(fd) as sock:
        return sock.proto == socket.IPPROTO_TCP and any(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4)))


class Linger:
    """Discards input until the output has arrived, and then calls `on_done(error)`.

    Input that meets a closed socket resets the connection, and the kernel drops what it had yet to send.
    """

    def __init__(self, loop: Loop, fd: int, on_done: Callable[[OSError | None], object]) -> None:
        self._on_done = on_done
        self._io = Io(loop, fd, self._discard).start()
        self._poll = Timer(loop, lambda _: is_in_flight(fd) or on_done(None)).start(_POLL, repeat=_POLL)

    def _discard(self, io: Io, events: int) -> None:
        try:
            if not os.read(io.fd, 65536):
                self._on_done(None)
        except BlockingIOError:
            pass
        except OSError as error:
            self._on_done(error)

    def keep_alive(self, wanted: bool) -> None:
        self._io.keep_alive = self._poll.keep_alive = wanted

    def stop(self) -> None:
        self._io.stop()
        self._poll.stop()
