"""Accepts TCP and Unix connections."""

import errno
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from reactor import Io, Loop, Timer
from reactor._core.api import checked_callback
from reactor.service._address import Address, about, disable_nagle, endpoints
from reactor.service._arguments import positive
from reactor.service._socket_file import SocketFile
from reactor.service._stream import Stream

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_BROKEN = (errno.EBADF, errno.EINVAL, errno.ENOTSOCK)
_RETRY_DELAY = 0.1
_ACCEPTS_PER_TURN = 64


class Listener:
    """Listens at once, and calls `on_connection(listener, stream)` for each client.

    In place of an address it takes a listening socket or descriptor, such as one from systemd.
    """

    def __init__(
        self,
        loop: Loop,
        address: Address | socket.socket | int,
        on_connection: Callable[[Any, Stream], object],
        *,
        max_connections: int | None = None,
        reuse_port: bool = False,
        backlog: int = socket.SOMAXCONN,
    ) -> None:
        checked_callback(on_connection, "on_connection")
        self._loop = loop
        self._on_connection = on_connection
        self._max_connections = (
            None if max_connections is None else positive("max_connections", max_connections)
        )
        self._connections = 0
        self._short_of_resources = False
        self._retry = Timer(loop, lambda _: self._watch())
        with ExitStack() as undo:
            if isinstance(address, socket.socket | int):
                self._socket = undo.enter_context(_adopt(address))
            else:
                try:
                    self._socket = _listen(address, reuse_port, backlog, undo)
                except OSError as error:
                    raise about(error, "listen on", address) from None
            self._socket.setblocking(False)
            disable_nagle(self._socket)  # Accepted sockets inherit it.
            self._address = self._socket.getsockname()
            self._io = Io(loop, self._socket, self._accept).start()
            self._io.name = f"listener on {self._address!r}"
            self._cleanup = undo.pop_all()

    @property
    def address(self) -> Any:
        """As `getsockname` gives it: with the real port, if 0 was asked for."""
        return self._address

    @property
    def connections(self) -> int:
        """How many of its streams are open."""
        return self._connections

    def close(self) -> None:
        """Stops listening and removes its socket file. Its streams stay open."""
        self._io.stop()
        self._retry.stop()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _watch(self) -> None:
        """At the cap, clients wait in the kernel's backlog."""
        full = self._max_connections is not None and self._connections >= self._max_connections
        if full or self._retry.active or self._socket.fileno() < 0:
            self._io.stop()
        elif not self._io.active:
            self._io.start()

    def _accept(self, io: Io, events: int) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                connection, _ = self._socket.accept()
            except BlockingIOError:
                self._short_of_resources = False
                return
            except OSError as error:
                return self._accept_failed(error)
            stream = Stream(self._loop, connection)
            stream._count_with(self._on_stream_closed)
            self._connections += 1
            self._watch()
            try:
                self._on_connection(self, stream)
            except BaseException:
                stream.abort()  # Nothing else would, and it would keep its place.
                raise
            if not io.active:
                return

    def _accept_failed(self, error: OSError) -> None:
        if error.errno in _BROKEN:
            self.close()
            raise about(error, "accept on", self._address) from None
        if error.errno in _SHORTAGES:  # Anything else was that one client's trouble.
            if not self._short_of_resources:
                logging.getLogger("reactor").warning(
                    "%s; will retry", about(error, "accept on", self._address)
                )
            self._short_of_resources = True
            self._retry.start(_RETRY_DELAY)
            self._watch()

    def _on_stream_closed(self) -> None:
        self._connections -= 1
        self._watch()


def _adopt(listening: socket.socket | int) -> socket.socket:
    try:
        sock = socket.socket(fileno=listening) if isinstance(listening, int) else listening
    except OSError as error:
        cause = f"{error.strerror}. For a port, give (host, port)"
        raise OSError(error.errno, f"cannot accept on fd {listening}: {cause}") from None
    if not sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
        fd = sock.detach() if isinstance(listening, int) else sock.fileno()
        raise ValueError(f"cannot accept on fd {fd}: it is not a listening socket")
    return sock


def _listen(address: Address, reuse_port: bool, backlog: int, undo: ExitStack) -> socket.socket:
    family, endpoint = endpoints(address, socket.AI_PASSIVE)[0]
    if family != socket.AF_UNIX:
        return undo.enter_context(
            socket.create_server(endpoint, family=family, backlog=backlog, reuse_port=reuse_port)
        )
    if reuse_port:
        raise ValueError("reuse_port is for TCP, not for Unix sockets")
    sock = undo.enter_context(socket.socket(family))
    if endpoint.startswith(b"\0"):  # The abstract namespace has no files.
        sock.bind(endpoint)
        sock.listen(backlog)
    else:
        undo.callback(SocketFile(sock, endpoint, backlog).remove)
    return sock
