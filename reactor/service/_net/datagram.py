"""Sends and receives datagrams."""

from __future__ import annotations

import errno
import logging
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from reactor import Loop, Watcher
from reactor._core import api
from reactor._core.api import checked_callback
from reactor._wire.wire import Receiver
from reactor.service._arguments import positive
from reactor.service._base import Closable
from reactor.service._net.address import Address, about, destination
from reactor.service._net.binding import datagram_sockets, note_asked

if TYPE_CHECKING:
    from reactor._wire.datagrams import Datagrams, open_datagrams


class DatagramBase(Receiver):
    """DatagramBase(loop, address, on_datagram, *, on_error=None, send_limit=1048576, mode=None)\n--\n
    The compiled part of `Datagram`, which can have only one base.
    """

    _ports: list[Datagrams]  # One, or one for each family.
    _on_failure: Any
    _on_room: Any
    _open: bool
    _connected: bool  # Known to have a peer.

    def __init__(
        self,
        loop: Loop,
        address: Address | socket.socket | int,
        on_datagram: Callable[[Self, bytes, Any], object],
        *,
        on_error: Callable[[Self, Exception], object] | None = None,
        send_limit: int = 1 << 20,
        mode: int | None = None,
    ) -> None:
        if self._open:
            raise RuntimeError("a Datagram can be initialised only once")
        self._on_datagram = checked_callback(on_datagram, "on_datagram")
        self._on_error = None if on_error is None else checked_callback(on_error, "on_error")
        self._engine, self._send_limit = loop, positive("send_limit", send_limit)
        api.check_process(loop)
        with ExitStack() as undo:
            socks, self._ports = datagram_sockets(address, mode, undo), []
            self._socket, self._address = socks[0], socks[0].getsockname()
            undo.callback(lambda: self._drop_ports())
            for sock in socks:
                self._open_port(sock)
            self._set_reading(True)
            self._cleanup = undo.pop_all()
        self._open = True

    def _open_port(self, sock: socket.socket) -> None:
        port = open_datagrams(self._engine, self, sock)
        port.notes_asked = port._is_internet and note_asked(sock, sock.getsockname()[0])
        if self._ports:
            api.hide(port.watcher).keep_alive = True
        else:
            port.watcher.name = f"datagrams on {self._address!r}"
        self._ports.append(port)

    def send(self, data: bytes | bytearray | memoryview, to: Any = None) -> bool:
        """Sends one datagram, to the connected peer if `to` is None.

        Returns False, and drops it, if `send_limit` bytes are waiting already.
        """
        if not self._open:
            raise ValueError("cannot send: the Datagram is closed")
        api.check_process(self._engine)
        if type(data) is not bytes:
            data = memoryview(data).tobytes()
        if to is None and not self._connected:
            self._check_connected()
        port = self._port_for(to)
        if to is not None and to is not port._sender:
            to = (
                destination(to) if port._is_internet else os.fspath(to) if isinstance(to, os.PathLike) else to
            )
        if port.unsent() and self._unsent() + len(data) > self._send_limit:
            return port.send_now(data, to)
        port.send_to(data, to)
        return True

    def _port_for(self, to: Any) -> Datagrams:
        port = self._ports[0]
        if len(self._ports) > 1 and isinstance(to, tuple) and to and isinstance(to[0], str):
            is_first = (":" in to[0]) == (len(self._address) > 2)
            port = self._ports[0 if is_first else 1]
        return port

    def _check_connected(self) -> None:
        try:
            self._socket.getpeername()
        except OSError:
            raise ValueError("cannot send without `to`: the socket is not connected") from None
        self._connected = True

    def pause(self) -> None:
        """Delivers nothing until `resume`.

        The kernel queues what arrives, and drops UDP that finds no room.
        """
        self._set_reading(False)

    def resume(self) -> None:
        """Undoes `pause`."""
        self._set_reading(True)

    def _set_reading(self, reading: bool) -> None:
        api.check_thread(self._engine)
        for port in self._ports:
            port.set_reading(reading)

    def _got_datagram(self, data: bytes, sender: Any) -> None:
        self._on_datagram(self, data, sender)

    def _got_end(self) -> None:
        self._tell(ConnectionResetError(errno.ECONNRESET, "the peer has closed its socket"), "receive on")

    def _read_failed(self, error: Exception) -> None:
        self._tell(error, "receive on")

    def _write_failed(self, error: Exception) -> None:
        self._tell(error, "send from")

    def _backlog_shrank(self) -> None:
        if self._on_room is not None:
            self._on_room()

    def _be_driven(self, on_failure: Callable[[Exception], object], on_room: Callable[[], object]) -> None:
        """For the face for coroutines, which is told at once, even in the middle of a `send`."""
        self._on_failure, self._on_room = on_failure, on_room

    def _tell(self, error: Exception, action: str) -> None:
        if isinstance(error, OSError):
            error = about(error, action, self._address or "")
        if self._on_failure is not None:
            self._on_failure(error)
        elif self._on_error is None:
            logging.getLogger("reactor").warning("%s", error)
        else:
            self._engine.call_soon(self._on_error, self, error)

    def close(self) -> None:
        """Closes the socket and removes its file. Datagrams that are still waiting are dropped."""
        if self._open and not api.hand_to_loop(self._engine, self.close):
            self._open = False
            self._cleanup.close()

    def _drop_ports(self) -> None:
        for port in self._ports:
            port.drop()

    def _watchers(self) -> list[Watcher]:
        found: list[Watcher] = []
        for port in self._ports:
            found.append(port.watcher)
        return found

    def _about(self) -> str:
        return repr(self._address)

    def _programs_callback(self) -> object:
        return self._on_datagram

    def _anchor(self) -> Watcher:
        return self._watchers()[0]

    def _set_keep_alive(self, keep_alive: bool) -> None:
        for watcher in self._watchers():
            watcher.keep_alive = keep_alive

    def _unsent(self) -> int:
        total = 0
        for port in self._ports:
            total += port.unsent()
        return total

    @property
    def address(self) -> Any:
        """As `getsockname` gives it: with the real port, if 0 was asked for."""
        return self._address

    @property
    def unsent(self) -> int:
        """How many bytes are waiting to be sent, counting eight more for each datagram."""
        return self._unsent()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return not self._open

    def __repr__(self) -> str:
        return f"<Datagram on {self._address!r}, {'open' if self._open else 'closed'}>"


class Datagram(DatagramBase, Closable):
    """Binds at once, and calls `on_datagram(datagram, data, sender)` for each datagram that arrives.

    In place of an address it takes over a socket or a descriptor. An error that concerns one datagram goes
    to `on_error(datagram, error)`, or to the log.
    """

    __slots__ = ()
