"""Accepts TCP and Unix connections."""

from __future__ import annotations

import errno
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from reactor import Loop, Timer
from reactor._core.api import checked_callback, hand_to_loop, hide
from reactor._wire.acceptor import Acceptor
from reactor.service._arguments import positive, time_limit, tls_context
from reactor.service._base import Anchored, Closable
from reactor.service._net.address import Address, about
from reactor.service._net.binding import adopt_listening, listen
from reactor.service._stream.stream import Stream

if TYPE_CHECKING:
    from ssl import SSLContext

_BROKEN = (errno.EBADF, errno.EINVAL, errno.ENOTSOCK)

_log = logging.getLogger("reactor")


def _abort_all(streams: list[Stream]) -> None:
    for stream in streams:
        stream.abort()


class _ListeningSocket(Acceptor):
    """One of a listener's sockets."""

    def __init__(self, loop: Loop, sock: socket.socket, listener: Listener) -> None:
        sock.setblocking(False)
        super().__init__(loop, sock)
        self._listener, self._socket_kind = (
            listener,
            (sock.family, sock.type | socket.SOCK_NONBLOCK, sock.proto),
        )
        hide(self)

    def retry_timer(self) -> Timer:
        return hide(super().retry_timer())

    def _speaker(self) -> Listener:
        return self._listener

    def on_connection(self, fd: int, peer: object) -> None:
        self._listener._admit(socket.socket(*self._socket_kind, fd))

    def on_trouble(self, error: OSError) -> None:
        explained = about(error, "accept on", self._listener.address)
        if error.errno in _BROKEN:
            self._listener.close()
            return self._listener._raise(explained)
        _log.warning("%s; will retry", explained)


class Listener(Anchored, Closable):
    """Listens at once, and calls `on_connection(listener, stream)` for each client.

    In place of an address it takes a listening socket or descriptor, such as one from systemd. With `ssl`,
    the call follows the handshake. `mode` is for the file of a Unix socket.
    """

    def __init__(
        self,
        loop: Loop,
        address: Address | socket.socket | int,
        on_connection: Callable[[Self, Stream], object],
        *,
        max_connections: int | None = None,
        reuse_port: bool = False,
        backlog: int = socket.SOMAXCONN,
        ssl: SSLContext | None = None,
        handshake_timeout: float | None = 10.0,
        mode: int | None = None,
    ) -> None:
        super().__init__(loop)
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
            self._acceptors = [_ListeningSocket(loop, sock, self) for sock in socks]
            undo.callback(self._stop_accepting)
            self._presence.show()
            self._follow_room()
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
        self._check_thread()
        self._paused = True
        self._follow_room()

    def resume(self) -> None:
        """Undoes `pause`."""
        self._check_thread()
        self._paused = False
        self._follow_room()

    def close(self) -> None:
        """Stops listening and removes its socket file. The streams that it has handed over stay open."""
        if hand_to_loop(self._loop, self.close):
            return
        self._cleanup.close()
        for stream in [stream for stream, handed_over in self._streams.items() if not handed_over]:
            stream.abort()

    def close_connections(
        self, abort_after: float | None = None, on_closed: Callable[[Self], object] | None = None
    ) -> None:
        """Closes each stream once its output is flushed, and aborts those left after `abort_after` seconds.

        `on_closed(listener)` follows when none is open.
        """
        delay = time_limit("abort_after", abort_after)
        self._on_empty += [] if on_closed is None else [checked_callback(on_closed, "on_closed")]
        streams = list(self._streams)
        deadline = self._timer(lambda: _abort_all(streams)).start(delay)
        deadline.keep_alive = self.keep_alive
        self._on_empty.append(lambda _: deadline.stop())
        for stream in streams:
            if self._streams[stream]:
                stream.close()
            else:
                stream.abort()
        self._tell_if_empty()

    def _programs_callback(self) -> object:
        return self._on_connection

    def _about(self) -> str:
        state = ", paused" if self._paused else "" if self._presence.is_waiting else ", full"
        return f"{self.address!r}, {self.connections} connections{state}"

    def __repr__(self) -> str:
        return f"<Listener on {self.address!r}, {self.connections} connections>"

    def _follow_room(self) -> None:
        """At the cap, clients wait in the kernel's backlog."""
        full = self._max_connections is not None and len(self._streams) >= self._max_connections
        self._presence.follow(is_waiting=not full and not self._paused)
        for acceptor in self._acceptors:
            acceptor.set_accepting(not full and not self._paused)

    def _is_listening(self) -> bool:
        return bool(self._acceptors)

    def _stop_accepting(self) -> None:
        while self._acceptors:
            self._acceptors.pop().set_accepting(False)
        self._leave()

    def _admit(self, connection: socket.socket) -> None:
        stream = Stream(self._loop, connection)
        stream._owns_input = True
        stream._when_gone(self._on_stream_closed)
        self._streams[stream] = False
        if self._max_connections is not None:
            self._follow_room()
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
        self._follow_room()
        self._tell_if_empty()

    def _tell_if_empty(self) -> None:
        while self._on_empty and not self._streams:
            self._loop.call_soon(self._on_empty.pop(0), self)
