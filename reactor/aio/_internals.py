"""Joins the scheduler to asyncio's own loop and transports. No other module uses asyncio's private names.

tests/aio/test_internals.py says which of them a new Python has changed.
"""

from __future__ import annotations

import asyncio
import errno
import inspect
import logging
import os
import selectors
import signal
import socket
import stat
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from reactor._core.api import (
    Child,
    JobPool,
    Loop,
    Signal,
    StrategyName,
    Watcher,
    lookup_pool,
    prepare_for_child,
)
from reactor.aio._scheduler import Scheduler

if TYPE_CHECKING:
    from reactor._transfer import receive, transmit

_asyncio: Any = asyncio  # The type stubs leave private names out.
_StockLoop = _asyncio.SelectorEventLoop
_StockSocket = _asyncio.selector_events._SelectorSocketTransport
_StockSubprocess = _asyncio.unix_events._UnixSubprocessTransport

_SOCKET_READ = 262144
# No pipe or UDP datagram holds more by default. asyncio allocates four times that for each read.
_SMALL_READ = 65536
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_ACCEPT_RETRY_DELAY = 0.1
_UNKNOWN_STATUS = 255  # asyncio's own.

_log = logging.getLogger("asyncio")


class _SocketTransport(_StockSocket):  # type: ignore[misc,valid-type]
    """asyncio's transport, with short cuts for the usual read and the usual write."""

    def _read_ready(self) -> None:
        if self._fills_buffers or self._conn_lost:
            return _StockSocket._read_ready(self)  # type: ignore[no-any-return]
        try:
            data = receive(self._sock.fileno(), True, _SOCKET_READ)
        except OSError as error:
            return self._fatal_error(error, "Fatal read error on socket transport")  # type: ignore[no-any-return]
        if data:
            try:
                self._protocol.data_received(data)
            except (SystemExit, KeyboardInterrupt):
                raise
            except BaseException as error:
                self._fatal_error(error, "Fatal error: protocol.data_received() call failed.")
        elif data is not None:
            self._read_ready__on_eof()

    def is_closing(self) -> bool:
        """The same, compiled: streams and aiohttp ask before each write."""
        return self._closing  # type: ignore[no-any-return]

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._fills_buffers = isinstance(protocol, asyncio.BufferedProtocol)
        _StockSocket.set_protocol(self, protocol)

    def write(self, data: Any) -> None:
        idle = not (self._buffer or self._conn_lost or self._eof) and self._empty_waiter is None
        if idle and type(data) is bytes and data:
            try:
                sent = transmit(self._sock.fileno(), True, data)
            except OSError as error:
                self._fatal_error(error, "Fatal write error on socket transport")
                return
            if sent == len(data):
                return
            data = memoryview(data)[sent:]
        _StockSocket.write(self, data)


class _SubprocessTransport(_StockSubprocess):  # type: ignore[misc,valid-type]
    """asyncio's transport on our reaper."""

    async def _connect_pipes(self, waiter: object) -> None:
        """asyncio does this in a task of its own, which can be cancelled apart. `launch` does it in line."""

    async def launch(self, loop: EventLoop) -> None:
        self._exited = asyncio.Event()
        popen = self._proc
        try:
            self._child = Child(loop.loop, popen, self._on_exit).start()
        except BaseException:
            with popen:
                self.close()
            raise
        try:
            connected = loop.create_future()
            await _StockSubprocess._connect_pipes(self, connected)
            connected.result()
            await asyncio.sleep(0)  # The protocol's connection_made is on its way.
        except BaseException:
            self.close()
            for pipe in filter(None, [popen.stdin, popen.stdout, popen.stderr]):
                pipe.close()
            if not loop.is_closed():
                await self._wait()
            raise

    def _on_exit(self, child: Child, returncode: int | None) -> None:
        if self._loop.is_closed():
            return
        if returncode is None:
            _log.warning(
                "other code reaped pid %d: its returncode is given as %d", child.pid, _UNKNOWN_STATUS
            )
        self._process_exited(_UNKNOWN_STATUS if returncode is None else returncode)
        self._exited.set()

    async def _wait(self) -> int:
        """Most versions of asyncio wait for the pipes too, which a grandchild may hold for ever."""
        await self._exited.wait()
        return int(self.get_returncode())

    def send_signal(self, signo: int) -> None:
        self._check_proc()
        self._child.send_signal(signo)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class _Selector:
    """All that asyncio still asks of its selector: a transport's repr says what it is polling for."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def get_key(self, fd: int) -> selectors.SelectorKey:
        if not (events := self._scheduler._selector_events(fd)):
            raise KeyError(fd)
        return selectors.SelectorKey(fd, fd, events, None)

    def close(self) -> None:
        self._scheduler._close_engine()


class EventLoop(Scheduler, asyncio.SelectorEventLoop):  # type: ignore[misc]
    """Made by `new_event_loop`."""

    _add_reader, _remove_reader = Scheduler._watch_reads, Scheduler._unwatch_reads
    _add_writer, _remove_writer = Scheduler._watch_writes, Scheduler._unwatch_writes
    _closed = True  # For the finaliser, should __init__ fail.

    def __init__(self, loop: Loop | None = None, *, signals: StrategyName | None = None) -> None:
        self._open_engine(loop, signals, self._on_watcher_error)
        self._signal_watchers: dict[int, Signal] = {}
        self._signal_calls: dict[int, tuple[Callable[[], object], Context]] = {}
        self._cancelled_waits: dict[int, Child] = {}
        self._has_executor = False
        _StockLoop.__init__(self, _Selector(self))

    def _make_self_pipe(self) -> None:
        """The engine has an eventfd for that."""

    _close_self_pipe = _make_self_pipe

    def _run_once(self) -> None:
        """`run_forever` repeats this until `_stopping`. One call is the whole run."""
        self._run_until_stopped()
        self._stopping = True

    def close(self) -> None:
        _StockLoop.close(self)
        for watcher in self._signal_watchers.values():  # A shared Loop lives on.
            watcher.stop()
        self._signal_watchers.clear()
        self._signal_calls.clear()
        # Runner takes its SIGINT handler back only if it finds it on top, and a watcher may have been there.
        runners_task = getattr(signal.getsignal(signal.SIGINT), "keywords", {}).get("main_task")
        if runners_task is not None and runners_task.get_loop() is self:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        stock: Any = self
        if not options and stock._task_factory is None and not stock._closed:
            return asyncio.Task(coro, loop=self)
        return _StockLoop.create_task(self, coro, **options)  # type: ignore[no-any-return]

    # Threads

    def set_default_executor(self, executor: Any) -> None:
        _StockLoop.set_default_executor(self, executor)
        self._has_executor = True

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        if executor is None and not self._has_executor:
            self.set_default_executor(JobPool("asyncio"))
        return _StockLoop.run_in_executor(self, executor, func, *args)

    async def getaddrinfo(
        self, host: Any, port: Any, *, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        lookup = partial(socket.getaddrinfo, host, port, family, type, proto, flags)
        return await self.run_in_executor(lookup_pool(), lookup)

    async def getnameinfo(self, sockaddr: Any, flags: int = 0) -> Any:
        return await self.run_in_executor(lookup_pool(), socket.getnameinfo, sockaddr, flags)

    # Errors and debug mode

    def set_debug(self, enabled: bool) -> None:
        self._set_debugging(bool(enabled))
        _StockLoop.set_debug(self, enabled)

    def _vet(self: Any, callback: Callable[..., object], method: str) -> None:
        if method != "call_soon_threadsafe":
            self._check_thread()
        self._check_callback(callback, method)

    def _run_debugging(self: Any, stock: Any) -> None:
        self._current_handle, started = stock, self.time()
        try:
            stock._run()
        finally:
            self._current_handle = None
        if (took := self.time() - started) >= self.slow_callback_duration:
            _log.warning("Executing %s took %.3f seconds", _asyncio.base_events._format_handle(stock), took)

    def _report_failure(self, handle: Any, callback: Any, arguments: Any, error: BaseException) -> None:
        call = _asyncio.format_helpers._format_callback_source(callback, arguments)
        context = {"message": f"Exception in callback {call}", "exception": error, "handle": handle}
        self.call_exception_handler(context)

    def _on_watcher_error(self, watcher: Watcher, error: Exception) -> None:
        context = {"message": f"Exception in the callback of {watcher!r}", "exception": error}
        self.call_exception_handler(context)

    # Signals

    def add_signal_handler(self: Any, sig: int, callback: Any, *args: Any) -> None:  # type: ignore[override]
        if asyncio.iscoroutine(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError("coroutines cannot be used with add_signal_handler()")
        self._check_signal(sig)
        self._check_closed()
        if sig not in self._signal_watchers:
            try:
                watcher = Signal(self.loop, sig, self._on_signal)
            except ValueError as error:
                raise RuntimeError(f"sig {sig} cannot be caught: {error}") from None
            watcher.keep_alive = False
            self._signal_watchers[sig] = watcher.start()
        else:
            self._signal_watchers[sig].start()  # Takes it back from `signal.signal`.
        self._signal_calls[sig] = partial(callback, *args), copy_context()

    def _on_signal(self, watcher: Signal, info: object) -> None:
        call, context = self._signal_calls[watcher.signo]
        self.call_soon(lambda: watcher.active and call(), context=context)

    def remove_signal_handler(self: Any, sig: int) -> bool:
        self._check_signal(sig)
        if sig not in self._signal_watchers:
            return False
        self._signal_watchers[sig].stop()
        del self._signal_watchers[sig], self._signal_calls[sig]
        return True

    # Transports

    def _make_socket_transport(
        self: Any, sock: Any, protocol: Any, waiter: Any = None, *, extra: Any = None, server: Any = None
    ) -> Any:
        self._ensure_fd_no_transport(sock)
        kind = _SocketTransport if type(sock) is socket.socket else _StockSocket  # It may have its own recv.
        return kind(self, sock, protocol, waiter, extra, server)

    def _make_datagram_transport(self, sock: socket.socket, *args: Any, **options: Any) -> Any:
        transport = _StockLoop._make_datagram_transport(self, sock, *args, **options)
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            transport.max_size = _SMALL_READ
        return transport

    def _make_read_pipe_transport(self, pipe: Any, *args: Any, **options: Any) -> Any:
        transport = _StockLoop._make_read_pipe_transport(self, pipe, *args, **options)
        if stat.S_ISFIFO(os.fstat(pipe.fileno()).st_mode):  # A socket's longer packet would be cut short.
            transport.max_size = _SMALL_READ
        return transport

    async def _make_subprocess_transport(self, protocol: Any, *args: Any, **options: Any) -> Any:
        prepare_for_child(self.loop)
        transport = _SubprocessTransport(self, protocol, *args, **options)
        await transport.launch(self)
        return transport

    def _start_serving(
        self: Any,
        factory: Any,
        sock: Any,
        tls: Any = None,
        server: Any = None,
        backlog: int = 100,
        *rest: Any,
    ) -> None:
        """Out of descriptors, asyncio reports and sets a timer `backlog` times over, at each attempt."""
        short, serve = False, partial(_StockLoop._accept_connection2, self)

        def watch() -> None:
            if sock.fileno() >= 0:
                self._add_reader(sock.fileno(), accept)

        def accept() -> None:
            nonlocal short
            for _ in range(max(backlog, 1)):
                try:
                    connection, address = sock.accept()
                except (BlockingIOError, ConnectionAbortedError):
                    short = False
                    return
                except OSError as error:
                    if error.errno not in _SHORTAGES:
                        raise
                    self._remove_reader(sock.fileno())
                    self.call_later(_ACCEPT_RETRY_DELAY, watch)
                    if not short:
                        short, message = True, "socket.accept() out of system resource"
                        self.call_exception_handler({"message": message, "exception": error, "socket": sock})
                    return
                connection.setblocking(False)
                self.create_task(serve(factory, connection, {"peername": address}, tls, server, *rest))

        watch()
