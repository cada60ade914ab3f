"""Connects without blocking the loop."""

import errno
import math
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from reactor import WRITE, Io, Loop, Timer
from reactor._core.api import checked_callback, lookup_pool
from reactor.service._address import Address, Endpoint, about, disable_nagle, endpoints
from reactor.service._arguments import duration
from reactor.service._stream import Stream
from reactor.service._threads import Job, run_in_thread

OnConnect = Callable[[Any, BaseException | None], object]
_BACKLOG_RETRY = 0.01
_MOST_FOR_ONE_OF_SEVERAL = 5.0


class Connecting:
    """What `connect` returns."""

    def __init__(self, loop: Loop, address: Address, on_connect: OnConnect, timeout: float) -> None:
        checked_callback(on_connect, "on_connect")
        try:
            known = endpoints(address, socket.AI_NUMERICHOST)
        except socket.gaierror:
            known = []
        self._loop, self._address, self._on_connect = loop, address, on_connect
        self._untried = known
        self._error: BaseException | None = None
        self._attempt: Io | None = None
        self._lookup: Job | None = None
        self._next = Timer(loop, lambda _: self._try_next())
        expired = TimeoutError(errno.ETIMEDOUT, f"no answer within {timeout:g} s")
        self._deadline = Timer(loop, lambda _: self._fail(expired)).start(timeout)
        self._deadline.name = f"connecting to {address!r}"
        if known:
            self._next.start(0)
        else:
            self._lookup = run_in_thread(
                loop, partial(endpoints, address), self._resolved, executor=lookup_pool()
            )

    def cancel(self) -> None:
        """`on_connect` will not be called."""
        self._deadline.stop()
        self._drop_attempt()
        if self._lookup is not None:
            self._lookup.cancel()

    def _resolved(self, found: list[Endpoint] | None, error: BaseException | None) -> None:
        self._untried, self._error = found or [], error
        self._try_next()

    def _drop_attempt(self) -> None:
        self._next.stop()
        if self._attempt is not None:
            self._attempt.stop()
            self._attempt.file.close()
            self._attempt = None

    def _try_next(self) -> None:
        self._drop_attempt()
        while self._untried:
            try:
                return self._begin(self._untried.pop(0))
            except OSError as error:
                self._error = error
                self._drop_attempt()
        self._fail(self._error)

    def _begin(self, endpoint: Endpoint) -> None:
        sock = socket.socket(endpoint[0], socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._attempt = Io(self._loop, sock, self._answered)
        code = sock.connect_ex(endpoint[1])
        if code == errno.EAGAIN:  # A Unix listener's backlog is full, and epoll will not say when it is not.
            self._untried.insert(0, endpoint)
            self._next.start(_BACKLOG_RETRY)
            return
        if code not in (0, errno.EINPROGRESS):
            raise OSError(code, os.strerror(code))
        self._attempt.start(WRITE)
        if self._untried:  # One silent address must not use up the others' time.
            share = (self._deadline.remaining or 0) / (len(self._untried) + 1)
            self._next.start(min(share, _MOST_FOR_ONE_OF_SEVERAL))

    def _answered(self, io: Io, events: int) -> None:
        if code := io.file.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._error = OSError(code, os.strerror(code))
            return self._try_next()
        io.stop()
        self._attempt = None
        self.cancel()
        disable_nagle(io.file)
        self._on_connect(Stream(self._loop, io.file), None)

    def _fail(self, error: BaseException | None) -> None:
        self.cancel()
        self._on_connect(
            None, about(error, "connect to", self._address) if isinstance(error, OSError) else error
        )


def connect(
    loop: Loop, address: Address, on_connect: OnConnect, *, timeout: float | None = 30.0
) -> Connecting:
    """Calls `on_connect(stream, None)` or `on_connect(None, error)`. A name is looked up on a thread."""
    return Connecting(
        loop, address, on_connect, math.inf if timeout is None else duration("timeout", timeout)
    )
