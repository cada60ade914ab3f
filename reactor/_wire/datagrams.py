"""Datagrams on a socket of any family."""

from __future__ import annotations

import errno
import socket
from collections import deque
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._wire.port import Port
from reactor._wire.wire import Receiver

if TYPE_CHECKING:
    from reactor._core.api import Loop
    from reactor._wire import system

_OVERHEAD = 8  # What each queued datagram counts beyond its length, so that empty ones fill a queue too.
_READS_IN_A_TURN = 32


class _Asker(tuple[Any, ...]):
    """A sender's address that also knows which of ours it wrote to, however much later the reply comes."""

    packed: bytes

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)


class Datagrams(Port):
    """An error concerns one datagram, and the wire goes on. The socket must not block."""

    _socket: Any
    _is_internet: bool
    notes_asked: bool  # Set it for a socket on every address, which has IP_PKTINFO or IPV6_RECVPKTINFO on.
    _raw_asker: api.Pointer[system.address]
    _sender: Any  # The latest one. A reply to it needs no parsing, and its next datagram no new tuple.
    _raw_sender: api.Pointer[system.address]
    _nowhere: api.Pointer[system.address]
    _sender_changed: api.Pointer[int]
    _output: dict[str, deque[tuple[bytes, Any]]]  # By lane.
    _output_size: int

    def work(self) -> None:
        events = self._events()
        if events & ~api.EPOLLOUT:
            self._read_some()
        if events & ~api.EPOLLIN and self._output and not api.is_halted(self.engine):
            self._flush()

    def _read_some(self) -> None:
        """A new sender suggests that more are waiting. With one peer, asking again would be wasted."""
        for _ in range(_READS_IN_A_TURN):
            if not self.reading or not self._read_one():
                return
            if not self._sender_changed[0] or not api.may_go_on(self.engine):
                return

    def _read_one(self) -> bool:
        try:
            if self._is_internet:
                data = system.receive_from(self.fd, self._raw_sender, self._sender_changed, self.notes_asked)
                if data is None:
                    return False
                if self._sender_changed[0]:
                    self._sender = system.decode(self._raw_sender)
                    if self.notes_asked:
                        self._sender = _Asker(self._sender)
                        self._sender.packed = system.pack(self._raw_sender)
            else:
                data, self._sender = self._socket.recvfrom(system.MOST_READ + 1)
                if len(data) > system.MOST_READ:
                    raise OSError(errno.EMSGSIZE, f"a datagram of over {system.MOST_READ} bytes was dropped")
        except BlockingIOError:
            return False
        except Exception as error:
            self.tell()._read_failed(error)
            return False
        if not data and not self._is_internet and system.has_hung_up(self.fd):  # Only SOCK_SEQPACKET can.
            self.set_reading(False)
            self.tell()._got_end()
            return False
        self.tell()._got_datagram(data, self._sender)
        return True

    def unsent(self) -> int:
        return self._output_size

    def send_to(self, data: Any, to: Any) -> None:
        """With None for `to`, it goes to the connected peer. A bad address raises."""
        if self.is_dropped or self.send_now(data, to):
            return
        self._output.setdefault(self._lane(to), deque()).append((bytes(data), to))
        self._output_size += len(data) + _OVERHEAD
        self._update()
        self.tell()._backlog_grew()

    def send_now(self, data: Any, to: Any) -> bool:
        """Returns False if it would have to wait."""
        return not (self._output and self._lane(to) in self._output) and self._send_one(data, to)

    def _lane(self, to: Any) -> str:
        """A Unix peer that does not read fills a queue of its own, which must not hold the others up."""
        return "" if self._is_internet else repr(to)

    def _send_one(self, data: Any, to: Any) -> bool:
        """Returns False if it would block."""
        try:
            if self._is_internet and to is None:
                return system.transmit_to(self.fd, data, self._nowhere) >= 0
            if self._is_internet and to is not self._sender and type(to) is _Asker:
                system.unpack(to.packed, self._raw_asker)
                return system.transmit_to(self.fd, data, self._raw_asker) >= 0
            if self._is_internet and (to is self._sender or to == self._sender):
                return system.transmit_to(self.fd, data, self._raw_sender) >= 0
            if to is None:
                self._socket.send(data)
            else:
                self._socket.sendto(data, to)
        except BlockingIOError:
            return False
        except OSError as error:
            self.tell()._write_failed(error)
        return True

    def _flush(self) -> None:
        before = self._output_size
        try:
            for lane in list(self._output):
                self._flush_lane(lane)
        except (TypeError, ValueError, OverflowError) as error:  # A queued datagram's address was bad.
            self.tell()._write_failed(error)
        finally:
            # A Unix socket that is not connected counts as writable even while its peer is full.
            self._rest_if_stuck(self._output_size == before)
            self._update()
        self.tell()._backlog_shrank()

    def _flush_lane(self, lane: str) -> None:
        while queue := self._output.get(lane):
            data, to = queue.popleft()
            self._output_size -= len(data) + _OVERHEAD
            if not queue:
                del self._output[lane]
            if not self._send_one(data, to):
                self._output.setdefault(lane, queue).appendleft((data, to))
                self._output_size += len(data) + _OVERHEAD
                return

    def drop(self) -> None:
        self._output, self._output_size = {}, 0
        Port.drop(self)


def open_datagrams(loop: Loop, receiver: Receiver, sock: socket.socket) -> Datagrams:
    datagrams: Datagrams = Datagrams.__new__(Datagrams)
    datagrams._attach_port(loop, receiver, sock.fileno())
    datagrams._socket, datagrams._output = sock, {}
    datagrams._is_internet = type(sock) is socket.socket and sock.family in (socket.AF_INET, socket.AF_INET6)
    return datagrams
