"""Accepts TCP and Unix connections."""

import errno
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack
from ssl import SSLContext
from typing import Any, Self

from reactor import Loop
from reactor._core.api import checked_callback
from reactor._wire.acceptor import Acceptor
from reactor.service._address import Address, about
from reactor.service._arguments import positive, time_limit, tls_context
from reactor.service._binding import adopt_listening, listen
from reactor.service._stream.stream import Stream

_BROKEN = (errno.EBADF, errno.EINVAL, errno.ENOTSOCK)

_log = logging.getLogger("reactor")


def _abort_all(streams: list[Stream]) -> None:
    for stream in streams:
        stream.abort()


class _Door(Acceptor):
    """One of a listener's sockets."""

    def __init__(self, loop: Loop, sock: socket.socket, listener: "Listener") -> None:
        sock.setblocking(False)
        super().__init__(loop, sock)
        self._listener, self._kind = listener, (sock.family, sock.type | socket.SOCK_NONBLOCK, sock.proto)
        self.name = f"listener on {sock.getsockname()!r}"

    def on_connection(self, fd: int, peer: object) -> None:
        self._listener._admit(socket.socket(*self._kind, fd))

    def on_trouble(self, error: OSError) -> None:
        explained = about(error, "accept on", self._listener.address)
        if error.errno in _BROKEN:
            self._listener.close()
            raise explained from None
        _log.warning("%s; will retry", explained)


class Listener:
    """Listens at once, and calls `on_connection(listener, stream)` for each client.

    In place of an address it takes a listening socket or descriptor, such as one from systemd. With `ssl`,
    the call follows the handshake. `mode` is for the file of a Unix socket.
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
        ssl: SSLContext | None = None,
        handshake_timeout: float | None = 10.0,
        mode: int | None = None,
    ) -> None:
        self._loop = loop
        self._on_connection = checked_callback(on_connection, "on_connection")
        self._max_connections = max_connections
        if max_connections is not None:
            positive("max_connections", max_connections)
        self._ssl = tls_context(ssl, server_side=True)
        self._handshake_timeout = time_limit("handshake_timeout", handshake_timeout)
        self._streams: dict[Stream, bool] = {}  # Whether each has been handed over.
        self._paused = False
        self._on_empty: list[Callable[[Any], object]] = []
        with ExitStack() as undo:
            if not isinstance(address, socket.socket | int):
                socks = listen(address, reuse_port, backlog, mode, undo)
            elif mode is None:
                socks = [undo.enter_context(adopt_listening(address))]
            else:
                raise ValueError("mode is for a socket file that the listener makes itself")
            self._addresses = [sock.getsockname() for sock in socks]
            self._doors = [_Door(loop, sock, self) for sock in socks]
            undo.callback(self._shut_doors)
            self._watch()
            self._cleanup = undo.pop_all()

    @property
    def address(self) -> Any:
        """The first of `addresses`."""
        return self._addresses[0]

    @property
    def addresses(self) -> list[Any]:
        """Each as `getsockname` gives it: with the real port, if 0 was asked for."""
        return list(self._addresses)

    @property
    def connections(self) -> int:
        """How many of its streams are open."""
        return len(self._streams)

    def pause(self) -> None:
        """Leaves new clients waiting in the kernel's backlog."""
        self._paused = True
        self._watch()

    def resume(self) -> None:
        """Undoes `pause`."""
        self._paused = False
        self._watch()

    def close(self) -> None:
        """Stops listening and removes its socket file. The streams that it has handed over stay open."""
        self._cleanup.close()
        for stream in [stream for stream, handed_over in self._streams.items() if not handed_over]:
            stream.abort()

    def close_connections(
        self, abort_after: float | None = None, on_closed: Callable[[Any], object] | None = None
    ) -> None:
        """Closes each stream once its output is flushed, and aborts those left after `abort_after` seconds.

        `on_closed(listener)` follows when none is open.
        """
        delay = time_limit("abort_after", abort_after)
        self._on_empty += [] if on_closed is None else [checked_callback(on_closed, "on_closed")]
        streams = list(self._streams)
        deadline = self._loop.call_later(delay, _abort_all, streams)
        deadline.name = "closing connections"
        self._on_empty.append(lambda _: deadline.stop())
        for stream in streams:
            stream.close() if self._streams[stream] else stream.abort()
        self._tell_if_empty()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Listener on {self.address!r}, {self.connections} connections>"

    def _watch(self) -> None:
        """At the cap, clients wait in the kernel's backlog."""
        full = self._max_connections is not None and len(self._streams) >= self._max_connections
        for door in self._doors:
            door.set_accepting(not full and not self._paused)

    def _shut_doors(self) -> None:
        while self._doors:
            self._doors.pop().set_accepting(False)

    def _admit(self, connection: socket.socket) -> None:
        stream = Stream(self._loop, connection)
        stream._when_gone(self._on_stream_closed)
        self._streams[stream] = False
        if self._max_connections is not None:
            self._watch()
        if self._ssl is None:
            self._hand_over(stream, None)
        else:
            stream._secure(self._ssl, None, self._handshake_timeout, self._hand_over)

    def _hand_over(self, stream: Stream, error: Exception | None) -> None:
        if error is not None:  # Any stranger can cause this, so it is not worth a warning.
            return _log.debug("a TLS handshake on %r failed: %s", self.address, error)
        self._streams[stream] = True
        try:
            self._on_connection(self, stream)
        except BaseException:
            stream.abort()  # Nothing else would, and it would keep its place.
            raise

    def _on_stream_closed(self, stream: Stream) -> None:
        del self._streams[stream]
        self._watch()
        self._tell_if_empty()

    def _tell_if_empty(self) -> None:
        while self._on_empty and not self._streams:
            self._loop.call_soon(self._on_empty.pop(0), self)
