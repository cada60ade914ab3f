"""asyncio's TLS transport, which takes another transport's wire over."""

from __future__ import annotations

import asyncio
import logging
import ssl
from typing import TYPE_CHECKING, Any, NamedTuple

from reactor._wire.tls import Tls
from reactor.aio._transports import ByteTransport, Transport, posing_as

if TYPE_CHECKING:
    from reactor._wire.tls import secure

_asyncio: Any = asyncio  # The type stubs leave some of its modules out.
_log = logging.getLogger("asyncio")
_KERNEL_BUFFERS = 1 << 24


class TlsOptions(NamedTuple):
    context: ssl.SSLContext | None
    server_side: bool
    hostname: str | None
    handshake_timeout: float | None
    shutdown_timeout: float | None


def _time_limit(name: str, seconds: float | None, default: float) -> float:
    if seconds is not None and seconds <= 0:
        raise ValueError(f"{name} should be a positive number, got {seconds}")
    return default if seconds is None else seconds


class TlsBase(ByteTransport):
    """It closes with a close_notify, and then waits for the peer's, unless the peer goes on sending."""

    _below: ByteTransport
    _tls: Tls
    _sslcontext: ssl.SSLContext
    _shutdown_timeout: float
    _shutdown_timer: Any
    _discarded: int  # Since `close`.
    _most_discarded: int
    _is_peeled: bool  # Its own layer has ended, and it is closing one that was beneath.
    _facts: dict[str, Any] | None

    def _secured(self) -> None:
        session = self._tls.session
        self._facts = {"peercert": session.getpeercert(), "cipher": session.cipher(), "ssl_object": session}
        self._facts["compression"] = session.compression()
        if self._made:  # By start_tls, for a protocol that has its connection already.
            self._settle_waiter(None)
            return self._wire.set_reading(not self._paused)
        try:
            self._introduce()
        except BaseException as error:
            self._failed(error, "Fatal error: protocol.connection_made() call failed.")

    def _got_data(self, data: bytes) -> None:
        if not self._closing:
            return ByteTransport._got_data(self, data)
        # Closing now would reset the connection, and lose our output. And a peer that echoes reads that only
        # as fast as we read the echo. So this much is discarded, and no more.
        self._discarded += len(data)
        if self._discarded > self._most_discarded:
            self._wire.set_reading(False)
        self._finish_if_flushed()

    def _got_end(self) -> None:
        self._input_ended = True
        if self._shutdown_timer is not None:
            self._shutdown_timer.cancel()
        try:
            if not self._is_peeled and self._protocol.eof_received():
                _log.warning("returning true from eof_received() has no effect when using ssl")
        except BaseException as error:
            return self._failed(error, "Error calling eof_received()")
        self.close()
        self._finish_if_flushed()

    def _read_failed(self, error: Exception) -> None:
        self._failed(
            error, "Fatal error on SSL protocol" if self._tls.is_secure() else "SSL handshake failed"
        )

    def _takes(self, data: Any) -> bool:
        if self._closing:
            self._note_lost_write()
        return not self._closing and ByteTransport._takes(self, data)

    def can_write_eof(self) -> bool:
        return False

    def write_eof(self) -> None:
        raise NotImplementedError("TLS cannot be half closed in asyncio")

    def close(self) -> None:
        if self._above is not None:
            return ByteTransport.close(self)
        if self._closing or self._is_handed_to_loop(False):
            return
        if not self._tls.is_secure():
            return self._lose(None)
        self._closing = True
        self._say_goodbye()

    def _say_goodbye(self) -> None:
        self._tls.forget_input()
        self._wire.end_output()
        if not self._input_ended and not self._lost:
            self._most_discarded = self._wire.unsent() + _KERNEL_BUFFERS
            self._wire.set_reading(True)
            self._shutdown_timer = self._owner.call_later(self._shutdown_timeout, self._give_up)
        self._finish_if_flushed()

    def _give_up(self) -> None:
        self._lose(TimeoutError("SSL shutdown timed out"))

    def _finish_if_flushed(self) -> None:
        if not self._closing or self._lost:
            return
        if self._input_ended or (self._discarded and not self._wire.is_in_flight()):
            if isinstance(self._below, TlsBase) and not self._below._closing:
                self._below._wire.end_output()
                if not self._lost and not self._is_peeled and self._tls.step_aside():
                    # The outer layer closes as the inner did, or the peer's answer would be refused.
                    self._is_peeled, self._input_ended = True, False
                    return self._say_goodbye()
            Transport._finish_if_flushed(self)

    def _free(self) -> None:
        self._closing = self._lost = True
        self._above = None
        if self._shutdown_timer is not None:
            self._shutdown_timer.cancel()
        self._below._free()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "sslcontext":
            return self._sslcontext
        if self._facts is not None and name in self._facts:
            return self._facts[name]
        if name == "socket":  # The caller may be about to use it directly.
            self._wire.flush_gathered()
        return self._below.get_extra_info(name, default)  # type: ignore[attr-defined]

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        Transport.set_write_buffer_limits(self, 524288 if high is None and low is None else high, low)


class SSLTransport(TlsBase):
    __class__ = posing_as("SSLTransport", asyncio.Transport)


def add_tls(
    below: ByteTransport,
    protocol: Any,
    options: TlsOptions,
    waiter: Any,
    made: bool = False,
    early: bytes = b"",
) -> TlsBase:
    """Begins a handshake on `below`, whose end settles `waiter`. If it raises, `below` is unchanged.

    `made` says that the protocol needs no telling, and `early` is input that was read already.
    """
    usual = _asyncio.constants
    handshake = _time_limit("ssl_handshake_timeout", options.handshake_timeout, usual.SSL_HANDSHAKE_TIMEOUT)
    shutdown = _time_limit("ssl_shutdown_timeout", options.shutdown_timeout, usual.SSL_SHUTDOWN_TIMEOUT)
    hostname = None if options.server_side else options.hostname or None
    context = options.context or _default_context(options.server_side, hostname)
    transport: TlsBase = SSLTransport()
    transport._prepare(below._owner, protocol, below._context)
    transport._wire = transport._tls = secure(below._wire, transport, context, options.server_side, hostname)
    transport._fileno, below._paused = below._fileno, False
    transport._low_water, transport._high_water = 131072, 524288
    transport._wire.limit_gathering(transport._high_water)
    transport._below, transport._sslcontext, transport._shutdown_timeout = below, context, shutdown
    transport._writing_paused, transport._waiter, transport._made = below._writing_paused, waiter, made
    below._above, below._protocol = transport, None
    transport._tls.begin(handshake, ConnectionAbortedError)
    if early:
        transport._tls._got_data(early)
    return transport


def _default_context(server_side: bool, hostname: str | None) -> ssl.SSLContext:
    if server_side:
        raise ValueError("Server side SSL needs a valid SSLContext")
    context = ssl.create_default_context()
    if hostname is None:
        context.check_hostname = False
    return context
