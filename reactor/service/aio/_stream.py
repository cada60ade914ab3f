"""Stream for coroutines."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from reactor import service
from reactor._core.api import HasFileno
from reactor.service.aio._pull import SENDS_IN_A_TURN, Changes, Reader, native_loop

if TYPE_CHECKING:
    from ssl import SSLObject


class Stream:
    """Takes over `file`, a descriptor or an object with `fileno()`. Leaving its block flushes and closes it.

    If an exception is passing, that aborts it instead. A read returns b"" at the end of input.
    """

    def __init__(self, file: int | HasFileno) -> None:
        self._drive(service.Stream(native_loop("Stream"), file))

    @classmethod
    def _around(cls, twin: service.Stream) -> Self:
        stream = cls.__new__(cls)
        stream._drive(twin)
        return stream

    def _drive(self, twin: service.Stream) -> None:
        self._twin, self._reader, self._changes = twin, Reader("Stream"), Changes("Stream")
        self._take_line = partial(twin._take_piece, b"\n", 0)
        self._sends_left = SENDS_IN_A_TURN
        self._is_closed = False  # By the program.
        self._has_told_failure = False
        twin._be_pulled(self._reader)
        twin.on_drain = self._changes.announce
        twin.on_close = partial(_wake_all, self._reader, self._changes)

    # Reading

    async def read_chunk(self) -> bytes:
        """Whatever has arrived: on a packet socket, one message."""
        return await self._reader.take(partial(self._twin._take_piece, None, 0))

    async def read_line(self, separator: bytes = b"\n") -> bytes:
        """A line with its separator. A piece without one met `limit`, or the end of input."""
        if separator == b"\n":
            return await self._reader.take(self._take_line)
        if not separator:
            raise ValueError("the separator cannot be empty")
        return await self._reader.take(partial(self._twin._take_piece, separator, 0))

    async def read_exactly(self, size: int) -> bytes:
        """`size` bytes. If the input ends within them it raises EOFError, and they can still be read."""
        if size == 0:  # As for a record whose length came first.
            self._check_open()
            return b""
        return await self._reader.take(partial(self._twin._take_piece, None, self._twin._checked_size(size)))

    def take_fds(self) -> list[int]:
        """The descriptors that came with what has been read from a Unix socket. They are yours to close."""
        self._check_open()
        return self._twin._take_descriptors()

    # Writing

    async def send(self, data: bytes | bytearray | memoryview) -> None:
        """Waits for room, and then takes all of `data`. If it is cancelled, it has taken none."""
        self._sends_left -= 1
        if self._sends_left < 0 or self._twin._is_congested():
            await self._wait_for_room()
        if not self._twin.write(data):
            self._check_output()

    async def send_fds(self, data: bytes, fds: Sequence[int | HasFileno]) -> None:
        """Like `send`, and passes copies of these descriptors with the first byte of `data`."""
        self._sends_left -= 1
        await self._wait_for_room()
        if not self._twin.send_fds(data, fds):
            self._check_output()

    async def _wait_for_room(self) -> None:
        if self._sends_left < 0:
            await asyncio.sleep(0)
            self._sends_left = SENDS_IN_A_TURN  # Only now, so that no other task's send overtakes.
        await self._changes.until(lambda: not self._twin._is_congested())

    def _check_output(self) -> None:
        if (failure := self._twin._why_no_output()) is not None:
            self._has_told_failure = True
            raise failure

    def write_eof(self) -> None:
        """Ends the output once it is flushed. A socket can still be read; anything else closes."""
        self._check_open()
        self._twin.write_eof()
        self._changes.announce()  # No room will come for a `send` that waits.

    # Ending

    async def aclose(self) -> None:
        """Flushes and closes. It raises if output was lost, and aborts if it is cancelled."""
        if self._is_closed:
            return
        twin, had_output = self._twin, self._twin._has_output_at_stake()
        try:
            twin.close()
            self._end_waits()
            await self._changes.until(lambda: twin.closed)
        finally:
            self.abort()
        if had_output and not self._has_told_failure and (failure := twin._failure()) is not None:
            raise failure

    def abort(self) -> None:
        """Closes now, dropping the output that the kernel has not taken."""
        self._twin.abort()
        self._end_waits()

    def _end_waits(self) -> None:
        self._is_closed = True
        self._twin._stop_being_pulled()
        _wake_all(self._reader, self._changes)

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError("the Stream is closed")

    async def __aenter__(self) -> Self:
        self._check_open()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is None:
            await self.aclose()
        else:
            self.abort()

    # Settings and state

    @property
    def limit(self) -> int:
        """The most input that is buffered, and so the longest line or record."""
        return self._twin.limit

    @limit.setter
    def limit(self, limit: int) -> None:
        self._twin.limit = limit

    @property
    def idle_timeout(self) -> float | None:
        """Seconds with nothing read or written, after which each read and send raises TimeoutError."""
        return self._twin.idle_timeout

    @idle_timeout.setter
    def idle_timeout(self, seconds: float | None) -> None:
        self._twin.idle_timeout = seconds

    @property
    def name(self) -> str | None:
        """What warnings and `Loop.describe` call it."""
        return self._twin.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._twin.name = name

    @property
    def file(self) -> Any:
        """The descriptor or object that was given."""
        return self._twin.file

    @property
    def closed(self) -> bool:
        """Whether its descriptor has been closed."""
        return self._twin.closed

    @property
    def ssl_object(self) -> "SSLObject | None":
        """With TLS, the object that knows the peer's certificate, the cipher and the ALPN protocol."""
        return self._twin.ssl_object

    @property
    def peer_credentials(self) -> service.Credentials:
        """The pid, uid and gid that the peer of a Unix socket had when it connected."""
        return self._twin.peer_credentials

    def __repr__(self) -> str:
        return repr(self._twin)


def _wake_all(reader: Reader, changes: Changes, *ignored: object) -> None:
    reader.wake()
    changes.announce()
