"""connect, Listener and Datagram for coroutines."""

from __future__ import annotations

import asyncio
import socket
from typing import TYPE_CHECKING, Any

from reactor import service
from reactor.service import Address
from reactor.service.aio._pull import SENDS_IN_A_TURN, Changes, Source, native_loop
from reactor.service.aio._stream import Stream

if TYPE_CHECKING:
    from ssl import SSLContext


async def connect(
    address: Address,
    *,
    timeout: float | None = 30.0,
    ssl: SSLContext | None = None,
    server_hostname: str | None = None,
    handshake_timeout: float | None = 10.0,
) -> Stream:
    """Returns the Stream, after the handshake if there is `ssl`. `timeout` covers everything."""
    outcome: list[service.Stream | BaseException | None] = []
    loop, changes = native_loop("connect"), Changes("connect")

    def on_connect(twin: service.Stream | None, error: BaseException | None) -> None:
        outcome.append(twin or error)
        changes.announce()

    connecting = service.connect(
        loop,
        address,
        on_connect,
        timeout=timeout,
        ssl=ssl,
        server_hostname=server_hostname,
        handshake_timeout=handshake_timeout,
    )
    try:
        await changes.until(lambda: outcome)
    except BaseException:
        connecting.cancel()
        # It came in the same turn as the cancellation.
        if outcome and isinstance(outcome[0], service.Stream):
            outcome[0].abort()
        raise
    if isinstance(result := outcome.pop(), service.Stream):
        return Stream._around(result)
    raise result or ConnectionAbortedError(f"cannot connect to {address!r}")


class Listener(Source[Stream]):
    """Listens at once.

    `async for stream in listener` accepts each client, and the others wait in the backlog.
    """

    _twin: service.Listener

    def __init__(
        self,
        address: Address | socket.socket | int,
        *,
        max_connections: int | None = None,
        reuse_port: bool = False,
        backlog: int = socket.SOMAXCONN,
        ssl: SSLContext | None = None,
        handshake_timeout: float | None = 10.0,
        mode: int | None = None,
    ) -> None:
        super().__init__()
        self._twin = service.Listener(
            self._loop,
            address,
            lambda _, twin: self._put(Stream._around(twin)),
            max_connections=max_connections,
            reuse_port=reuse_port,
            backlog=backlog,
            ssl=ssl,
            handshake_timeout=handshake_timeout,
            mode=mode,
        )
        self._twin._on_failure = self._fail
        self._twin.pause()

    @property
    def address(self) -> Any:
        """The first of `addresses`."""
        return self._twin.address

    @property
    def addresses(self) -> list[Any]:
        """Each as `getsockname` gives it: with the real port, if 0 was asked for."""
        return self._twin.addresses

    def _poll(self) -> Stream | None:
        if not self._items and not self._twin._is_listening():
            raise ValueError("the Listener is closed: its socket has failed")
        return super()._poll()

    def _close_twin(self) -> None:
        self._twin.close()
        for item in self._items:
            if isinstance(item, Stream):
                item.abort()


class Datagram(Source[tuple[bytes, Any]]):
    """Binds at once, or takes a socket over.

    Leaving its block waits for what is unsent, unless by an exception.
    """

    _twin: service.Datagram

    def __init__(
        self, address: Address | socket.socket | int, *, send_limit: int = 1 << 20, mode: int | None = None
    ) -> None:
        super().__init__()
        self._changes, self._sends_left = Changes("Datagram"), SENDS_IN_A_TURN
        self._failures: list[Exception] | None = None  # Those of the `send` in progress.
        self._twin = service.Datagram(
            self._loop, address, lambda _, *received: self._put(received), send_limit=send_limit, mode=mode
        )
        self._twin._be_driven(self._on_failure, self._changes.announce)
        self._twin.pause()

    @property
    def address(self) -> Any:
        """As `getsockname` gives it: with the real port, if 0 was asked for."""
        return self._twin.address

    async def receive(self) -> tuple[bytes, Any]:
        """Returns `(data, sender)`, as `async for` does.

        It raises an error that came in a datagram's place.
        """
        return await self._take(ValueError("the Datagram is closed"))

    async def send(self, data: bytes | bytearray | memoryview, to: Any = None) -> None:
        """Waits for room, and sends one datagram: to the connected peer, if `to` is None."""
        self._sends_left -= 1
        if self._sends_left < 0:
            await asyncio.sleep(0)
            self._sends_left = SENDS_IN_A_TURN  # Only now, so that no other task's send overtakes.
        await self._changes.until(lambda: self._try_sending(data, to))

    def _try_sending(self, data: bytes | bytearray | memoryview, to: Any) -> bool:
        self._check_open()
        failures: list[Exception] = []
        self._failures = failures
        try:
            is_taken = self._twin.send(data, to)
        finally:
            self._failures = None
        if failures:
            raise failures[0]
        return is_taken

    def _on_failure(self, error: Exception) -> None:
        if self._failures is not None:
            self._failures.append(error)
        # One stands for all until read.
        elif not any(isinstance(item, BaseException) for item in self._items):
            self._fail(error)

    def _close_twin(self) -> None:
        self._twin.close()
        self._changes.announce()

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._changes.until(lambda: exception[0] is not None or not self._twin.unsent)
        finally:
            self.close()
