"""A port for bytes: on a socket, a pipe, a terminal, a device or a file."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._wire.port import Port
from reactor._wire.queue import WriteQueue
from reactor._wire.wire import Receiver

if TYPE_CHECKING:
    from reactor._core.api import Loop
    from reactor._wire import system

_WRITES_IN_A_TURN = 64  # Where pieces are kept apart, each takes a call of its own.


class Connection(Port):
    """It reads once in a turn, so that neither other connections nor scheduled calls wait for a busy one."""

    # These replace the system calls, if set. Where one would block, they return None and -1.
    reader: Callable[[int], bytes | None] | None
    writer: Callable[[Any], int] | None
    file: api.Pointer[system.file]
    _output: Any  # A WriteQueue, but only while there is something in it.
    only_hears_end: bool  # It takes any event for the end of input, and reads nothing.
    _ending_output: bool
    _expect_much: bool

    def __dealloc__(self) -> None:
        system.close_file(self.file, False)  # The descriptor that it was given may be closed by now.

    def work(self) -> None:
        events = self._events()
        if events & ~api.EPOLLOUT and self.reading:
            if self.only_hears_end:
                self._end_input()
            else:
                self.read_once()
        if events & ~api.EPOLLIN and self._output is not None and not api.is_halted(self.engine):
            self._flush(events & api.EPOLLHUP != 0)

    # Reading

    def read_once(self) -> int:
        """Returns how many bytes the receiver was given."""
        receiver, data = self.receiver, None
        buffer = receiver._lend_buffer()
        try:
            room = self._size_to_read(receiver) if buffer is None else len(buffer)
            if room < 0 or not self.reading:
                return 0
            if self.reader is not None:
                data = self.reader(room)
                count = -1 if data is None else len(data)
                if buffer is not None and data:
                    buffer[:count] = data
            elif buffer is not None:
                count = system.receive_into(self.file, buffer)
            else:
                data = system.receive(self.file, room, self._expect_much)
                count = -1 if data is None else len(data)
        except Exception as error:
            receiver._read_failed(error)
            return 0
        self._expect_much = count >= system.MOST_READ
        if count == 0:
            # Else an empty message.
            if self.file[0].kind != system.PACKET_SOCKET or system.has_hung_up(self.fd):
                self._end_input()
        elif count > 0 and buffer is not None:
            buffer = None  # Its owner may want to resize it.
            receiver._got_filled(count)
        elif count > 0:
            receiver._got_data(data)  # type: ignore[arg-type]
        return max(count, 0)

    def _size_to_read(self, receiver: Receiver) -> int:
        """Of a message, the kernel drops what does not fit. Returns -1 if none is waiting."""
        room = min(receiver._room(), system.MOST_READ)
        if self.file[0].kind == system.PACKET_SOCKET and self.reading:
            return system.next_packet(self.fd) or 1
        return system.MOST_READ if self.file[0].kind == system.DEVICE else room

    def _end_input(self) -> None:
        self.set_reading(False)
        self.tell()._got_end()

    # Writing

    def unsent(self) -> int:
        return 0 if self._output is None else self._output.size

    def is_in_flight(self) -> bool:
        return not self.is_dropped and system.is_in_flight(self.file)

    def transmit(self, data: Any) -> None:
        if self.is_dropped:
            return
        sent = 0
        if self._output is None:
            try:
                sent = self._write(data)
            except Exception as error:
                if not (self.watcher.is_mid_write and isinstance(error, ConnectionError)):
                    return self._fail_output(error)
            if sent == len(data):
                return
        self._backlog().add(data, sent)
        self._update()

    def _write(self, data: Any) -> int:
        if self.writer is None:
            return system.transmit(self.file, data)
        return self.writer(data)

    def _backlog(self) -> WriteQueue:
        if self._output is None:
            self._output = WriteQueue(self.file[0].kind)
        output: WriteQueue = self._output
        return output

    def send_parcel(self, parcel: Any) -> None:
        """Like `send`, for something that sends itself: see `WriteQueue.add_parcel`."""
        self.flush_gathered()
        if self.is_dropped:
            return
        try:
            sent = parcel(0) if self._output is None else -1
        except OSError as error:
            return self._fail_output(error)
        if sent < len(parcel):
            self._backlog().add_parcel(parcel, sent)
            self._update()
            self.tell()._backlog_grew()

    def _flush(self, hung_up: bool) -> None:
        output = self._output
        before = output.size
        try:
            for _ in range(1 if self.may_gather else _WRITES_IN_A_TURN):
                if output.write_to(self.file, self.writer) <= 0 or not output.size:
                    break
            if output.size == before and hung_up:
                # A terminal whose other side has gone stays full, and never says EPIPE.
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
            if not output.size:
                self._output = None
                if self._ending_output:
                    system.shut_down(self.fd)
        except Exception as error:
            return self._fail_output(error)
        # Too many descriptors may be in flight, of which epoll knows nothing.
        if output.starts_with_parcel():
            self._rest_if_stuck(output.size == before)
        try:
            if output.size < before:
                self.tell()._backlog_shrank()
        finally:
            self._update()  # Last, since the receiver often writes more.

    def _fail_output(self, error: Exception) -> None:
        self._output = self._gathered = None
        self.gathered_size = 0
        self._update()
        self.tell()._write_failed(error)

    def end_output(self) -> None:
        """Raises an OSError if it can tell at once that the peer has gone. The input can still be read."""
        self.flush_gathered()
        self._ending_output = True
        if self._output is None and not self.is_dropped:
            system.shut_down(self.fd)

    def drop(self) -> None:
        self._output = self.reader = self.writer = None
        system.close_file(self.file, not api.is_inherited(self.engine))
        Port.drop(self)


def open_connection(loop: Loop, receiver: Receiver, fd: int, kind: int) -> Connection:
    """`kind` is what `system.kind_of` would say."""
    connection: Connection = Connection.__new__(Connection)
    connection._attach_port(loop, receiver, fd)
    connection.file[0].fd, connection.file[0].kind = fd, kind
    connection.may_gather = kind == system.STREAM_SOCKET
    return connection
