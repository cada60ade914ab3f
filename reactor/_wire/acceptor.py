"""The one accept loop."""

from __future__ import annotations

import socket
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import Timer

if TYPE_CHECKING:
    from reactor._core.api import FdWatcher, Loop
    from reactor._wire import system

_ACCEPTS_IN_A_TURN = 64
_RETRY_DELAY = 0.1
_Socket = socket.socket


class Acceptor(FdWatcher):
    """Accepts from a listening socket that does not block. A subclass overrides the two `on_` methods."""

    _peer: api.Pointer[system.address]
    _wanted: bool
    _in_trouble: bool
    _has_older_clients: bool  # Some may have connected before we took the socket over.

    def __init__(self, loop: Loop, sock: socket.socket) -> None:
        api.check(loop)
        self._bind(loop)
        self._engine, self.socket = loop, sock
        self._retry: Timer | None = None
        system.disable_nagle(sock.fileno())  # Accepted sockets inherit that, if they connect from now on.
        self._has_older_clients = system.is_readable(sock.fileno())

    def on_connection(self, fd: int, peer: Any) -> None:
        """Takes over `fd`. `peer` is None unless the family is one of the Internet's."""
        raise NotImplementedError

    def on_trouble(self, error: OSError) -> None:
        """Called once for each spell of failures, such as one without descriptors."""
        raise NotImplementedError

    def set_accepting(self, wanted: bool) -> None:
        """While it is not, clients wait in the kernel's backlog."""
        self._wanted = wanted
        if api.is_inherited(self._engine):
            return  # The epoll set is the parent's.
        if not wanted:
            self._stop()
            if self._retry is not None:
                self._retry.stop()
        elif not api.is_active(self) and (self._retry is None or not self._retry.active):
            api.check(api.loop_of(self))
            self._watch(self.socket.fileno(), api.EPOLLIN)

    def resume(self) -> None:
        """After it was deactivated for a while by other means."""
        self.set_accepting(self._wanted)

    def retry_timer(self) -> Timer:
        return Timer(self._engine, lambda _: self.resume())

    def _fire(self) -> None:
        self._accept_some()

    def _accept_some(self) -> None:
        self._take()
        for _ in range(_ACCEPTS_IN_A_TURN):
            try:
                if type(self.socket) is _Socket:
                    fd = system.accept(api.fd_of(self), self._peer)
                    peer = None if fd < 0 else system.decode(self._peer)
                else:  # It may have an accept of its own.
                    accepted, peer = self.socket.accept()
                    fd = accepted.detach()
            except BlockingIOError:
                fd = -1
            except ConnectionAbortedError:
                continue
            except OSError as error:
                return self._back_off(error)
            if fd >= 0:
                if self._has_older_clients:
                    system.disable_nagle(fd)
                self.on_connection(fd, peer)
            if not api.is_active(self) or api.is_halted(self._engine):
                self._in_trouble = False
                return
            # Asking is much cheaper than an accept that fails, which has made a socket by then.
            if fd < 0 or not system.is_readable(api.fd_of(self)):
                self._in_trouble = self._has_older_clients = False
                return

    def _back_off(self, error: OSError) -> None:
        """The listener stays readable, so trying again at once would spin."""
        self._deactivate()
        self._retry = self.retry_timer().start(_RETRY_DELAY)
        self._retry.keep_alive = api.keeps_alive(self)
        if not self._in_trouble:
            self._in_trouble = True
            self.on_trouble(error)
