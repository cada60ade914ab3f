"""Sends and receives datagrams."""

from __future__ import annotations

import errno
import logging
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from reactor import Loop
from reactor._core import api
from reactor._core.api import checked_callback
from reactor._wire.wire import Receiver
from reactor.service._address import Address, about, check_numeric
from reactor.service._arguments import positive
from reactor.service._binding import datagram_socket

if TYPE_CHECKING:
    from reactor._wire.datagrams import open_datagrams


class Datagram(Receiver):
    """Datagram(loop, address, on_datagram, *, on_error=None, send_limit=1048576, mode=None)\n--\n
    Binds at once, and calls `on_datagram(datagram, data, sender)` for each datagram that arrives.

    In place of an address it takes over a socket or a descriptor. An error that concerns one datagram goes
    to `on_error(datagram, error)`, or to the log.
    """

    _open: bool
    _connected: bool  # Known to have a peer.

    def __init__(
        self,
        loop: Loop,
        address: Address | socket.socket | int,
        on_datagram: Callable[[Any, bytes, Any], object],
        *,
        on_error: Callable[[Any, Exception], object] | None = None,
        send_limit: int = 1 << 20,
        mode: int | None = None,
    ) -> None:
        if self._open:
            raise RuntimeError("a Datagram can be initialised only once")
        self._on_datagram = checked_callback(on_datagram, "on_datagram")
        self._on_error = None if on_error is None else checked_callback(on_error, "on_error")
        self._loop, self._send_limit = loop, positive("send_limit", send_limit)
        api.check_process(loop)
        with ExitStack() as undo:
            self._socket = datagram_socket(address, mode, undo)
            self._address = self._socket.getsockname()
            self._datagrams = open_datagrams(loop, self, self._socket)
            self._datagrams.watcher.name = f"datagrams on {self._address!r}"
            self._datagrams.set_reading(True)
            self._cleanup = undo.pop_all()
        self._open = True

    def send(self, data: bytes | bytearray | memoryview, to: Any = None) -> bool:
        """Sends one datagram, to the connected peer if `to` is None.

        Returns False, and drops it, if `send_limit` bytes are waiting already.
        """
        if not self._open:
            raise ValueError("cannot send: the Datagram is closed")
        api.check_process(self._loop)
        if type(data) is not bytes:
            data = memoryview(data).tobytes()
        if to is None and not self._connected:
            self._check_connected()
        elif to is not None and to is not self._datagrams._sender:
            to = self._destination(to)
        if self._datagrams.unsent() and self._datagrams.unsent() + len(data) > self._send_limit:
            return self._datagrams.send_now(data, to)
        self._datagrams.send_to(data, to)
        return True

    def _check_connected(self) -> None:
        try:
            self._socket.getpeername()
        except OSError:
            raise ValueError("cannot send without `to`: the socket is not connected") from None
        self._connected = True

    def _destination(self, to: Any) -> Any:
        if self._datagrams._is_internet:
            check_numeric(to)
        return os.fspath(to) if isinstance(to, os.PathLike) else to

    def _got_datagram(self, data: bytes, sender: Any) -> None:
        self._on_datagram(self, data, sender)

    def _got_end(self) -> None:
        self._tell(ConnectionResetError(errno.ECONNRESET, "the peer has closed its socket"), "receive on")

    def _read_failed(self, error: Exception) -> None:
        self._tell(error, "receive on")

    def _write_failed(self, error: Exception) -> None:
        self._tell(error, "send from")

    def _tell(self, error: Exception, action: str) -> None:
        if isinstance(error, OSError):
            error = about(error, action, self._address or "")
        if self._on_error is None:
            logging.getLogger("reactor").warning("%s", error)
        else:
            self._loop.call_soon(self._on_error, self, error)

    def close(self) -> None:
        """Closes the socket and removes its file. Datagrams that are still waiting are dropped."""
        if self._open and not api.hand_to_loop(self._loop, self.close):
            self._open = False
            self._datagrams.drop()
            self._cleanup.close()

    @property
    def address(self) -> Any:
        """As `getsockname` gives it: with the real port, if 0 was asked for."""
        return self._address

    @property
    def unsent(self) -> int:
        """How many bytes are waiting to be sent, counting eight more for each datagram."""
        return self._datagrams.unsent()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return not self._open

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Datagram on {self._address!r}, {'open' if self._open else 'closed'}>"
