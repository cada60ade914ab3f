"""Datagrams on a socket of any family."""

from __future__ import annotations

import socket
from collections import deque
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._wire.connection import NOBODY, Port
from reactor._wire.wire import Receiver

if TYPE_CHECKING:
    from reactor._core.api import Loop
    from reactor._wire import system

_OVERHEAD = 8  # What each queued datagram counts beyond its length, so that empty ones fill a queue too.


class Datagrams(Port):
    """An error concerns one datagram, and the wire goes on. The socket must not block."""

    _socket: Any
    _is_internet: bool
    _sender: Any  # The latest one. A reply to it needs no parsing, and its next datagram no new tuple.
    _raw_sender: api.Pointer[system.address]
    _nowhere: api.Pointer[system.address]
    _sender_changed: api.Pointer[int]
    _output: deque[tuple[bytes, Any]] | None
    _output_size: int

    def work(self) -> None:
        events = self._take()
        if events & ~api.EPOLLOUT and self.reading:
            self._read_one()
        if events & ~api.EPOLLIN and self._output:
            self._flush()

    def _read_one(self) -> None:
        try:
            if self._is_internet:
                data = system.receive_from(self._fd, self._raw_sender, self._sender_changed)
                if data is None:
                    return
                if self._sender_changed[0]:
                    self._sender = system.decode(self._raw_sender)
            else:
                data, self._sender = self._socket.recvfrom(system.MOST_READ)
        except BlockingIOError:
            return
        except Exception as error:
            return self.receiver.on_read_error(error)
        self.receiver.on_datagram(data, self._sender)

    def unsent(self) -> int:
        return self._output_size

    def send_to(self, data: Any, to: Any) -> None:
        """With None for `to`, it goes to the connected peer. A bad address raises."""
        if self._dropped or (not self._output and self._send_one(data, to)):
            return
        if self._output is None:
            self._output = deque()
        self._output.append((bytes(data), to))
        self._output_size += len(data) + _OVERHEAD
        self._update()
        self.receiver.on_backlog()

    def _send_one(self, data: Any, to: Any) -> bool:
        """Returns False if it would block."""
        try:
            if self._is_internet and to is None:
                return system.transmit_to(self._fd, data, self._nowhere) >= 0
            if self._is_internet and (to is self._sender or to == self._sender):
                return system.transmit_to(self._fd, data, self._raw_sender) >= 0
            self._socket.send(data) if to is None else self._socket.sendto(data, to)
        except BlockingIOError:
            return False
        except OSError as error:
            self.receiver.on_write_error(error)
        return True

    def _flush(self) -> None:
        try:
            while self._output:
                data, to = self._output.popleft()
                self._output_size -= len(data) + _OVERHEAD
                if not self._send_one(data, to):
                    self._output.appendleft((data, to))
                    self._output_size += len(data) + _OVERHEAD
                    break
        except (TypeError, ValueError, OverflowError) as error:  # A queued datagram's address was bad.
            self.receiver.on_write_error(error)
        finally:
            self._update()
        self.receiver.on_sent()

    def drop(self) -> None:
        self._dropped, self.reading = True, False
        self._output, self._output_size = None, 0
        self.receiver = NOBODY
        self._update()


def open_datagrams(loop: Loop, receiver: Receiver, sock: socket.socket) -> Datagrams:
    datagrams: Datagrams = Datagrams.__new__(Datagrams)
    datagrams._attach(loop, receiver)
    datagrams._fd = sock.fileno()
    datagrams._socket = sock
    datagrams._is_internet = type(sock) is socket.socket and sock.family in (socket.AF_INET, socket.AF_INET6)
    return datagrams
