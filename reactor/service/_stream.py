"""Buffered reading and writing of a socket, a pipe, a terminal or a file."""

from __future__ import annotations

import errno
import fcntl
import operator
import os
import socket
import ssl
import stat
import sys
import termios
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from reactor import Loop, Timer
from reactor._core import api
from reactor._core.api import checked_callback
from reactor._wire.connection import Connection, borrowed
from reactor._wire.tls import Tls
from reactor._wire.wire import Receiver, Wire
from reactor.service._arguments import duration, positive
from reactor.service._framing import Framer
from reactor.service._linger import Linger, is_in_flight
from reactor.service._unix import Credentials, DescriptorReader, Parcel, credentials_of

if TYPE_CHECKING:
    from reactor._wire.connection import how_to_transfer, open_connection
    from reactor._wire.tls import secure

Reader = Callable[[Any, bytes], object]
_MOST_IN_A_TERMINAL = 1 << 17  # FIONREAD counts only the first 4 KiB of it.


def _socket_type(fd: int) -> int:
    with borrowed(fd) as sock:
        return sock.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE)


def _unread(fd: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)
    except OSError:  # A device that cannot say.
        return 0


def _optional(callback: Any, name: str) -> Any:
    return None if callback is None else checked_callback(callback, name)


class Stream(Receiver):
    """Stream(loop, file)\n--\n
    Takes over `file`, a descriptor or an object with `fileno()`, and closes it in the end.

    It reads nothing until a `read_*` method is called. Each stays in force until another replaces it.
    """

    _connection: Connection
    _wire: Wire  # The connection, or the TLS on it.
    _tls: Tls | None
    _on_eof: Any
    _on_drain: Any
    _on_close: Any
    _on_handshake: Any
    _reader: Reader | None
    _release: Callable[[Stream], object] | None  # A listener's, to count its connections.
    _error: Exception | None  # To report at the end. Once it is set, nothing more is written.
    _linger: Linger | None
    _unix: DescriptorReader | None
    _idle: Timer | None
    _idle_timeout: float
    _open: bool
    _paused: bool
    _delivering: bool
    _delivery_due: bool
    _flush_line: bool
    _eof: bool
    _eof_told: bool
    _congested: bool
    _output_ending: bool
    _output_ended: bool
    _closing: bool
    _ended_by_user: bool
    _broken: bool  # A write has failed. It closes once the input that has arrived is delivered.

    def __init__(self, loop: Loop, file: Any) -> None:
        if self._open:
            raise RuntimeError("a stream can be initialised only once")
        self._fd = api.descriptor_of(file)
        if self._fd < 0:
            raise ValueError(f"cannot stream fd {self._fd}: it is closed, or was never open")
        if hasattr(file, "do_handshake"):
            raise ValueError("a Stream would bypass the socket's TLS: give ssl= to connect or Listener")
        mode = os.fstat(self._fd).st_mode
        self._is_socket, self._is_tty = stat.S_ISSOCK(mode), stat.S_ISCHR(mode)
        if stat.S_ISDIR(mode):
            raise ValueError(f"cannot stream fd {self._fd}: it is a directory")
        if self._is_socket and _socket_type(self._fd) not in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            raise ValueError(f"cannot stream fd {self._fd}: it is a datagram socket, which needs Datagram")
        self._loop = loop
        api.check_process(loop)
        self._wire = self._connection = open_connection(loop, self, self._fd, how_to_transfer(mode))
        self._file = file
        self._input = Framer()
        self._limit = 1 << 20
        self._low_water, self._high_water, self._write_limit = 1 << 14, 1 << 16, 1 << 24
        self._open = True

    def _top(self) -> Wire:
        """The wire, held for a call on it."""
        return self._wire

    # TLS

    def _secure(
        self, context: ssl.SSLContext, hostname: str | None, timeout: float, on_handshake: Any
    ) -> None:
        """With no `hostname` it is the server's side. Calls `on_handshake(stream, error)`."""
        self._wire = self._tls = tls = secure(
            self._connection, self, context, hostname is None, hostname or None
        )
        self._on_handshake = on_handshake
        tls.begin(timeout, TimeoutError)

    def on_secured(self) -> None:
        on_handshake, self._on_handshake = self._on_handshake, None
        on_handshake(self, None)

    @property
    def ssl_object(self) -> ssl.SSLObject | None:
        """With TLS, the object that knows the peer's certificate, the cipher and the ALPN protocol."""
        return None if self._tls is None else self._tls.session

    # Unix sockets

    @property
    def peer_credentials(self) -> Credentials:
        """The pid, uid and gid that the peer of a Unix socket had when it connected."""
        return credentials_of(self._unix_fd("know its peer's credentials"))

    def send_fds(self, data: bytes, fds: Sequence[Any]) -> bool:
        """Like `write`, and passes copies of these descriptors with the first byte of `data`."""
        fd = self._unix_fd("pass descriptors")
        if not self._has_room(len(data)):
            return False
        self._connection.transmit_parcel(Parcel(fd, bytes(data), fds))
        return self._takes_output() and not self._congested

    def receive_fds(self, callback: Callable[[Any, list[int]], object]) -> Self:
        """Calls `callback(stream, fds)` before delivering the data that they came with. They are yours."""
        self._unix = DescriptorReader(self._unix_fd("receive descriptors"), checked_callback(callback))
        self._connection.reader = self._unix.read
        return self

    def _unix_fd(self, action: str) -> int:
        if not self._open:
            raise ValueError(f"the stream cannot {action}: it is closed")
        if self._is_socket and self._tls is None:
            with borrowed(self._fd) as sock:
                if sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_UNIX:
                    return self._fd
        raise ValueError(f"the stream cannot {action}: that needs a Unix socket without TLS")

    # Reading

    def read_chunks(self, callback: Reader) -> Self:
        """Calls `callback(stream, data)` with whatever arrives."""
        self._read_with(callback, None, 0)
        return self

    def read_lines(self, callback: Reader, separator: bytes = b"\n") -> Self:
        """Calls `callback(stream, line)`. A piece without the separator met `limit`, or the end of input."""
        if not separator:
            raise ValueError("the separator cannot be empty")
        self._read_with(callback, separator, 0)
        return self

    def read_exactly(self, size: int, callback: Reader) -> Self:
        """Calls `callback(stream, data)` for each `size` bytes. An end within them is an EOFError."""
        if positive("size", size) > self._limit:
            raise ValueError(f"cannot read {size} bytes at once: the stream's limit is {self._limit}")
        self._read_with(callback, None, size)
        return self

    def _read_with(self, reader: Reader, separator: bytes | None, size: int) -> None:
        checked_callback(reader)
        self._input.choose(separator, size)
        self._reader = reader
        self._deliver_soon()
        self._watch()

    def pause_reading(self) -> None:
        """Delivers nothing more until `resume_reading`, which holds the peer back."""
        self._paused = True
        self._watch()

    def resume_reading(self) -> None:
        """Undoes `pause_reading`."""
        self._paused = False
        self._deliver_soon()
        self._watch()
        if self._broken and self._open:
            self._loop.call_soon(self._on_broken)

    def drain(self) -> bool:
        """Delivers at once what has arrived, an unfinished line included. Returns whether that was all.

        It is not if the stream is paused or has no reader. What a writer adds meanwhile is left for the loop.
        """
        if self._delivering:
            raise RuntimeError("a stream cannot be drained from its own read callback")
        self._deliver()
        if self._tls is not None and self._wants_input():
            self._top().work()
        if self._wants_input():
            # One read more than there is, to see the end of input.
            left = _unread(self._fd) + (_MOST_IN_A_TERMINAL if self._is_tty else 0)
            while left >= 0 and self._wants_input() and (count := self._connection.read_once()):
                left -= count
        self._flush_line = True
        try:
            self._deliver()
        finally:
            self._flush_line = False
        return not self._open or (self._reader is not None and not self._paused)

    def _wants_input(self) -> bool:
        return self._open and self._reader is not None and not (self._paused or self._eof or self._closing)

    def room(self) -> int:
        return max(max(self._limit, self._input.size) - len(self._input.buffer), 1)

    def on_data(self, data: bytes) -> None:
        self._touch()
        if self._unix is not None and self._unix.fds:
            self._input.buffer += data
            try:
                self._unix.hand_over(self)
            finally:
                self._deliver_soon()
            self._deliver()
        elif self._input.buffer or self._input.separator is not None or self._input.size or self._delivering:
            self._input.buffer += data
            self._deliver()
        else:
            self._deliver(data)

    def on_input_end(self) -> None:
        self._eof = True
        if self._tls is not None and self._tls.was_cut:
            cause = "the connection ended without TLS's close_notify, so the input may have been cut short"
            self._error = self._error or EOFError(cause)
        self._watch()
        self._deliver()

    def on_read_error(self, error: Exception) -> None:
        if self._is_tty and isinstance(error, OSError) and error.errno == errno.EIO:
            return self.on_input_end()  # That is a terminal's way to end.
        self._finish(self._error or error)

    def _deliver_soon(self) -> None:
        waiting = len(self._input.buffer) > 0 or (self._eof and not self._eof_told)
        if waiting and self._open and not self._delivering and not self._delivery_due:
            self._loop.call_soon(self._on_delivery_due)
            self._delivery_due = True

    def _on_delivery_due(self) -> None:
        self._delivery_due = False
        self._deliver()

    def _deliver(self, chunk: bytes | None = None) -> None:
        """`chunk` goes first, without passing through the buffer."""
        if self._delivering:
            return
        self._delivering = True
        try:
            if chunk is not None:
                self._reader(self, chunk)  # type: ignore[misc]
            while self._open and self._reader is not None and not self._paused and not self._closing:
                piece = self._input.take(self._limit, self._eof or self._flush_line)
                if piece is None:
                    self._tell_eof()
                    break
                self._reader(self, piece)
        except BaseException:
            self._delivering = False
            if not self._loop.closed:
                self._deliver_soon()  # The kernel will not announce what is buffered here.
            raise
        self._delivering = False

    def _tell_eof(self) -> None:
        if not self._eof or self._eof_told:
            return
        self._eof_told = True
        if self._input.buffer:
            self._error = self._error or EOFError(
                f"the input ended after {len(self._input.buffer)} of {self._input.size} bytes"
            )
        elif self._on_eof is not None and (self._tls is None or not self._tls.was_cut):
            self._on_eof(self)
            if not self._output_ending:
                return
        self._closing = True
        self._after_flush()

    # Writing

    def write(self, data: bytes | bytearray | memoryview) -> bool:
        """Sends or buffers all of `data`. False means: stop until `on_drain` or `on_close`."""
        if type(data) is not bytes:
            if isinstance(data, str):
                raise TypeError("write() needs a bytes-like object, not str: encode it first")
            data = memoryview(data).cast("B")
        if not self._has_room(len(data)):
            return False
        if len(data):
            if self._idle is not None and not self._top().unsent():
                self._touch()
            self._top().send(data)
        return self._takes_output() and not self._congested

    def _has_room(self, size: int) -> bool:
        if self._ended_by_user:
            raise ValueError("cannot write: the stream's output has been closed")
        if not self._takes_output():
            return False
        if self._top().unsent() + self._wire.gathered_size + size > self._write_limit:
            self._top().release()
            if self._top().unsent() + size > self._write_limit:
                raise BufferError(
                    f"cannot write {size} bytes: {self._top().unsent()} are waiting already, and write_limit "
                    f"is {self._write_limit}. Wait for on_drain when write() returns False"
                )
        return True

    def _takes_output(self) -> bool:
        return self._open and not self._closing and self._error is None

    def on_backlog(self) -> None:
        self._congested |= self._top().unsent() > self._high_water

    def on_write_error(self, error: Exception) -> None:
        if not self._broken and not self._loop.closed:
            self._error, self._broken = self._error or error, True
            self._loop.call_soon(self._on_broken)

    def _on_broken(self) -> None:
        """What the peer sent before it went is still delivered, even if that has to wait for a resume."""
        try:
            if not self._delivering:
                self.drain()
        finally:
            held_back = self._paused and self._reader is not None and not self._closing and self._open
            if not held_back or not (self._input.buffer or self._tls is not None or _unread(self._fd)):
                self._finish(self._error)

    def on_sent(self) -> None:
        self._touch()
        self._after_flush()
        if self._takes_output() and self._congested and self._top().unsent() <= self._low_water:
            self._congested = False
            if self._on_drain is not None and not self._output_ending:
                self._on_drain(self)

    def _after_flush(self) -> None:
        self._watch()
        if not self._open or self._linger is not None:
            return
        self._top().release()
        if self._tls is not None and self._error is None and (self._closing or self._output_ending):
            self._top().end_output()
        if self._top().unsent():
            return
        if self._closing or (self._output_ending and (self._eof_told or not self._is_socket)):
            self._finish_or_linger()
        elif self._output_ending and self._tls is None:
            self._end_output()

    def _finish_or_linger(self) -> None:
        if self._is_socket and not self._eof and self._error is None and is_in_flight(self._fd):
            self._linger = Linger(self._loop, self._fd, self._finish)
            self._linger.keep_alive(self._connection.keep_alive)
            self._end_output()
        else:
            self._finish(self._error)

    def _end_output(self) -> None:
        if not self._output_ended:
            self._output_ended = True
            self._connection.end_output()

    def set_watermarks(self, low: int, high: int) -> None:
        """`write` returns False above `high` buffered bytes, and `on_drain` follows at `low`."""
        if not 0 <= operator.index(low) <= operator.index(high):
            raise ValueError(f"watermarks need 0 <= low <= high, not {low} and {high}")
        self._low_water, self._high_water = low, high

    # Ending

    def write_eof(self) -> None:
        """Ends the output once it is flushed. A socket can still be read; anything else closes."""
        if not self._output_ending:
            self._output_ending = self._ended_by_user = True
            self._after_flush()

    def close(self) -> None:
        """Stops reading, and closes once the output is flushed."""
        self._closing = self._ended_by_user = True
        if self._open and self._loop.closed:
            self._finish(None)
        self._after_flush()

    def abort(self) -> None:
        """Closes now, dropping what is buffered."""
        if self._open and not api.is_inherited(self._loop):
            self._top().release()
        self._finish(None)
        self._ended_by_user = True

    def _finish(self, error: Exception | None) -> None:
        if not self._open:
            return
        if not self._loop.closed:
            api.check(self._loop)
        self._top().drop()
        if self._linger is not None:
            self._linger.stop()
        self._open, self._linger = False, None
        self.idle_timeout = None
        self._reader = self._unix = None
        try:
            os.close(self._fd) if isinstance(self._file, int) else self._file.close()
        except OSError as failure:
            error = error or failure
        if not self._loop.closed:
            self._loop.call_soon(self._on_closed, error)

    def _on_closed(self, error: Exception | None) -> None:
        if self._release is not None:
            self._release(self)
        if self._on_handshake is not None:
            self._on_handshake(self, error or ConnectionAbortedError("closed during the TLS handshake"))
        elif self._on_close is not None:
            self._on_close(self, error)

    def _count_with(self, release: Callable[[Stream], object]) -> None:
        self._release = release

    # The loop's side

    def _watch(self) -> None:
        if self._open and self._wants_input() != self._wire.reading:
            self._top().set_reading(self._wants_input())

    def _touch(self) -> None:
        if self._idle is not None:
            self._idle.start(self._idle_timeout)

    def _on_idle(self, timer: Timer) -> None:
        self._finish(TimeoutError(f"nothing was read or written for {self._idle_timeout:g} s"))

    # Settings and state

    @property
    def on_eof(self) -> Callable[[Any], object] | None:
        """Gets `(stream)` when the peer ends its output. If None, the stream closes after its flush."""
        return self._on_eof  # type: ignore[no-any-return]

    @on_eof.setter
    def on_eof(self, callback: Callable[[Any], object] | None) -> None:
        self._on_eof = _optional(callback, "on_eof")

    @property
    def on_drain(self) -> Callable[[Any], object] | None:
        """Gets `(stream)` when the output has fallen to the low watermark."""
        return self._on_drain  # type: ignore[no-any-return]

    @on_drain.setter
    def on_drain(self, callback: Callable[[Any], object] | None) -> None:
        self._on_drain = _optional(callback, "on_drain")

    @property
    def on_close(self) -> Callable[[Any, Exception | None], object] | None:
        """Gets `(stream, error)` once, when the stream has closed."""
        return self._on_close  # type: ignore[no-any-return]

    @on_close.setter
    def on_close(self, callback: Callable[[Any, Exception | None], object] | None) -> None:
        self._on_close = _optional(callback, "on_close")

    @property
    def idle_timeout(self) -> float | None:
        """Seconds with nothing read or written, after which the stream closes with a TimeoutError."""
        return None if self._idle is None else self._idle_timeout

    @idle_timeout.setter
    def idle_timeout(self, seconds: float | None) -> None:
        if seconds is not None and not duration("idle_timeout", seconds):
            raise ValueError(f"idle_timeout must be above 0, or None, not {seconds}")
        if self._idle is not None:
            self._idle.stop()
            self._idle = None
        if seconds is not None and self._open:
            self._idle_timeout = seconds
            self._idle = Timer(self._loop, self._on_idle).start(seconds)
            self._idle.keep_alive = self._connection.keep_alive

    @property
    def limit(self) -> int:
        """The most input that is buffered, and so the longest line or record."""
        return self._limit

    @limit.setter
    def limit(self, limit: int) -> None:
        self._limit = positive("limit", limit)
        self._deliver_soon()

    @property
    def write_limit(self) -> int:
        """The most output that is buffered. A `write` that could exceed it raises BufferError."""
        return self._write_limit

    @write_limit.setter
    def write_limit(self, limit: int) -> None:
        self._write_limit = positive("write_limit", limit)

    @property
    def keep_alive(self) -> bool:
        """Whether `Loop.run` waits for this stream."""
        return self._connection.keep_alive

    @keep_alive.setter
    def keep_alive(self, keep_alive: bool) -> None:
        self._connection.keep_alive = keep_alive
        if self._idle is not None:
            self._idle.keep_alive = keep_alive
        if self._linger is not None:
            self._linger.keep_alive(keep_alive)

    @property
    def name(self) -> str | None:
        """What `Loop.describe` and warnings call this stream's watcher."""
        return self._connection.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._connection.name = name

    @property
    def file(self) -> Any:
        """The descriptor or object that was given."""
        return self._file

    @property
    def unsent(self) -> int:
        """How many bytes of output are buffered."""
        if self._open:
            self._top().release()
        return self._top().unsent()

    @property
    def at_eof(self) -> bool:
        """Whether the peer has ended its output."""
        return self._eof

    @property
    def closed(self) -> bool:
        """Whether its descriptor has been closed."""
        return not self._open
