"""A stream of bytes on a socket, a pipe, a terminal or a file."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import NotPollableError
from reactor._wire.queue import WriteQueue
from reactor._wire.wire import Receiver, Wire

if TYPE_CHECKING:
    from reactor._core.api import Loop
    from reactor._wire import system

_READS_IN_A_TURN = 8  # Only while each one fills its buffer.


@contextmanager
def borrowed(fd: int) -> Iterator[socket.socket]:
    """A socket object that neither closes `fd` nor changes its flags, as a default timeout would."""
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, fd)
    try:
        yield sock
    finally:
        sock.detach()


class Port(Wire):
    """A wire that watches a descriptor, for reading and for as long as it has output."""

    _wanted: int
    _dropped: bool
    _resting: bool  # Its output waits for a timer, since epoll cannot say when there is room.
    _unpollable: bool  # epoll refuses what is always ready, such as a regular file.

    def _update(self) -> None:
        interest = api.EPOLLIN if self.reading else 0
        if self.unsent() and not self._resting:
            interest |= api.EPOLLOUT
        if interest == (self._wanted if api.is_active(self) else 0):
            return
        if api.is_closed(self._engine) or api.is_inherited(self._engine):
            return  # A forked child must leave its parent's epoll set alone.
        if not interest:
            return self._stop()
        api.check(self._engine)
        self._wanted = interest
        if not self._unpollable:
            try:
                self._watch(self.fd, interest)
                api.vouch_for(self)
                return
            except NotPollableError:
                self._unpollable = True
        self._queue_later()

    def _detach(self) -> None:
        if not self._unpollable:
            Wire._detach(self)

    def _fire(self) -> None:
        if self._unpollable:
            self._queue_later()
        self.tell().serve(self)

    def _events(self) -> int:
        return self._wanted if self._unpollable else self._take()

    def set_reading(self, reading: bool) -> None:
        self.reading = reading and not self._dropped
        self._update()

    def resume(self) -> None:
        self._update()


class Connection(Port):
    # These replace the system calls, if set. Where one would block, they return None and -1.
    reader: Callable[[int], bytes | None] | None
    writer: Callable[[Any], int] | None
    _output: Any  # A WriteQueue, but only while there is something in it.
    _how: api.Pointer[int]
    _ending_output: bool
    _expect_much: bool

    def work(self) -> None:
        events = self._events()
        if events & ~api.EPOLLOUT:
            for _ in range(_READS_IN_A_TURN):
                if not self.reading or not self.read_once() or not self._expect_much:
                    break
        if events & ~api.EPOLLIN and self._output is not None:
            self._flush(events & api.EPOLLHUP != 0)

    # Reading

    def read_once(self) -> int:
        """Returns how many bytes the receiver was given."""
        receiver, data = self.receiver, None
        buffer = receiver.lend_buffer()
        if not self.reading:
            return 0
        room = min(receiver.room(), system.MOST_READ) if buffer is None else len(buffer)
        try:
            if self.reader is not None:
                data = self.reader(room)
                count = -1 if data is None else len(data)
                if buffer is not None and data:
                    buffer[:count] = data
            elif buffer is not None:
                count = system.receive_into(self.fd, self._how, buffer)
            else:
                data = system.receive(self.fd, self._how, room, self._expect_much)
                count = -1 if data is None else len(data)
        except Exception as error:
            receiver.on_read_error(error)
            return 0
        self._expect_much = count >= system.MOST_READ
        if count == 0:
            self.set_reading(False)
            receiver.on_input_end()
        elif count > 0 and buffer is not None:
            buffer = None  # Its owner may want to resize it.
            receiver.on_filled(count)
        elif count > 0:
            receiver.on_data(data)  # type: ignore[arg-type]
        return max(count, 0)

    # Writing

    def unsent(self) -> int:
        return 0 if self._output is None else self._output.size

    def transmit(self, data: Any) -> None:
        if self._dropped:
            return
        sent = 0
        if self._output is None:
            try:
                sent = system.transmit(self.fd, self._how, data) if self.writer is None else self.writer(data)
            except Exception as error:
                return self._fail_output(error)
            if sent == len(data):
                return
            self._output = WriteQueue()
        output = self._output
        output.add(data, sent)
        self._update()
        self.tell().on_backlog()

    def transmit_parcel(self, parcel: Any) -> None:
        self.release()
        if self._output is None:
            self._output = WriteQueue()
        output = self._output
        output.add_parcel(parcel)
        self._update()
        self.tell().on_backlog()

    def _flush(self, hung_up: bool) -> None:
        output = self._output
        try:
            if output.write_to(self.fd, self._how, self.writer) <= 0:
                if hung_up:  # A terminal whose other side has gone stays full, and never says EPIPE.
                    raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
                return
        except Exception as error:
            return self._fail_output(error)
        if not output.size:
            self._output = None
            if self._ending_output:
                self._shut_down()
        try:
            self.tell().on_sent()
        finally:
            self._update()  # Last, since the receiver often writes more.

    def _fail_output(self, error: Exception) -> None:
        self._output = self._gathered = None
        self.gathered_size = 0
        self._update()
        self.tell().on_write_error(error)

    def end_output(self) -> None:
        self.release()
        self._ending_output = True
        if self._output is None and not self._dropped:
            self._shut_down()

    def _shut_down(self) -> None:
        try:
            with borrowed(self.fd) as sock:
                sock.shutdown(socket.SHUT_WR)
        except OSError as error:
            self._fail_output(error)

    def drop(self) -> None:
        self._dropped, self.reading = True, False
        self._output = self._gathered = self.reader = self.writer = None
        self.receiver = NOBODY
        self._update()


NOBODY = Receiver()


def how_to_transfer(mode: int) -> int:
    """For a file whose `st_mode` is this."""
    if system.S_ISSOCK(mode):
        return system.SOCKET
    return system.FILE if system.S_ISREG(mode) or system.S_ISBLK(mode) else system.NOWAIT


def open_connection(loop: Loop, receiver: Receiver, fd: int, how: int) -> Connection:
    connection: Connection = Connection.__new__(Connection)
    connection._attach(loop, receiver)
    connection.fd = fd
    connection._how[0] = how
    return connection
