"""asyncio's transports, as faces of a wire. Their messages, and what they keep quiet about, are asyncio's."""

from __future__ import annotations

import asyncio
import logging
import warnings
import weakref
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import name_of
from reactor._wire.datagrams import Datagrams
from reactor._wire.wire import Receiver, Wire
from reactor.aio._patches import Skipped, Socket
from reactor.aio._scheduler import Scheduler

if TYPE_CHECKING:
    from reactor._wire import system
    from reactor._wire.connection import open_connection
    from reactor._wire.datagrams import open_datagrams
    from reactor.aio._context import copy_context, enter_context, exit_context
    from reactor.aio._patches import all_untouched

_Socket, _reference = Socket, weakref.ref
_SOCKET_CALLS = Skipped(Socket, "recv"), Skipped(Socket, "send")
_DATAGRAM_CALLS = Skipped(Socket, "recvfrom"), Skipped(Socket, "send"), Skipped(Socket, "sendto")
_log = logging.getLogger("asyncio")
_LEAVING = (SystemExit, KeyboardInterrupt)
_HIGH_WATER = 65536
_QUIET_WRITES = 5  # So many writes to a lost connection pass without a warning.
_Buffered, _Wrapper = asyncio.BufferedProtocol, asyncio.trsock.TransportSocket  # type: ignore[attr-defined]


def _as_bytes(data: Any) -> Any:
    if isinstance(data, memoryview):
        return data.cast("B") if data.c_contiguous and data.nbytes else data.tobytes()
    if not isinstance(data, (bytes, bytearray)):
        raise TypeError(f"data argument must be a bytes-like object, not {type(data).__name__!r}")
    return data


class Transport(Receiver):
    """What all have in common: the protocol's life, flow control and errors."""

    _owner: Scheduler
    _wire: Wire
    _protocol: Any
    _context: Any
    _waiter: Any  # The future of whoever is making it.
    _flushed: Any  # A future that waits for the output to drain. Nothing may be written while it is set.
    _on_loss: Any  # For `sendfile`, which has to leave the descriptor before that is closed.
    _fileno: int
    _high_water: int
    _low_water: int
    _writes_after_loss: int
    _buffered: bool
    _made: bool  # The protocol has been told of the connection, and so must be told of its loss.
    _closing: bool
    _lost: bool
    _paused: bool
    _writing_paused: bool
    _input_ended: bool
    _has_fd: bool

    def _prepare(self, owner: Scheduler, protocol: Any, context: Context | None) -> None:
        self._owner = owner
        self._context = copy_context() if context is None else context
        self._low_water, self._high_water = 16384, _HIGH_WATER
        self.set_protocol(protocol)

    def _introduce(self) -> None:
        self._made = True
        try:
            self._protocol.connection_made(self)
        finally:
            self._settle_waiter(None)
            if not self._closing and not self._paused:
                self._wire.set_reading(True)

    def _settle_waiter(self, error: BaseException | None) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            if error is None:
                waiter.set_result(None)
            else:
                waiter.set_exception(error)

    # What the wire says

    def _serve_wire(self, wire: Wire) -> None:
        owner = self._owner
        if not owner._may_call():
            wire.hold()
            return owner._park(wire)
        started = api.now(owner._engine) if owner._debugging else 0
        enter_context(self._context)
        try:
            wire.work()
        except _LEAVING:
            raise
        except BaseException as error:
            context = {
                "message": f"Exception in a callback of {self!r}",
                "exception": error,
                "transport": self,
            }
            owner.call_exception_handler(context)  # type: ignore[attr-defined]
        finally:
            exit_context(self._context)
        if started:
            owner._note_duration(self, (api.now(owner._engine) - started) / 1e9)

    def _backlog_grew(self) -> None:
        if not self._writing_paused and self._wire.unsent() > self._high_water:
            self._writing_paused = True
            self._tell_protocol("pause_writing")

    def _backlog_shrank(self) -> None:
        if self._writing_paused and self._wire.unsent() <= self._low_water:
            self._writing_paused = False
            self._tell_protocol("resume_writing")
            if self._closing:
                self._wire.flush_gathered()  # What the kernel refuses of that has to hold the close up.
        if self._flushed is not None and not self._flushed.done() and not self._wire.unsent():
            self._flushed.set_result(None)
        self._finish_if_flushed()

    def _tell_protocol(self, method: str) -> None:
        try:
            getattr(self._protocol, method)()
        except _LEAVING:
            raise
        except BaseException as error:
            self._report(error, f"protocol.{method}() failed")

    def _read_failed(self, error: Exception) -> None:
        self._failed(error, "Fatal read error on socket transport")

    def _write_failed(self, error: Exception) -> None:
        self._failed(error, "Fatal write error on socket transport")

    # Ending

    def _report(self, error: BaseException, message: str) -> None:
        context = {"message": message, "exception": error, "transport": self, "protocol": self._protocol}
        self._owner.call_exception_handler(context)  # type: ignore[attr-defined]

    def _failed(self, error: BaseException, message: str) -> None:
        if isinstance(error, _LEAVING):
            raise error
        if not isinstance(error, OSError):
            self._report(error, message)
        elif self._owner._debugging:
            _log.debug("%r: %s", self, message, exc_info=error)
        self._lose(error)

    def close(self) -> None:
        """Stops reading, and closes once the output has been flushed."""
        if not self._closing and not self._is_handed_to_loop(False):
            self._closing = True
            self._wire.flush_gathered()
            self._wire.set_reading(False)
            self._finish_if_flushed()

    def _finish_if_flushed(self) -> None:
        if self._closing and not self._wire.unsent():
            self._lose(None)

    def abort(self) -> None:
        """Closes at once, dropping the output that the kernel has not taken."""
        if not self._is_handed_to_loop(True):
            self._lose(None)

    def _is_handed_to_loop(self, aborting: bool) -> bool:
        """A finaliser closes on whichever thread the collector happens to run."""
        engine = self._owner._engine
        return api.runs_elsewhere(engine) and api.hand_to_loop(engine, self.abort if aborting else self.close)

    def _lose(self, error: BaseException | None) -> None:
        if not self._lost:
            self._lost = self._closing = True
            self._wire.flush_gathered()  # On asyncio's loop, the kernel would have these already.
            self._wire.drop()
            self._owner._soon(self._finish, (error,), self._context)
            if self._on_loss is not None:
                self._on_loss()

    def _finish(self, error: BaseException | None) -> None:
        try:
            if self._flushed is not None and not self._flushed.done():
                self._flushed.set_exception(error or ConnectionError("Connection is closed by peer"))
            if self._made:
                self._protocol.connection_lost(error)
        finally:
            self._protocol = None
            self._free()
            self._settle_waiter(error)

    def _free(self) -> None:
        raise NotImplementedError

    def __del__(self) -> None:
        if self._has_fd:
            try:
                warnings.warn(f"unclosed transport {self!r}", ResourceWarning, stacklevel=1, source=self)
            finally:
                self._free()

    def _note_lost_write(self) -> None:
        self._writes_after_loss += 1
        if self._writes_after_loss >= _QUIET_WRITES:
            _log.warning("socket.send() raised exception.")

    # The rest of asyncio's interface

    def is_closing(self) -> bool:
        return self._closing

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: Any) -> None:
        self._protocol = protocol
        self._buffered = isinstance(protocol, _Buffered)

    def is_reading(self) -> bool:
        return not self._closing and not self._paused

    def pause_reading(self) -> None:
        if not self._closing and not self._paused:
            self._paused = True
            self._wire.set_reading(False)
            if self._owner._debugging:
                _log.debug("%r pauses reading", self)

    def resume_reading(self) -> None:
        if not self._closing and self._paused:
            self._paused = False
            self._wire.set_reading(self._made and not self._input_ended)
            if self._owner._debugging:
                _log.debug("%r resumes reading", self)

    def get_write_buffer_size(self) -> int:
        self._wire.flush_gathered()
        return self._wire.unsent()

    def get_write_buffer_limits(self) -> tuple[int, int]:
        return self._low_water, self._high_water

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        if high is None:
            high = _HIGH_WATER if low is None else 4 * low
        low = high // 4 if low is None else low
        if not high >= low >= 0:
            raise ValueError(f"high ({high!r}) must be >= low ({low!r}) must be >= 0")
        self._wire.flush_gathered()
        self._low_water, self._high_water = int(min(low, 2**31 - 1)), int(min(high, 2**31 - 1))
        self._wire.limit_gathering(self._high_water)
        self._backlog_grew()

    def _speak(self) -> tuple[str, str, str]:
        peer = self.get_extra_info("peername")  # type: ignore[attr-defined]
        subject = f"fd {self._fileno}, peer {peer!r}" if peer else f"fd {self._fileno}"
        return type(self).__name__, subject, "" if self._protocol is None else name_of(type(self._protocol))

    def __repr__(self) -> str:
        is_closed = self._protocol is None and self._lost
        state = "closed" if is_closed else "closing" if self._closing else "open"
        reading = "polling" if self._wire.reading else "idle"
        unsent = self._wire.unsent() + self._wire.gathered_size
        writing = f"write=<{'polling' if unsent else 'idle'}, bufsize={unsent}>"
        return f"<{type(self).__name__} {state} fd={self._fileno} read={reading} {writing}>"


class ByteTransport(Transport):
    _above: ByteTransport | None  # The TLS transport that has taken its wire over.
    _output_ended: bool

    def _lend_buffer(self) -> Any:
        if not self._buffered or self._closing:
            return None
        try:
            buffer = self._protocol.get_buffer(-1)
            if not len(buffer):
                raise RuntimeError("get_buffer() returned an empty buffer")
        except BaseException as error:
            return self._failed(error, "Fatal error: protocol.get_buffer() call failed.")
        return buffer

    def _got_filled(self, count: int) -> None:
        try:
            self._protocol.buffer_updated(count)
        except BaseException as error:
            self._failed(error, "Fatal error: protocol.buffer_updated() call failed.")

    def _got_data(self, data: bytes) -> None:
        try:
            self._protocol.data_received(data)
        except BaseException as error:
            self._failed(error, "Fatal error: protocol.data_received() call failed.")

    def _got_end(self) -> None:
        self._input_ended = True
        if self._owner._debugging:
            _log.debug("%r received EOF", self)
        try:
            keep_open = self._protocol.eof_received()
        except BaseException as error:
            return self._failed(error, "Fatal error: protocol.eof_received() call failed.")
        if not keep_open:
            self.close()

    def write(self, data: Any) -> None:
        if type(data) is not bytes:
            data = _as_bytes(data)
        if self._closing or self._output_ended or self._flushed is not None:
            if self._takes(data):
                self._wire.send(data)
        elif len(data):
            self._wire.send(data)

    def _takes(self, data: Any) -> bool:
        if self._output_ended:
            raise RuntimeError("Cannot call write() after write_eof()")
        if self._flushed is not None:
            raise RuntimeError("unable to write; sendfile is in progress")
        if self._lost and len(data):
            self._note_lost_write()
        return not self._lost and len(data) > 0

    def writelines(self, list_of_data: Any) -> None:
        pieces = [data if type(data) is bytes else _as_bytes(data) for data in list_of_data]
        if not self._wire.may_gather or sum(map(len, pieces)) <= _HIGH_WATER:
            self.write(b"".join(pieces))
        elif not (self._closing or self._output_ended or self._flushed is not None) or self._takes(
            max(pieces, key=len)
        ):
            self._wire.send_all(pieces)

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self._wire.flush_gathered()  # First, since a failure closes the transport.
        if not self._closing and not self._output_ended:
            self._output_ended = True
            self._wire.end_output()

    # Once TLS has taken its wire over, the program may still hold this transport. What it asks goes up.

    def is_reading(self) -> bool:
        return Transport.is_reading(self) if self._above is None else self._above.is_reading()

    def pause_reading(self) -> None:
        if self._above is None:
            Transport.pause_reading(self)
        else:
            self._above.pause_reading()

    def resume_reading(self) -> None:
        if self._above is None:
            Transport.resume_reading(self)
        else:
            self._above.resume_reading()

    def close(self) -> None:
        above = self._above
        if above is None:
            Transport.close(self)
        elif not self._is_handed_to_loop(False):
            self._closing = True
            above._close_below()

    def _close_below(self) -> None:
        """The transport beneath this one is closing, so TLS ends with no more goodbyes."""
        above = self._above
        self._closing = self._input_ended = True
        if above is not None:
            return above._close_below()
        self._wire.flush_gathered()
        self._wire.set_reading(False)
        Transport._finish_if_flushed(self)

    def _lose(self, error: BaseException | None) -> None:
        above = self._above
        if above is None:
            Transport._lose(self, error)
        else:
            above._lose(error)

    async def _flush(self) -> None:
        """Waits until the kernel has all of the output."""
        self._wire.flush_gathered()
        if self._closing:
            raise ConnectionError("Connection is closed by peer")
        self._flushed = self._owner.create_future()
        if self._wire.unsent():
            await self._flushed
        else:
            self._flushed.set_result(None)

    def _begin_file(self) -> None:
        """For `sendfile`. Until `_end_file`, only `_send_block` may write."""
        if self._flushed is not None:
            raise RuntimeError("unable to write; sendfile is in progress")
        self._flushed = self._owner.create_future()
        self._flushed.set_result(None)

    async def _send_block(self, block: bytes) -> None:
        if self._output_ended:
            raise RuntimeError("Cannot call write() after write_eof()")
        if not self._closing:
            self._wire.send(block)
        await self._flush()

    def _end_file(self) -> None:
        self._flushed = self._on_loss = None


class SocketBase(ByteTransport):
    _socket: Any  # For an accepted connection, this is made only if somebody asks for it.
    _kind: Any  # The family, type and protocol for that.
    _wrapped: Any
    _peername: Any
    _sockname: Any
    _on_free: Any

    def _raw_socket(self) -> Any:
        if self._socket is None and self._has_fd:
            family, kind, protocol = self._kind
            self._socket = _Socket(family, kind, protocol, self._fileno)
        elif self._socket is None:
            self._socket = _Socket.__new__(_Socket)  # It is like a closed one.
        return self._socket

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "socket":
            self._wire.flush_gathered()  # The caller may be about to use the socket directly.
            if self._wrapped is None:
                self._wrapped = _Wrapper(self._raw_socket())
            return self._wrapped
        return self._peername if name == "peername" else self._sockname if name == "sockname" else default

    def _free(self) -> None:
        self._closing = self._lost = True
        self._above = None
        if self._has_fd:
            self._has_fd = False
            self._owner._forget_transport(self._fileno, self)
            if self._socket is None:
                system.close(self._fileno)
            else:
                self._socket.close()
            if self._on_free is not None:
                self._on_free(self)


class DatagramBase(SocketBase):
    _address: Any
    _datagrams: Datagrams

    def _got_end(self) -> None:
        """The peer of a SOCK_SEQPACKET socket has closed it."""
        self.close()

    def _got_datagram(self, data: bytes, sender: Any) -> None:
        self._protocol.datagram_received(data, sender)

    def _read_failed(self, error: Exception) -> None:
        if isinstance(error, OSError):
            self._protocol.error_received(error)
        else:
            self._failed(error, "Fatal error on datagram transport")

    def _write_failed(self, error: Exception) -> None:
        self._read_failed(error)

    def write(self, data: Any) -> None:
        raise AttributeError("a datagram transport has sendto, and no write")

    def sendto(self, data: Any, addr: Any = None) -> None:
        if type(data) is not bytes:
            data = _as_bytes(data)
        if self._address and addr is not None and addr != self._address:
            raise ValueError(f"Invalid address: must be None or {self._address}")
        to = None if self._peername else self._address or addr
        try:
            if not self._lost:
                self._datagrams.send_to(data, to)
            elif self._has_fd and not self._address:  # As on asyncio's loop, until the socket itself closes.
                self._datagrams.send_now(data, to)
            else:
                self._note_lost_write()
        except (TypeError, ValueError, OverflowError) as error:
            self._failed(error, "Fatal write error on datagram transport")


def posing_as(name: str, *interfaces: type) -> Any:
    """A `__class__` for `isinstance`. Their slots keep asyncio's classes from being real bases."""
    likeness = type(name, interfaces, {"__module__": __name__})
    return property(lambda _: likeness)


# These are plain classes, so that programs can set attributes on them as they can on asyncio's.


class SocketTransport(SocketBase):
    __class__ = posing_as("SocketTransport", asyncio.Transport)


class DatagramTransport(DatagramBase):
    __class__ = posing_as("DatagramTransport", asyncio.Transport, asyncio.DatagramTransport)


def _unless_blocked(method: Any, otherwise: Any, argument: Any) -> Any:
    try:
        return method(argument)
    except (BlockingIOError, InterruptedError):
        return otherwise


def _name(transport: SocketBase, of_peer: bool) -> Any:
    with suppress(OSError):
        return transport._raw_socket().getpeername() if of_peer else transport._raw_socket().getsockname()


def socket_transport(
    owner: Scheduler, sock: Any, fd: int, kind: Any, peername: Any, protocol: Any, context: Context | None
) -> SocketBase:
    """Takes over `sock` or, if that is None, the descriptor of a socket of that `kind`."""
    transport: SocketBase = SocketTransport()
    transport._prepare(owner, protocol, context)
    transport._wire = connection = open_connection(owner._engine, transport, fd, system.STREAM_SOCKET)
    api.bind_in_background(connection.watcher, owner._engine)
    connection.limit_gathering(_HIGH_WATER)
    transport._socket, transport._fileno, transport._kind, transport._has_fd = sock, fd, kind, True
    if (sock is not None and type(sock) is not _Socket) or not all_untouched(_SOCKET_CALLS):
        sock = transport._raw_socket()  # It may have a recv and a send of its own.
        connection.reader = partial(_unless_blocked, sock.recv, None)
        connection.writer = partial(_unless_blocked, sock.send, -1)
    transport._sockname = system.name(fd, False) or _name(transport, False)
    transport._peername = peername or system.name(fd, True) or _name(transport, True)
    owner._transports_by_fd[fd] = _reference(transport)
    return transport


def datagram_transport(owner: Scheduler, sock: Any, protocol: Any, address: Any) -> DatagramBase:
    transport: DatagramBase = DatagramTransport()
    transport._prepare(owner, protocol, None)
    transport._wire = transport._datagrams = open_datagrams(owner._engine, transport, sock)
    if not all_untouched(_DATAGRAM_CALLS):
        transport._datagrams._is_internet = False  # Any other socket's own methods are called.
    api.bind_in_background(transport._wire.watcher, owner._engine)
    transport._socket, transport._fileno, transport._has_fd = sock, sock.fileno(), True
    transport._address = address
    transport._sockname, transport._peername = _name(transport, False), _name(transport, True)
    owner._transports_by_fd[transport._fileno] = _reference(transport)
    return transport


def start(transport: Transport, waiter: Any) -> None:
    """On the next turn, tells the protocol, starts reading and settles `waiter`."""
    transport._waiter = waiter
    transport._owner._soon(transport._introduce, (), transport._context)
