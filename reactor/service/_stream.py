"""Buffered reading and writing of a socket, a pipe or a terminal."""

from __future__ import annotations

import errno
import fcntl
import operator
import os
import stat
import sys
import termios
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from reactor import READ, WRITE, Io, Loop, Timer
from reactor._core.api import checked_callback
from reactor.service._arguments import duration, positive
from reactor.service._framing import Framer
from reactor.service._linger import Linger, end_output, is_in_flight

if TYPE_CHECKING:
    from reactor._transfer import receive, transmit

Reader = Callable[[Any, bytes], object]


class Stream:
    """Takes over `file`, a descriptor or an object with `fileno()`, and closes it in the end.

    It reads nothing until a `read_*` method is called. Each stays in force until another replaces it.
    """

    on_eof: Callable[[Any], object] | None  # If None, the stream closes once its output is flushed.
    on_drain: Callable[[Any], object] | None
    on_close: Callable[[Any, Exception | None], object] | None
    _reader: Reader | None
    _release: Callable[[], object] | None  # A listener's, to count its connections.
    _error: Exception | None  # To report at the end. Once it is set, nothing more is written.
    _linger: Linger | None
    _idle: Timer | None
    _idle_timeout: float
    _events: int
    _open: bool
    _paused: bool
    _delivering: bool
    _delivery_due: bool
    _flush_line: bool
    _eof: bool
    _eof_told: bool
    _congested: bool
    _output_ending: bool
    _closing: bool
    _ended_by_user: bool

    def __init__(self, loop: Loop, file: Any) -> None:
        if self._open:
            raise RuntimeError("a stream can be initialised only once")
        self._io = Io(loop, file, self._on_ready)
        self._fd = self._io.fd
        mode = os.fstat(self._fd).st_mode
        self._is_socket = stat.S_ISSOCK(mode)
        if not self._is_socket:
            self._io.start().stop()  # Refuses now what epoll would refuse later.
        if hasattr(file, "do_handshake"):
            raise ValueError("a Stream would bypass the socket's TLS: use reactor.aio")
        self._is_tty = stat.S_ISCHR(mode)
        self._was_blocking = os.get_blocking(self._fd)
        os.set_blocking(self._fd, False)
        self._loop = loop
        self._file = file
        self._input = Framer()
        self._output = bytearray()
        self._limit = 1 << 20
        self._low_water, self._high_water, self._write_limit = 1 << 14, 1 << 16, 1 << 24
        self._open = True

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
        self._paused = True
        self._watch()

    def resume_reading(self) -> None:
        self._paused = False
        self._deliver_soon()
        self._watch()

    def drain(self) -> bool:
        """Delivers at once what has arrived, an unfinished line included. Returns whether that was all.

        It is not if the stream is paused or has no reader. What a writer adds meanwhile is left for the loop.
        """
        if self._delivering:
            raise RuntimeError("a stream cannot be drained from its own read callback")
        self._deliver()
        if self._wants_input():
            left = int.from_bytes(fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)), sys.byteorder)
            # One read more than that, to see the end of input.
            while left >= 0 and self._wants_input() and (count := self._receive()):
                left -= count
        self._flush_line = True
        try:
            self._deliver()
        finally:
            self._flush_line = False
        return not self._open or (self._reader is not None and not self._paused)

    def _wants_input(self) -> bool:
        return self._open and self._reader is not None and not (self._paused or self._eof or self._closing)

    def _receive(self) -> int:
        buffered = len(self._input.buffer)
        room = max(self._limit, self._input.size) - buffered
        try:
            data = receive(self._fd, self._is_socket, room) if room > 0 else None
        except OSError as error:
            if not self._is_tty or error.errno != errno.EIO:  # A terminal's way to end.
                self._finish(error)
                return 0
            data = b""
        if data is None:
            self._deliver()
            return 0
        self._touch()
        if not data:
            self._eof = True
            self._watch()
        elif not buffered and self._input.separator is None and not self._input.size:
            self._reader(self, data)  # type: ignore[misc]
            return len(data)
        self._input.buffer += data
        self._deliver()
        return len(data)

    def _deliver_soon(self) -> None:
        waiting = len(self._input.buffer) > 0 or (self._eof and not self._eof_told)
        if waiting and self._open and not self._delivering and not self._delivery_due:
            self._loop.call_soon(self._on_delivery_due)
            self._delivery_due = True

    def _on_delivery_due(self) -> None:
        self._delivery_due = False
        self._deliver()

    def _deliver(self) -> None:
        if self._delivering:
            return
        self._delivering = True
        try:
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
        elif self.on_eof is not None:
            self.on_eof(self)
            if not self._output_ending:
                return
        self._closing = True
        self._after_flush()

    # Writing

    def write(self, data: bytes | bytearray | memoryview) -> bool:
        """Sends or buffers all of `data`. False means: stop until `on_drain` or `on_close`."""
        if self._ended_by_user:
            raise ValueError("cannot write: the stream's output has been closed")
        if not isinstance(data, bytes):
            if isinstance(data, str):
                raise TypeError("write() needs a bytes-like object, not str: encode it first")
            data = memoryview(data).cast("B")
        size = len(data)
        if not self._takes_output():
            return False
        if len(self._output) + size > self._write_limit:
            raise BufferError(
                f"cannot write {size} bytes: {len(self._output)} are waiting already, and write_limit is "
                f"{self._write_limit}. Wait for on_drain when write() returns False"
            )
        sent = 0 if self._output else self._transmit(data)
        if sent < size and self._takes_output():
            self._output += memoryview(data)[sent:]
            self._congested |= len(self._output) > self._high_water
            self._watch()
        return self._takes_output() and not self._congested

    def _takes_output(self) -> bool:
        return self._open and not self._closing and self._error is None

    def _transmit(self, data: bytes | bytearray | memoryview) -> int:
        try:
            sent = transmit(self._fd, self._is_socket, data)
        except OSError as error:
            self._error = error
            self._output.clear()
            self._loop.call_soon(self._on_broken)
            return 0
        if sent:
            self._touch()
        return sent

    def _on_broken(self) -> None:
        """What the peer sent before it went is still delivered."""
        try:
            if not self._delivering:
                self.drain()
        finally:
            self._finish(self._error)

    def _flush(self) -> None:
        sent = self._transmit(self._output)
        del self._output[:sent]
        self._after_flush()
        if self._takes_output() and self._congested and len(self._output) <= self._low_water:
            self._congested = False
            if self.on_drain is not None and not self._output_ending:
                self.on_drain(self)

    def _after_flush(self) -> None:
        self._watch()
        if not self._open or self._output or self._linger is not None:
            return
        if self._closing or (self._output_ending and (self._eof_told or not self._is_socket)):
            self._finish_or_linger()
        elif self._output_ending:
            self._end_output()

    def _finish_or_linger(self) -> None:
        if self._is_socket and not self._eof and self._error is None and is_in_flight(self._fd):
            self._linger = Linger(self._loop, self._fd, self._finish)
            self._linger.keep_alive(self._io.keep_alive)
            self._end_output()
        else:
            self._finish(self._error)

    def _end_output(self) -> None:
        try:
            end_output(self._fd)
        except OSError as error:
            self._error = self._error or error  # Reading will end too, and report it.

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
        self._finish(None)
        self._ended_by_user = True

    def _finish(self, error: Exception | None) -> None:
        if not self._open:
            return
        self._io.stop()
        if self._linger is not None:
            self._linger.stop()
        self._open, self._linger = False, None
        self.idle_timeout = None
        self._output = bytearray()
        self._reader = None
        self._io.callback = id  # Breaks the cycle, so that the stream is freed at once.
        try:
            if self._was_blocking and not self._is_socket:
                os.set_blocking(self._fd, True)  # Other processes may share a terminal or a pipe.
            os.close(self._fd) if isinstance(self._file, int) else self._file.close()
        except OSError as failure:
            error = error or failure
        if not self._loop.closed:
            self._loop.call_soon(self._on_closed, error)

    def _on_closed(self, error: Exception | None) -> None:
        if self._release is not None:
            self._release()
        if self.on_close is not None:
            self.on_close(self, error)

    def _count_with(self, release: Callable[[], object]) -> None:
        self._release = release

    # The loop's side

    def _watch(self) -> None:
        events = (READ if self._wants_input() else 0) | (WRITE if self._output else 0)
        if self._open and events != self._events:
            self._io.start(events) if events else self._io.stop()
            self._events = events

    def _on_ready(self, io: Io, events: int) -> None:
        if self._output and events & WRITE:
            self._flush()
            if not events & READ:
                return
        if self._wants_input():
            self._receive()

    def _touch(self) -> None:
        if self._idle is not None:
            self._idle.start(self._idle_timeout)

    def _on_idle(self, timer: Timer) -> None:
        self._finish(TimeoutError(f"nothing was read or written for {self._idle_timeout:g} s"))

    # Settings and state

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
            self._idle.keep_alive = self._io.keep_alive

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
        return self._io.keep_alive

    @keep_alive.setter
    def keep_alive(self, keep_alive: bool) -> None:
        self._io.keep_alive = keep_alive
        if self._idle is not None:
            self._idle.keep_alive = keep_alive
        if self._linger is not None:
            self._linger.keep_alive(keep_alive)

    @property
    def name(self) -> str | None:
        """What `Loop.describe` and warnings call this stream's watcher."""
        return self._io.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._io.name = name

    @property
    def file(self) -> Any:
        return self._file

    @property
    def unsent(self) -> int:
        """How many bytes of output are buffered."""
        return len(self._output)

    @property
    def at_eof(self) -> bool:
        """Whether the peer has ended its output."""
        return self._eof

    @property
    def closed(self) -> bool:
        return not self._open
