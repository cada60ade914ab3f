"""Buffered reading and writing of a socket, a pipe, a terminal or a file.

A stream has a stage, and each direction has a state. All three only move down their table, except from
CONGESTED.

Stage      OPEN
           CLOSING      It delivers no more, and closes once the output is flushed.
           LINGERING    The kernel has all of the output, which the peer has yet to acknowledge.
           CLOSED

Input      FLOWING
           END_ARRIVED  The peer has ended it. What came before may still be buffered.
           END_TOLD

Output     TAKING
           CONGESTED    `write` has said to stop, and `on_drain` is owed.
           ENDING       `write_eof` waits for the flush.
           ENDED        The peer has been told.
           BROKEN       A write has failed. The stream closes once the input that has arrived is delivered.
"""

from __future__ import annotations

import errno
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from reactor._core import api
from reactor._core.api import HasFileno, checked_callback
from reactor._wire.connection import Connection
from reactor._wire.tls import Tls
from reactor._wire.wire import Receiver, Wire
from reactor.service._arguments import duration, positive
from reactor.service._base import Closable, Presence, opened_streams
from reactor.service._stream.framing import Framer
from reactor.service._stream.idleness import Idleness
from reactor.service._stream.linger import Linger
from reactor.service._stream.sockets import check_streamable, close_file, is_unix, path_of
from reactor.service._stream.unix import Credentials, DescriptorReader, Parcel, credentials_of

if TYPE_CHECKING:
    import ssl

    from reactor._core.api import Loop, Watcher
    from reactor._wire import system
    from reactor._wire.connection import open_connection
    from reactor._wire.tls import secure
    from reactor.service._stream.states import (
        _BROKEN,
        _CLOSED,
        _CLOSING,
        _CONGESTED,
        _END_ARRIVED,
        _END_TOLD,
        _ENDED,
        _ENDING,
        _FLOWING,
        _LINGERING,
        _OPEN,
        _TAKING,
    )

_MOST_IN_A_TERMINAL = 1 << 17  # FIONREAD counts only the first 4 KiB of it.


def _optional(callback: Any, name: str) -> Any:
    return None if callback is None else checked_callback(callback, name)


class StreamBase(Receiver):
    """StreamBase(loop, file)\n--\n
    The compiled part of `Stream`, which can have only one base.
    """

    _engine: Any  # A Loop, once it is initialised.
    _connection: Connection
    _wire: Wire  # The connection, or the TLS on it.
    _tls: Tls | None
    _stage: int
    _input: int
    _output: int
    _callbacks: dict[str, Any]  # `on_eof`, `on_drain` and `on_close`.
    _puller: Any  # The Reader of the face for coroutines, if that drives it.
    _on_handshake: Any
    _reader: Any
    _on_gone: Callable[[Any], object] | None  # For whatever made the stream.
    _error: Exception | None  # To report at the end. Once it is set, nothing more is written.
    _pause_row: Presence | None
    _linger: Linger | None
    _descriptors: DescriptorReader | None
    _idleness: Idleness | None
    _paused: bool
    _delivering: bool  # A read callback is running.
    _delivery_due: bool
    _dropped_output: bool  # A failure closed it while some was unsent.
    _owns_input: bool  # It has read, or is a connection that we made.
    _refuses_writes: bool  # The program has ended the output, so a write is its mistake.

    def __init__(self, loop: Loop, file: int | HasFileno) -> None:
        if self._engine is not None:
            raise RuntimeError("a stream can be initialised only once")
        fd = check_streamable(file)
        api.check_process(loop)
        self._wire = self._connection = open_connection(loop, self, fd, system.kind_of(fd))
        self._engine, self._file, self._framer, self._callbacks = loop, file, Framer(), {}
        self._read_limit, self._write_limit = 1 << 20, 1 << 24
        self._low_water, self._high_water = 1 << 14, 1 << 16
        self._connection.limit_gathering(self._high_water)
        self._stage = _OPEN
        if opened_streams and loop in opened_streams:
            opened_streams[loop].append(self)

    def _top(self) -> Wire:
        """The wire, held for a call on it."""
        return self._wire

    def _is_socket(self) -> bool:
        return self._connection.file[0].kind in (system.STREAM_SOCKET, system.PACKET_SOCKET)

    # TLS

    def _secure(
        self, context: ssl.SSLContext, hostname: str | None, timeout: float, on_handshake: Any
    ) -> None:
        """With no `hostname` it is the server's side. Calls `on_handshake(stream, error)`."""
        self._wire = self._tls = tls = secure(
            self._connection, self, context, hostname is None, hostname or None
        )
        self._on_handshake = on_handshake
        tls.limit_gathering(self._high_water)
        tls.begin(timeout, TimeoutError)

    def _secured(self) -> None:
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

    def send_fds(self, data: bytes, fds: Sequence[int | HasFileno]) -> bool:
        """Like `write`, and passes copies of these descriptors with the first byte of `data`."""
        fd = self._unix_fd("pass descriptors")
        if not self._has_room(len(data)):
            return False
        self._connection.send_parcel(Parcel(fd, bytes(data), fds))
        return self._takes_output() and self._output == _TAKING

    def receive_fds(self, callback: Callable[[Self, list[int]], object]) -> Self:
        """Calls `callback(stream, fds)` before delivering the data that they came with. They are yours."""
        reader = DescriptorReader(self._unix_fd("receive descriptors"), checked_callback(callback))
        self._descriptors, self._connection.reader = reader, reader.read
        return self

    def _unix_fd(self, action: str) -> int:
        if self._stage == _CLOSED:
            raise ValueError(f"the stream cannot {action}: it is closed")
        if self._is_socket() and self._tls is None and is_unix(self._connection.fd):
            return self._connection.fd
        raise ValueError(f"the stream cannot {action}: that needs a Unix socket without TLS")

    # Reading

    def read_chunks(self, callback: Callable[[Self, bytes], object]) -> Self:
        """Calls `callback(stream, data)` with whatever arrives: on a packet socket, with each message."""
        self._read_with(callback, None, 0)
        return self

    def read_lines(self, callback: Callable[[Self, bytes], object], separator: bytes = b"\n") -> Self:
        """Calls `callback(stream, line)`. A piece without the separator met `limit`, or the end of input."""
        if not separator:
            raise ValueError("the separator cannot be empty")
        self._read_with(callback, separator, 0)
        return self

    def read_exactly(self, size: int, callback: Callable[[Self, bytes], object]) -> Self:
        """Calls `callback(stream, data)` for each `size` bytes. An end within them is an EOFError."""
        self._read_with(callback, None, self._checked_size(size))
        return self

    def _checked_size(self, size: int) -> int:
        if positive("size", size) > self._read_limit:
            raise ValueError(f"cannot read {size} bytes at once: the stream's limit is {self._read_limit}")
        return size

    def _read_with(self, reader: Any, separator: bytes | None, size: int) -> None:
        checked_callback(reader)
        api.check_thread(self._engine)
        self._framer.choose(separator, size)
        self._reader = reader
        self._deliver_soon()
        self._follow_input()

    def pause_reading(self) -> None:
        """Delivers nothing more until `resume_reading`, which holds the peer back."""
        api.check_thread(self._engine)
        self._paused = True
        self._follow_input()
        self._show_pause(True)

    def resume_reading(self) -> None:
        """Undoes `pause_reading`."""
        api.check_thread(self._engine)
        self._paused = False
        self._show_pause(False)
        self._deliver_soon()
        self._follow_input()
        if self._output == _BROKEN and self._stage != _CLOSED:
            self._engine.call_soon(self._close_when_drained)

    def drain(self) -> bool:
        """Delivers at once what has arrived, an unfinished line included. Returns whether that was all.

        It is not if the stream is paused or has no reader, or if a callback stops the run. What a writer adds
        meanwhile is left for the loop.
        """
        if self._delivering:
            raise RuntimeError("a stream cannot be drained from its own read callback")
        api.check_thread(self._engine)
        return self._drain(not api.is_halted(self._engine))

    def _drain(self, heeds_stop: bool) -> bool:
        connection, tls = self._connection, self._tls
        left = system.unread(connection.fd) if self._stage == _OPEN else 0
        if connection.file[0].kind == system.TERMINAL:
            left += _MOST_IN_A_TERMINAL
        while self._takes_input() and not (heeds_stop and api.is_halted(self._engine)):
            self._deliver(None, False, heeds_stop)
            if not self._top().reading or (heeds_stop and api.is_halted(self._engine)):
                break
            if tls is None or not tls.deliver_once():
                # One read more than there is, to see the end of input.
                if left < 0 or not connection.reading or not (count := connection.read_once()):
                    break
                left -= count
        self._deliver(None, True, heeds_stop)
        is_stopped = heeds_stop and api.is_halted(self._engine)
        return self._stage == _CLOSED or (self._reader is not None and not self._paused and not is_stopped)

    def _takes_input(self) -> bool:
        return self._stage == _OPEN and self._reader is not None and not self._paused

    def _follow_input(self) -> None:
        """It reads only when no delivery is due, which bounds the buffer and keeps messages apart."""
        wire, wanted = self._wire, self._takes_input() and self._input == _FLOWING and not self._delivery_due
        if self._stage != _CLOSED and wanted != wire.reading:
            self._owns_input = True
            wire.set_reading(wanted)

    def _room(self) -> int:
        if self._delivering:  # A run inside the read callback.
            self._top().set_reading(False)
        elif self._puller is not None and not self._puller.is_waiting():
            self._paused = True
            self._follow_input()
        return max(max(self._read_limit, self._framer.size) - len(self._framer.buffer), 1)

    def _got_data(self, data: bytes) -> None:
        framer, idleness = self._framer, self._idleness
        if idleness is not None:
            idleness.touch()
        if self._puller is not None:
            framer.buffer += data
            self._puller.wake()
        elif self._descriptors is not None and self._descriptors.fds:
            framer.buffer += data
            try:
                self._descriptors.hand_over(self)
            finally:
                self._deliver_soon()
            self._deliver()
        elif framer.is_whole(data, self._read_limit):
            self._deliver(data)
        else:
            framer.buffer += data
            self._deliver()

    def _got_end(self) -> None:
        self._input = _END_ARRIVED
        if self._tls is not None and self._tls.was_cut:
            cause = "the connection ended without TLS's close_notify, so the input may have been cut short"
            self._error = self._error or EOFError(cause)
        self._deliver()

    def _read_failed(self, error: Exception) -> None:
        is_terminal = self._connection.file[0].kind == system.TERMINAL
        if is_terminal and isinstance(error, OSError) and error.errno == errno.EIO:
            return self._got_end()  # That is a terminal's way to end.
        # The peer's TLS alert says more than the failed write that it led to.
        self._finish(error if hasattr(error, "reason") else self._error or error)

    def _deliver_soon(self) -> None:
        """For what is buffered here, which the kernel will not announce."""
        is_waiting = len(self._framer.buffer) > 0 or self._input == _END_ARRIVED
        is_in_hand = self._delivering or self._delivery_due
        if is_waiting and self._stage == _OPEN and not is_in_hand and api.is_usable(self._engine):
            self._engine.call_soon(self._on_delivery_due)
            self._delivery_due = True

    def _on_delivery_due(self) -> None:
        self._delivery_due = False
        self._deliver()

    def _deliver(
        self, chunk: bytes | None = None, unfinished_too: bool = False, heeds_stop: bool = True
    ) -> None:
        """`chunk` goes first, without passing through the buffer."""
        if self._puller is not None:
            self._puller.wake()
            return self._follow_input()
        if self._delivering:
            return
        self._delivering = is_cut_short = True
        try:
            if chunk is not None:
                self._reader(self, chunk)
            while self._takes_input() and (self._framer.buffer or self._input == _END_ARRIVED):
                if heeds_stop and api.is_halted(self._engine):
                    return
                is_last = unfinished_too or self._input != _FLOWING
                keeps_messages = self._connection.file[0].kind == system.PACKET_SOCKET
                piece = self._framer.take(self._read_limit, is_last, keeps_messages)
                if piece is None:
                    self._tell_eof()
                    break
                self._reader(self, piece)
            is_cut_short = False
        finally:
            self._delivering = False
            if is_cut_short:
                self._deliver_soon()
            self._follow_input()

    def _tell_eof(self) -> None:
        if self._input != _END_ARRIVED:
            return
        self._input, on_eof, left = _END_TOLD, self._callback_for("on_eof"), len(self._framer.buffer)
        if left:
            self._error = self._error or EOFError(
                f"the input ended after {left} of {self._framer.size} bytes"
            )
        elif on_eof is not None and (self._tls is None or not self._tls.was_cut):
            on_eof(self)
            if not self._refuses_writes:
                return
        if self._stage == _OPEN:
            self._stage = _CLOSING
        self._go_on_ending()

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
            wire, idleness = self._wire, self._idleness
            if idleness is not None and not wire.unsent():
                idleness.touch()
            wire.send(data)
        return self._takes_output() and self._output == _TAKING

    def _has_room(self, size: int) -> bool:
        if self._refuses_writes:
            raise ValueError("cannot write: the stream's output has been closed")
        if not self._takes_output():
            return False
        wire = self._wire
        if wire.unsent() + wire.gathered_size + size > self._write_limit:
            wire.flush_gathered()
            if wire.unsent() + size > self._write_limit:
                raise BufferError(
                    f"cannot write {size} bytes: {wire.unsent()} are waiting already, and write_limit "
                    f"is {self._write_limit}. Wait for on_drain when write() returns False"
                )
        return True

    def _takes_output(self) -> bool:
        return self._stage == _OPEN and self._error is None

    def _backlog_grew(self) -> None:
        if self._output == _TAKING and self._top().unsent() > self._high_water:
            self._output = _CONGESTED

    def _backlog_shrank(self) -> None:
        idleness = self._idleness
        if idleness is not None:
            idleness.touch()
        self._go_on_ending()
        if self._takes_output() and self._output == _CONGESTED and self._top().unsent() <= self._low_water:
            self._output, on_drain = _TAKING, self._callback_for("on_drain")
            if on_drain is not None:
                on_drain(self)

    def _write_failed(self, error: Exception) -> None:
        if self._output != _BROKEN and api.is_usable(self._engine):
            self._error, self._output = self._error or error, _BROKEN
            self._engine.call_soon_threadsafe(self._close_when_drained)

    def _close_when_drained(self) -> None:
        """What the peer sent before it went is still delivered, even if that has to wait for a resume."""
        if self._puller is not None and self._stage == _OPEN:  # It stays open until its block ends.
            return self._callbacks["on_drain"](self)  # type: ignore[no-any-return]
        if self._delivering:  # A run inside the read callback.
            return self._finish(self._error)
        try:
            self._drain(True)
        except BaseException:
            if api.is_usable(self._engine):
                self._engine.call_soon(self._close_when_drained)
            raise
        if self._stage == _OPEN and api.is_halted(self._engine):
            if api.is_usable(self._engine):
                self._engine.call_soon(self._close_when_drained)
        elif self._stage != _OPEN or self._reader is None or not self._paused or not self._has_input():
            self._finish(self._error)

    def _has_input(self) -> bool:
        return bool(self._framer.buffer) or self._tls is not None or system.unread(self._connection.fd) > 0

    def set_watermarks(self, low: int, high: int) -> None:
        """`write` returns False above `high` buffered bytes, and `on_drain` follows at `low`."""
        if not 0 <= operator.index(low) <= operator.index(high):
            raise ValueError(f"watermarks need 0 <= low <= high, not {low} and {high}")
        self._high_water, self._low_water = high, low
        self._top().flush_gathered()
        self._top().limit_gathering(self._high_water)

    # Ending

    def write_eof(self) -> None:
        """Ends the output once it is flushed. A socket can still be read; anything else closes."""
        api.check_thread(self._engine)
        self._refuses_writes = True
        if self._output < _ENDING:
            self._output = _ENDING
            self._go_on_ending()

    def close(self) -> None:
        """Stops reading, and closes once the output is flushed."""
        self._refuses_writes = True
        if self._stage == _CLOSED or api.hand_to_loop(self._engine, self.close):
            return
        if api.is_closed(self._engine):
            return self._finish(None)
        self._stage = max(self._stage, _CLOSING)
        self._go_on_ending()

    def abort(self) -> None:
        """Closes now, dropping what is buffered."""
        self._refuses_writes = True
        if self._stage != _CLOSED and not api.hand_to_loop(self._engine, self.abort):
            self._top().flush_gathered()
            self._finish(None)

    def _go_on_ending(self) -> None:
        """Takes each step that is due towards the end of the output, and of the stream."""
        if self._stage in (_CLOSED, _LINGERING) or (self._stage == _OPEN and self._output != _ENDING):
            return
        wire = self._wire
        self._follow_input()
        wire.flush_gathered()
        if self._tls is not None and self._error is None:
            wire.end_output()  # Its close_notify is more output to flush.
        if wire.unsent():
            if self._stage == _CLOSING and self._linger is None and self._may_discard_input():
                self._begin_lingering()
            return
        if self._stage == _OPEN and self._input != _END_TOLD and self._is_socket():
            self._end_output()
        elif self._input == _FLOWING and self._error is None and wire.is_in_flight():
            self._begin_lingering()
            self._stage = _LINGERING
            self._follow_input()
            self._end_output()
        else:
            self._finish(self._error)

    def _may_discard_input(self) -> bool:
        """A Unix socket that the program gave us only to write may have its reader on another descriptor."""
        connection = self._connection
        if connection.file[0].kind != system.STREAM_SOCKET or self._input != _FLOWING or connection.reading:
            return False
        return self._owns_input or not is_unix(connection.fd)

    def _begin_lingering(self) -> None:
        earlier, self._linger = self._linger, None
        if earlier is not None:
            earlier.stop()
        self._linger = Linger(self._connection, self._finish)

    def _end_output(self) -> None:
        if self._output < _ENDED and (self._tls is None or self._stage == _LINGERING):
            self._output = _ENDED
            try:
                self._connection.end_output()
            except OSError as error:
                self._write_failed(error)

    def _finish(self, error: Exception | None) -> None:
        if self._stage == _CLOSED:
            return
        if not api.is_closed(self._engine):
            api.check(self._engine)
        self._stage = _CLOSED
        self._dropped_output = error is not None and self._top().unsent() + self._top().gathered_size > 0
        self._top().drop()
        self._show_pause(False)
        if self._linger is not None:
            self._linger.stop()
        self._reader = self._linger = None
        if self._puller is None:
            self._descriptors = None
        self.idle_timeout = None
        try:
            close_file(self._file)
        except OSError as failure:
            error = error or failure
        self._error = error or self._error
        if not api.is_closed(self._engine):
            self._engine.call_soon(self._on_closed, error)

    def _on_closed(self, error: Exception | None) -> None:
        on_gone, self._on_gone = self._on_gone, None
        if on_gone is not None:
            on_gone(self)
        if self._on_handshake is not None:
            self._on_handshake(self, error or ConnectionAbortedError("closed during the TLS handshake"))
        elif (on_close := self._callback_for("on_close")) is not None:
            on_close(self, error)

    def _when_gone(self, callback: Callable[[Any], object]) -> None:
        """Calls `callback(stream)` just before `on_close`."""
        self._on_gone = callback

    def _on_idle(self) -> None:
        seconds = self.idle_timeout
        if self._waits_for_program():
            self.idle_timeout = seconds
        else:
            self._finish(TimeoutError(f"nothing was read or written for {seconds:g} s"))

    def _waits_for_program(self) -> bool:
        """A coroutine that is slow to come for its input does not make the peer idle."""
        if self._puller is None or self._stage != _OPEN or self._top().unsent():
            return False
        tls, fd = self._tls, self._connection.fd
        has_news = (
            system.unread(fd) > 0 or system.has_hung_up(fd) or (tls is not None and tls._plain is not None)
        )
        return has_news or (bool(self._framer.buffer) and not self._puller.is_waiting())

    # For the face for coroutines, which takes each piece itself. The stream reads only while a task waits. It
    # finds out at the next input that none does, so that a task which comes straight back costs no system
    # call.

    def _be_pulled(self, puller: Any) -> None:
        self._puller, self._reader, self._paused = puller, puller.wake, True
        self._write_limit = sys.maxsize  # A `send` waits for room instead.
        if self._tls is None and self._is_socket() and is_unix(self._connection.fd):
            self._descriptors = DescriptorReader(self._connection.fd, None)
            self._connection.reader = self._descriptors.read

    def _stop_being_pulled(self) -> None:
        if self._descriptors is not None:
            self._descriptors.discard()
        self._framer.buffer.clear()
        self._puller = self._descriptors = None

    def _take_piece(self, separator: bytes | None, size: int) -> bytes | None:
        """None if the task has to wait."""
        if self._puller is None:
            raise ValueError("the Stream is closed")
        api.check(self._engine)
        framer = self._framer
        has_ended = self._input != _FLOWING or (self._stage != _OPEN and self._error is None)
        if framer.buffer:
            framer.choose(separator, size)
            piece = framer.take(
                self._read_limit, has_ended, self._connection.file[0].kind == system.PACKET_SOCKET
            )
            if piece is not None:
                return piece
        if self._stage == _OPEN and not has_ended:
            if self._paused:
                self._paused = False
                self._follow_input()
            return None
        if self._error is not None and (
            self._output != _BROKEN or isinstance(self._error, ConnectionResetError)
        ):
            raise self._error
        if framer.buffer:
            raise EOFError(f"the input ended after {len(framer.buffer)} of {size} bytes")
        return b""

    def _take_descriptors(self) -> list[int]:
        if self._descriptors is None:
            raise ValueError("the stream cannot receive descriptors: that needs a Unix socket without TLS")
        return self._descriptors.take()

    def _is_congested(self) -> bool:
        """Every `send` asks this first, so it is where one from another loop is refused."""
        if not self._refuses_writes:
            api.check(self._engine)
        return self._output == _CONGESTED and self._takes_output()

    def _why_no_output(self) -> Exception | None:
        return (
            None
            if self._takes_output()
            else self._error or BrokenPipeError(errno.EPIPE, "the other end has gone")
        )

    def _has_output_at_stake(self) -> bool:
        wire = self._wire
        wire.flush_gathered()
        return self._output == _BROKEN or self._dropped_output or wire.unsent() > 0 or wire.is_in_flight()

    def _failure(self) -> Exception | None:
        return self._error

    # Settings and state

    def _callback_for(self, name: str) -> Any:
        """A subclass's method of that name hides the property, and takes the same arguments as a callback."""
        if type(self) is Stream or not callable(found := inspect.getattr_static(self, name)):
            return self._callbacks.get(name)
        return found

    @property
    def on_eof(self) -> Callable[[Self], object] | None:
        """Gets `(stream)` when the peer ends its output. If None, the stream closes after its flush."""
        return self._callbacks.get("on_eof")

    @on_eof.setter
    def on_eof(self, callback: Callable[[Self], object] | None) -> None:
        self._callbacks["on_eof"] = _optional(callback, "on_eof")

    @property
    def on_drain(self) -> Callable[[Self], object] | None:
        """Gets `(stream)` when the output has fallen to the low watermark."""
        return self._callbacks.get("on_drain")

    @on_drain.setter
    def on_drain(self, callback: Callable[[Self], object] | None) -> None:
        self._callbacks["on_drain"] = _optional(callback, "on_drain")

    @property
    def on_close(self) -> Callable[[Self, Exception | None], object] | None:
        """Gets `(stream, error)` once, when the stream has closed."""
        return self._callbacks.get("on_close")

    @on_close.setter
    def on_close(self, callback: Callable[[Self, Exception | None], object] | None) -> None:
        self._callbacks["on_close"] = _optional(callback, "on_close")

    @property
    def idle_timeout(self) -> float | None:
        """Seconds with nothing read or written, after which the stream closes with a TimeoutError."""
        return None if self._idleness is None else self._idleness.timeout

    @idle_timeout.setter
    def idle_timeout(self, seconds: float | None) -> None:
        if seconds is not None and not duration("idle_timeout", seconds):
            raise ValueError(f"idle_timeout must be above 0, or None, not {seconds}")
        api.check_thread(self._engine)
        idleness, self._idleness = self._idleness, None
        if idleness is not None:
            idleness._stop()
        if seconds is not None and self._stage != _CLOSED:
            api.check(self._engine)
            self._idleness = Idleness(self._connection, seconds, self._on_idle)

    @property
    def limit(self) -> int:
        """The most input that is buffered, and so the longest line or record."""
        return self._read_limit

    @limit.setter
    def limit(self, limit: int) -> None:
        api.check_thread(self._engine)
        self._read_limit = positive("limit", limit)
        self._deliver_soon()

    @property
    def write_limit(self) -> int:
        """The most output that is buffered. A `write` that could exceed it raises BufferError."""
        return self._write_limit

    @write_limit.setter
    def write_limit(self, limit: int) -> None:
        self._write_limit = positive("write_limit", limit)

    def _about(self) -> str:
        fd = self._connection.fd
        if self._stage == _CLOSED:
            return f"fd {fd}, closed"
        peer = system.name(fd, True) if self._is_socket() else None
        place = f", peer {peer!r}" if peer else "" if self._is_socket() else f", {path_of(fd)}"
        return f"fd {fd}{place}{', paused' if self._pause_row is not None else ''}"

    def _programs_callback(self) -> object:
        return self._callback_for("on_close") if self._reader is None else self._reader

    def _show_pause(self, is_paused: bool) -> None:
        """A paused stream waits for nothing, but may be just why a service hangs."""
        if is_paused and self._pause_row is None and self._stage != _CLOSED and api.is_usable(self._engine):
            self._pause_row = row = Presence(self._engine, self)  # type: ignore[arg-type]
            row.name, row.keep_alive = self._connection.watcher.name, False
            row.show()
        elif not is_paused and self._pause_row is not None:
            api.leave_loop(self._pause_row)
            self._pause_row = None

    def _anchor(self) -> Watcher:
        return self._connection.watcher

    def _set_keep_alive(self, keep_alive: bool) -> None:
        for part in (self._connection.watcher, self._idleness, self._linger):
            if part is not None:
                part.keep_alive = keep_alive

    @property
    def file(self) -> Any:
        """The descriptor or object that was given."""
        self._top().flush_gathered()  # The caller may be about to use it directly.
        return self._file

    @property
    def unsent(self) -> int:
        """How many bytes of output are buffered."""
        self._top().flush_gathered()
        return self._top().unsent()

    @property
    def at_eof(self) -> bool:
        """Whether the peer has ended its output."""
        return self._input != _FLOWING

    @property
    def closed(self) -> bool:
        """Whether its descriptor has been closed."""
        return self._stage == _CLOSED

    def __repr__(self) -> str:
        if self._connection is None:
            return f"<{type(self).__name__}, not initialised>"
        name = "" if self._connection.watcher.name is None else f" {self._connection.watcher.name!r}"
        state = "closed" if self._stage == _CLOSED else "open" if self._stage == _OPEN else "closing"
        return f"<{type(self).__name__}{name} on fd {self._connection.fd}, {state}>"


class Stream(StreamBase, Closable):
    """Takes over `file`, a descriptor or an object with `fileno()`, and closes it in the end.

    It reads nothing until a `read_*` method is called. Each stays in force until another replaces it.
    """

    __slots__ = ()
