# cython: binding=True
# That lets `inspect` and `mock` see that the coroutine functions are such.
"""Making transports: by accepting, and by connecting to sockets and pipes."""

from __future__ import annotations

import _socket
import asyncio
import errno
import logging
import socket
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import name_of
from reactor._wire.acceptor import Acceptor
from reactor._wire.wire import Wire
from reactor.aio._sockets import Sockets
from reactor.aio._tls import TlsOptions
from reactor.aio._transports import SocketBase, Transport

if TYPE_CHECKING:
    from reactor._wire import system
    from reactor._wire.wire import wire_of
    from reactor.aio._context import copy_context, enter_context, exit_context
    from reactor.aio._pipes import pipe_transport
    from reactor.aio._sockets import numeric_family
    from reactor.aio._tls import add_tls
    from reactor.aio._transports import socket_transport, start

_asyncio: Any = asyncio  # The type stubs leave some of its modules out.
_log = logging.getLogger("asyncio")
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_BareSocket, _sock_connect = _socket.socket, Sockets.sock_connect
_STREAM, _TCP = int(socket.SOCK_STREAM | socket.SOCK_NONBLOCK), int(socket.IPPROTO_TCP)


def _owner_of(wire: Wire) -> object:
    receiver = wire.tell()._face()
    if isinstance(receiver, Transport):
        transport = receiver
        return transport._owner
    return None


class _Serving(Acceptor):
    """One listening socket of a server."""

    _owner: Network
    _factory: Callable[[], Any]
    _tls: TlsOptions | None
    _context: Context
    _socket_kind: tuple[int, int, int]
    _attach: Any
    _detach_from_server: Any

    def _kind(self) -> str:
        return "Server"

    def _identity(self) -> tuple[str, str, str]:
        return (
            self._kind(),
            f"{self._subject()}, on {system.name(api.fd_of(self), False)!r}",
            name_of(self._factory),
        )

    def _fire(self) -> None:
        if self._owner._may_call():
            return self._accept_some()
        self._deactivate()
        self._owner._park(self)

    def on_connection(self, fd: int, peer: Any) -> None:
        context = self._context.copy()
        enter_context(context)
        try:
            self._greet(fd, peer, context)
        finally:
            exit_context(context)

    def _greet(self, fd: int, peer: Any, context: Context) -> None:
        """All in one step, so that a server which closes meanwhile cannot strand the connection."""
        transport = socket_transport(self._owner, None, fd, self._socket_kind, peer, None, context)
        protocol = None
        try:
            if self._attach is not None:
                self._attach(transport)
                transport._on_free = self._detach_from_server
            protocol = self._factory()
            if self._owner._debugging:
                _log.debug("%r got a new connection from %r: %r", self.socket, peer, transport)
            if self._tls is not None:
                add_tls(transport, protocol, self._tls, self._watch_handshake(protocol, transport))
                return
            transport.set_protocol(protocol)
        except BaseException as error:
            transport._free()
            if not isinstance(error, Exception):
                raise
            return self._report(protocol, transport, error)
        if not api.may_go_on(self._engine):
            return start(transport, None)  # What has been scheduled, as by the factory, comes first.
        try:
            transport._introduce()
        except Exception as error:
            self._owner._report_failure(None, protocol.connection_made, (transport,), error)

    def _watch_handshake(self, protocol: Any, transport: SocketBase) -> Any:
        if not self._owner._debugging:
            return None
        waiter = self._owner.create_future()
        waiter.add_done_callback(partial(self._on_handshake, protocol, transport))
        return waiter

    def _on_handshake(self, protocol: Any, transport: SocketBase, waiter: asyncio.Future[None]) -> None:
        if (error := waiter.exception()) is not None:
            self._report(protocol, transport, error)

    def _report(self, protocol: Any, transport: SocketBase, error: BaseException) -> None:
        """asyncio speaks of these only in debug mode."""
        if self._owner._debugging:
            context = {"message": "Error on transport creation for incoming connection", "exception": error}
            extras = {"transport": transport} | ({} if protocol is None else {"protocol": protocol})
            self._owner.call_exception_handler(context | extras)  # type: ignore[attr-defined]

    def on_trouble(self, error: OSError) -> None:
        message = "socket.accept() " + ("out of system resource" if error.errno in _SHORTAGES else "failed")
        context = {
            "message": message,
            "exception": error,
            "socket": _asyncio.trsock.TransportSocket(self.socket),
        }
        self._owner.call_exception_handler(context)  # type: ignore[attr-defined]


class Network(Sockets):
    def __cinit__(self) -> None:
        self._acceptors: dict[Any, _Serving] = {}

    def _accept_on(
        self,
        sock: Any,
        factory: Any,
        tls: TlsOptions | None,
        context: Context | None,
        attach: Any,
        detach: Any,
    ) -> None:
        self._check_usable()
        serving = _Serving(self._engine, sock)
        serving._owner, serving._factory, serving._tls = self, factory, tls
        api.bind_in_background(serving, self._engine)
        serving._context = copy_context() if context is None else context
        serving._socket_kind = sock.family, _STREAM, sock.proto
        serving._attach, serving._detach_from_server = attach, detach
        serving.set_accepting(True)
        self._acceptors[sock] = serving

    def _stop_accepting(self, sock: Any) -> None:
        if sock in self._acceptors:
            self._acceptors.pop(sock).set_accepting(False)

    def _serves(self, watcher: Any) -> bool:
        wire = wire_of(watcher)
        if wire is not None:
            return _owner_of(wire) is self
        if isinstance(watcher, _Serving) and watcher.socket in self._acceptors:
            self._stop_accepting(watcher.socket)
        return Sockets._serves(self, watcher)

    def _transport_on(
        self, sock: Any, protocol: Any, tls: TlsOptions | None, waiter: Any, context: Any
    ) -> Any:
        fd = sock.fileno()
        self._check_usable()
        self._refuse_if_transports(fd)
        system.disable_nagle(fd)
        transport = socket_transport(self, sock, fd, None, None, protocol, context)
        try:
            if tls is not None:
                return add_tls(transport, protocol, tls, waiter)
            start(transport, waiter)
        except BaseException:
            transport._free()
            raise
        return transport

    async def create_connection(
        self, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
    ) -> Any:
        """asyncio's, with a short cut for a numeric address and no options."""
        family = 0 if options or self._debugging or type(port) is not int else numeric_family(host)
        if not family or getattr(self.sock_connect, "__func__", None) is not _sock_connect:
            stock: Any = asyncio.BaseEventLoop.create_connection
            return await stock(self, protocol_factory, host, port, **options)
        kind = family, _STREAM, _TCP
        sock = _BareSocket(*kind)
        try:
            peer = await self._connect(sock, (host, port))
            protocol, waiter = protocol_factory(), self.create_future()
            system.disable_nagle(sock.fileno())
        except BaseException:
            sock.close()
            raise
        transport = socket_transport(self, None, sock.detach(), kind, peer, protocol, None)
        try:
            start(transport, waiter)
            await waiter
        except BaseException:
            transport.close()
            raise
        return transport, protocol

    async def connect_read_pipe(self, protocol_factory: Any, pipe: Any) -> Any:
        """Returns `(transport, protocol)` for the reading end of a pipe, a socket or a terminal."""
        return await self._connect_pipe(protocol_factory(), pipe, True)

    async def connect_write_pipe(self, protocol_factory: Any, pipe: Any) -> Any:
        """Returns `(transport, protocol)` for the writing end of a pipe, a socket or a terminal."""
        return await self._connect_pipe(protocol_factory(), pipe, False)

    async def _connect_pipe(self, protocol: Any, pipe: Any, reads: bool) -> Any:
        transport = pipe_transport(self, pipe, protocol, reads)
        start(transport, waiter := self.create_future())
        try:
            await waiter
        except BaseException:
            transport.close()
            raise
        if self._debugging:
            which = "Read" if reads else "Write"
            _log.debug("%s pipe %r connected: (%r, %r)", which, pipe.fileno(), transport, protocol)
        return transport, protocol
