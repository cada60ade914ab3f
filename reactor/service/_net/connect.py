"""Connects without blocking the loop."""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from reactor import WRITE, Io, Loop
from reactor._core.api import checked_callback, hide, lookup_pool
from reactor.service._arguments import time_limit, tls_context
from reactor.service._base import Anchored
from reactor.service._net.address import Address, Endpoint, about, disable_nagle, endpoints
from reactor.service._stream.stream import Stream
from reactor.service._threads import Job, run_in_thread

if TYPE_CHECKING:
    from ssl import SSLContext

OnConnect = Callable[[Stream | None, BaseException | None], object]
_BACKLOG_RETRY = 0.01
_ATTEMPT_DELAY = 0.25  # RFC 8305, section 5.


def _interleaved(found: list[Endpoint]) -> list[Endpoint]:
    """The families take turns, and the resolver's first choice stays first (RFC 8305, section 4)."""
    first = [endpoint for endpoint in found if endpoint[0] == found[0][0]]
    other = [endpoint for endpoint in found if endpoint[0] != found[0][0]]
    return [endpoint for pair in zip_longest(first, other) for endpoint in pair if endpoint is not None]


class Connecting(Anchored):
    """What `connect` returns."""

    def __init__(
        self,
        loop: Loop,
        address: Address,
        on_connect: OnConnect,
        timeout: float,
        secure: Callable[[Stream, Callable[[Stream, BaseException | None], None]], None] | None = None,
    ) -> None:
        checked_callback(on_connect, "on_connect")
        try:
            known = endpoints(address, socket.AI_NUMERICHOST)
        except socket.gaierror:
            known = []
        super().__init__(loop)
        self._address, self._on_connect, self._secure = address, on_connect, secure
        self._untried = known
        self._error: BaseException | None = None
        self._attempts: list[Io] = []
        self._lookup: Job | None = None
        self._shaking: Stream | None = None
        self._next = self._timer(self._try_next)
        self._deadline = self._timer(
            lambda: self._fail(TimeoutError(errno.ETIMEDOUT, f"no answer within {timeout:g} s"))
        )
        if known:
            self._next.start(0)
        else:
            lookup = partial(endpoints, address)
            self._lookup = run_in_thread(loop, lookup, self._resolved, executor=lookup_pool())
            self._lookup._hide()
        self._deadline.start(timeout)
        self._presence.show()

    def cancel(self) -> None:
        """`on_connect` will not be called."""
        self._presence.stop()
        self._deadline.stop()
        self._end_race()
        if self._lookup is not None:
            self._lookup.cancel()
        shaking, self._shaking = self._shaking, None
        if shaking is not None:
            shaking.abort()

    def __repr__(self) -> str:
        return f"<Connecting to {self._address!r}, {'active' if self._presence.active else 'over'}>"

    def _programs_callback(self) -> object:
        return self._on_connect

    def _about(self) -> str:
        return repr(self._address)

    def _resolved(self, found: list[Endpoint] | None, error: BaseException | None) -> None:
        self._untried, self._error = _interleaved(found or []), error
        self._try_next()

    def _end_race(self) -> None:
        self._next.stop()
        while self._attempts:
            self._drop(self._attempts[-1])

    def _drop(self, attempt: Io) -> None:
        self._attempts.remove(attempt)
        attempt.stop()
        attempt.file.close()

    def _try_next(self) -> None:
        """Earlier attempts go on, so a slow address can still win."""
        self._next.stop()
        while self._untried:
            try:
                return self._begin(self._untried.pop(0))
            except OSError as error:
                self._error = error
        if not self._attempts:
            self._fail(self._error)

    def _begin(self, endpoint: Endpoint) -> None:
        with ExitStack() as undo:
            sock = undo.enter_context(socket.socket(endpoint[0], socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
            code = sock.connect_ex(endpoint[1])
            if code == errno.EAGAIN:  # A Unix listener is full, and epoll will not say when that ends.
                self._untried.insert(0, endpoint)
                self._next.start(_BACKLOG_RETRY)
                return
            if code not in (0, errno.EINPROGRESS):
                raise OSError(code, os.strerror(code))
            self._attempts.append(hide(Io(self._loop, sock, self._answered)).start(WRITE))
            undo.pop_all()
        if self._untried:  # With a short timeout, each address still gets its turn.
            self._next.start(min(_ATTEMPT_DELAY, (self._deadline.remaining or 0) / (len(self._untried) + 1)))

    def _answered(self, io: Io, events: int) -> None:
        if code := io.file.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._error = OSError(code, os.strerror(code))
            self._drop(io)
            return self._try_next()
        io.stop()
        self._attempts.remove(io)
        self._end_race()
        disable_nagle(io.file)
        self._shaking = stream = Stream(self._loop, io.file)
        stream._owns_input = True
        if self._secure is None:
            self._finish(stream, None)
        else:
            stream.keep_alive = False
            self._secure(stream, self._finish)

    def _finish(self, stream: Stream, error: BaseException | None) -> None:
        if self._shaking is None:
            return
        self._shaking = None
        if error is not None:
            return self._fail(error)
        self.cancel()
        stream.keep_alive = True
        self._on_connect(stream, None)

    def _fail(self, error: BaseException | None) -> None:
        self.cancel()
        if isinstance(error, OSError) and not hasattr(error, "reason"):  # An SSLError has details to keep.
            error = about(error, "connect to", self._address)
        self._on_connect(None, error)


def connect(
    loop: Loop,
    address: Address,
    on_connect: OnConnect,
    *,
    timeout: float | None = 30.0,
    ssl: "SSLContext | None" = None,
    server_hostname: str | None = None,
    handshake_timeout: float | None = 10.0,
) -> Connecting:
    """Calls `on_connect(stream, None)` or `on_connect(None, error)`. A name is looked up on a thread.

    With `ssl` the call follows the handshake. The certificate is checked against `server_hostname`, which
    is the address's host by default. `timeout` covers everything.
    """
    limit, handshake_limit = (
        time_limit("timeout", timeout),
        time_limit("handshake_timeout", handshake_timeout),
    )
    context = tls_context(ssl, server_side=False)
    if context is None:
        if server_hostname is not None:
            raise ValueError("server_hostname needs ssl")
        return Connecting(loop, address, on_connect, limit)
    name = server_hostname or (
        address[0].partition("%")[0] if isinstance(address, tuple) and server_hostname is None else ""
    )
    if context.check_hostname and not name:
        raise ValueError(f"ssl checks the server's name, so connecting to {address!r} needs server_hostname")
    from ssl import MemoryBIO

    context.wrap_bio(MemoryBIO(), MemoryBIO(), server_hostname=name or None)  # A bad name raises here.
    return Connecting(
        loop,
        address,
        on_connect,
        limit,
        lambda stream, done: stream._secure(context, name, handshake_limit, done),
    )
