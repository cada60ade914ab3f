# cython: binding=True
"""The loop's `sock_*` coroutines.

Each waits for readiness and then makes its call itself, so that one which is cancelled has taken nothing.
"""

from __future__ import annotations

import _socket
import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import name_of
from reactor.aio._patches import Skipped, Socket
from reactor.aio._scheduler import Scheduler

if TYPE_CHECKING:
    from reactor._core.api import FdWatcher
    from reactor._wire import system

_MOST_WITHOUT_YIELDING = 32  # A socket that is always ready would otherwise starve the loop.
_BACKLOG_RETRY = 0.01
_Socket, _parse = Socket, socket.inet_pton
_RECV, _SEND, _CONNECT = Skipped(Socket, "recv"), Skipped(Socket, "send"), Skipped(Socket, "connect")
_INET, _INET6 = socket.AF_INET, socket.AF_INET6


def numeric_family(host: Any) -> int:
    """The family of an address that needs no lookup, or 0."""
    if type(host) is not str:
        return 0
    family = _INET6 if ":" in host else _INET
    try:
        _parse(family, host)
    except (OSError, ValueError):
        return 0
    return family


class _TwoTurns:
    def __await__(self) -> Any:
        yield
        yield


_TWO_TURNS = _TwoTurns()


class _Waiter(FdWatcher):
    """It stays for one more turn after waking its task, which usually waits for the same socket again."""

    _future: Any
    _socket: Any
    _table: dict[int, _Waiter]
    drained: bool  # The last read left nothing, so another would only block.

    def _fire(self) -> None:
        future = self._future
        if future is None or future.done():
            self.retire()
        elif self._take():
            self._future = None
            future.set_result(None)
            self._queue_later()

    def _kind(self) -> str:
        return "socket"

    def _identity(self) -> tuple[str, str, str]:
        return self._kind(), self._subject(), name_of(self._future)

    def is_in(self, *tables: dict[int, _Waiter]) -> bool:
        return any(table is self._table for table in tables)

    def retire(self) -> None:
        if self._table.get(api.fd_of(self)) is self:
            del self._table[api.fd_of(self)]
        self._deactivate()

    def _on_evicted(self) -> None:
        self.retire()
        if self._future is not None and not self._future.done():
            self._future.set_exception(OSError(errno.EBADF, "the socket was closed while being waited for"))


class Sockets(Scheduler):
    _streak: int  # Calls since one last yielded.
    _file: api.Pointer[system.file]

    def __cinit__(self) -> None:
        self._read_waiters: dict[int, _Waiter] = {}
        self._write_waiters: dict[int, _Waiter] = {}

    def _serves(self, watcher: Any) -> bool:
        return isinstance(watcher, _Waiter) and watcher.is_in(self._read_waiters, self._write_waiters)

    def _vet_socket(self, sock: Any) -> None:
        if type(sock) is not _Socket and isinstance(sock, ssl.SSLSocket):
            raise TypeError("Socket cannot be of type SSLSocket")
        if self._debugging and sock.gettimeout() != 0:
            raise ValueError("the socket must be non-blocking")

    def _as_file(self, sock: Any) -> api.Pointer[system.file]:
        """Good for one call, which must follow at once."""
        self._file[0].fd, self._file[0].kind = sock.fileno(), system.STREAM_SOCKET
        return self._file

    def _is_greedy(self) -> bool:
        self._streak = (self._streak + 1) % _MOST_WITHOUT_YIELDING
        return self._streak == 0

    def _wait_for(self, sock: Any, interest: int) -> _Waiter:
        """Await the result's future, and retire it if that is cancelled."""
        fd = sock.fileno()
        table = self._read_waiters if interest == api.EPOLLIN else self._write_waiters
        waiter = table.get(fd)
        if waiter is None or waiter._socket is not sock or waiter._future is not None:
            if waiter is not None and waiter._future is None:
                waiter.retire()
            self._check_usable()
            self._refuse_if_transports(fd)
            waiter = _Waiter.__new__(_Waiter)
            api.bind_in_background(waiter, self._engine)
            waiter._socket, waiter._table = sock, table
            waiter._watch(fd, interest)
            table[fd] = waiter
        waiter._take()  # What was collected before the last call may have been used up by it.
        waiter._future = self.create_future()
        self._streak = 0
        return waiter

    async def _until_ready(self, sock: Any, interest: int) -> None:
        waiter: _Waiter = self._wait_for(sock, interest)
        try:
            await waiter._future
        except BaseException:
            waiter.retire()
            raise

    async def _attempt(self, sock: Any, interest: int, call: Callable[[], Any]) -> Any:
        self._vet_socket(sock)
        if self._is_greedy():
            await asyncio.sleep(0)
        while True:
            try:
                return call()
            except (BlockingIOError, InterruptedError):
                pass
            await self._until_ready(sock, interest)

    async def sock_recv(self, sock: Any, n: int) -> Any:
        """`_attempt`, without its frames and exceptions."""
        if type(sock) is not _Socket or not _RECV.is_untouched() or not 0 < n <= system.MOST_READ:
            return await self._attempt(sock, api.EPOLLIN, partial(sock.recv, n))
        self._vet_socket(sock)
        fd = sock.fileno()
        waiter = _as_waiter(self._read_waiters.get(fd))
        data = None
        if waiter is None or not waiter.drained or waiter._socket is not sock:
            if self._is_greedy():
                await asyncio.sleep(0)
            data = system.receive(self._as_file(sock), n, False)
        while data is None:
            waiter = self._wait_for(sock, api.EPOLLIN)
            try:
                await waiter._future
            except BaseException:
                waiter.retire()
                raise
            data = system.receive(self._as_file(sock), n, False)
        if waiter is not None:
            waiter.drained = len(data) < n
        return data

    async def sock_recv_into(self, sock: Any, buf: Any) -> Any:
        return await self._attempt(sock, api.EPOLLIN, lambda: sock.recv_into(buf))

    async def sock_recvfrom(self, sock: Any, bufsize: int) -> Any:
        return await self._attempt(sock, api.EPOLLIN, lambda: sock.recvfrom(bufsize))

    async def sock_recvfrom_into(self, sock: Any, buf: Any, nbytes: int = 0) -> Any:
        return await self._attempt(sock, api.EPOLLIN, lambda: sock.recvfrom_into(buf, nbytes or len(buf)))

    async def sock_sendto(self, sock: Any, data: Any, address: Any) -> Any:
        return await self._attempt(sock, api.EPOLLOUT, lambda: sock.sendto(data, address))

    async def sock_accept(self, sock: Any) -> Any:
        connection, address = await self._attempt(sock, api.EPOLLIN, sock.accept)
        connection.setblocking(False)
        return connection, address

    async def sock_sendall(self, sock: Any, data: Any) -> None:
        self._vet_socket(sock)
        sent = 0
        if type(sock) is _Socket and type(data) is bytes and _SEND.is_untouched():
            sent = system.transmit(self._as_file(sock), data)
            if sent == len(data):
                if self._is_greedy():
                    await asyncio.sleep(0)
                return
        rest = memoryview(data).cast("B")[max(sent, 0) :]
        while rest := rest[await self._attempt(sock, api.EPOLLOUT, partial(sock.send, rest)) :]:
            pass

    async def sock_connect(self, sock: Any, address: Any) -> None:
        self._vet_socket(sock)
        family = sock.family
        if family in (socket.AF_INET, socket.AF_INET6):
            host, port = address[:2]
            if numeric_family(host) != family or type(port) is not int:
                lookup = self.getaddrinfo(host, port, family=family, type=sock.type, proto=sock.proto)  # type: ignore[attr-defined]
                address = (await lookup)[0][4]
        await self._connect(sock, address)

    async def _connect(self, sock: Any, address: Any) -> Any:
        """Returns the peer's address, if it has come by that."""
        if self._is_greedy():
            await asyncio.sleep(0)
        while (code := _try_connect(sock, address)) == errno.EAGAIN:
            await asyncio.sleep(_BACKLOG_RETRY)  # A Unix listener is full. epoll will not say when that ends.
        if code in (errno.EINPROGRESS, errno.EINTR):
            if (peer := system.name(sock.fileno(), True)) is not None:
                # On loopback it is usually complete already. Hearing that from epoll would take two turns,
                # and programs count on being able to cancel in them.
                await _TWO_TURNS
                return peer
            await self._until_ready(sock, api.EPOLLOUT)
            if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, f"Connect call failed {address}")
        elif code:
            raise OSError(code, os.strerror(code))
        return None


def _as_waiter(found: Any) -> _Waiter | None:
    return found  # type: ignore[no-any-return]


def _try_connect(sock: Any, address: Any) -> int:
    if type(sock) is _socket.socket or (type(sock) is _Socket and _CONNECT.is_untouched()):
        return sock.connect_ex(address)  # type: ignore[no-any-return]
    try:
        sock.connect(address)
    except (BlockingIOError, InterruptedError) as error:
        return error.errno or errno.EINPROGRESS
    return 0
