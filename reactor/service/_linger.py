"""Ends a socket's output without losing any of it."""

import fcntl
import socket
import termios
from collections.abc import Callable

from reactor import Io, Loop, Timer
from reactor._wire.connection import borrowed

_POLL = 0.05  # No event says that the peer has acknowledged everything.


def is_in_flight(fd: int) -> bool:
    """Whether a TCP socket holds output that its peer has not acknowledged."""
    with borrowed(fd) as sock:
        is_tcp = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_TCP
        return is_tcp and any(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4)))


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
            with borrowed(io.fd) as sock:
                ended = not sock.recv(65536, socket.MSG_DONTWAIT)
            if ended:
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
