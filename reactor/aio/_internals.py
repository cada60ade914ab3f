"""Joins our parts to asyncio's own loop. No other module uses private names of asyncio.

tests/aio/test_internals.py says which of them a new Python has changed.
"""

from __future__ import annotations

import asyncio
import inspect
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import partial, update_wrapper
from typing import Any

from reactor._core.api import (
    Child,
    JobPool,
    Loop,
    Signal,
    StrategyName,
    Watcher,
    descriptor_of,
    lookup_pool,
    note_job,
    stand_in,
)
from reactor.aio._network import Network
from reactor.aio._patches import Skipped, Socket, UnlessPatched
from reactor.aio._sockets import Sockets
from reactor.aio._subprocess import Popen, SubprocessTransport
from reactor.aio._tls import SSLTransport, TlsOptions, add_tls
from reactor.aio._transports import SocketTransport, datagram_transport, start

_asyncio: Any = asyncio  # The type stubs leave private names out.
_StockLoop = _asyncio.SelectorEventLoop

_SENDFILE_BLOCK = 65536
_CUT_SHORT = "the transport was closed before the file had been sent"
_TLS_KEYWORDS = ("server_side", "server_hostname", "ssl_handshake_timeout", "ssl_shutdown_timeout")

_log = logging.getLogger("asyncio")

_transport: Any
for _transport, _mode in ((SocketTransport, "TRY_NATIVE"), (SSLTransport, "FALLBACK")):
    _transport._sendfile_compatible = _asyncio.constants._SendfileMode[_mode]
    _transport._start_tls_compatible = True  # aiohttp asks.


class _AdoptedPopen(Popen):  # type: ignore[misc]
    """A Popen of a child that is running already."""

    def __init__(self, args: Any, pid: int) -> None:
        super().__init__(args)
        self.pid, self._child_created = pid, True

    def _execute_child(self, *arguments: object) -> None:
        pass


class _Selector:
    """All that asyncio still asks of its selector."""

    def __init__(self, close: Callable[[], None]) -> None:
        self.close = close


class _Unpatchable(type):
    def __setattr__(cls, name: str, value: object) -> None:
        if getattr(value, "__module__", "").startswith("nest_asyncio"):
            raise RuntimeError(
                "nest_asyncio cannot patch reactor.aio's loop, whose queues are the engine's: "
                "run the inner coroutine on another thread, or use asyncio's own loop"
            )
        super().__setattr__(name, value)


class EventLoop(Network, asyncio.SelectorEventLoop, metaclass=_Unpatchable):  # type: ignore[misc]
    """An asyncio event loop on a `reactor.Loop`. Make one with `new_event_loop`."""

    _add_reader, _remove_reader = Network._watch_reads, Network._unwatch_reads
    _add_writer, _remove_writer = Network._watch_writes, Network._unwatch_writes
    _closed = True  # For the finaliser, should __init__ fail.
    _owes_result = False

    def __init__(self, loop: Loop | None = None, *, signals: StrategyName | None = None) -> None:
        self._open_engine(loop, signals, self._on_watcher_error)
        self._signal_watchers: dict[int, Signal] = {}
        self._signal_calls: dict[int, tuple[partial[object], Context]] = {}
        self._cancelled_waits: dict[int, Child] = {}
        self._has_executor = False
        _StockLoop.__init__(self, _Selector(self._close_engine))
        if type(self).time is not Network.time or type(self).call_at is not Network.call_at:
            self._clock_was_replaced()

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in ("time", "call_at"):  # `call_later` then goes through both.
            self._clock_was_replaced()

    def _make_self_pipe(self) -> None:
        """The engine has an eventfd for that."""

    _close_self_pipe = _make_self_pipe

    def run_until_complete(self, future: Any) -> Any:
        """Runs until the future is done, and returns its result."""
        earlier, self._owes_result = self._owes_result, True
        try:
            return super().run_until_complete(future)
        finally:
            self._owes_result = earlier

    def _run_once(self) -> None:
        """`run_forever` repeats this until `_stopping`. One call is the whole run."""
        self._run_until_stopped(self._owes_result)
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

    # Threads

    def set_default_executor(self, executor: Any) -> None:
        """Sets the executor that `run_in_executor(None, ...)` uses."""
        _StockLoop.set_default_executor(self, executor)
        self._has_executor = True

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        """Calls `func(*args)` on a thread, and returns a future of its result."""
        if executor is None and not self._has_executor:
            self.set_default_executor(JobPool("asyncio"))
        future = _StockLoop.run_in_executor(self, executor, func, *args)
        note_job(self.loop, future, func)
        return future

    async def shutdown_default_executor(self, *timeout: Any, **options: Any) -> None:
        note_job(self.loop, joining := self.create_future(), self.shutdown_default_executor)
        try:
            await _StockLoop.shutdown_default_executor(self, *timeout, **options)
        finally:
            joining.cancel()

    async def getaddrinfo(
        self, host: Any, port: Any, *, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        """`socket.getaddrinfo`, on threads that busy jobs cannot delay."""
        lookup = partial(socket.getaddrinfo, host, port, family, type, proto, flags)
        return await self.run_in_executor(lookup_pool(), lookup)

    async def getnameinfo(self, sockaddr: Any, flags: int = 0) -> Any:
        """`socket.getnameinfo`, on threads that busy jobs cannot delay."""
        return await self.run_in_executor(lookup_pool(), socket.getnameinfo, sockaddr, flags)

    # Errors and debug mode

    def set_debug(self, enabled: bool) -> None:
        """Turns asyncio's debug mode on or off."""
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
            self._note_duration(_asyncio.base_events._format_handle(stock), took)

    def _note_duration(self, what: object, seconds: float) -> None:
        if seconds >= self.slow_callback_duration:
            _log.warning("Executing %s took %.3f seconds", what, seconds)

    def _report_failure(self, handle: Any, callback: Any, arguments: Any, error: BaseException) -> None:
        call = _asyncio.format_helpers._format_callback_source(callback, arguments)
        context = {"message": f"Exception in callback {call}", "exception": error}
        self.call_exception_handler(context if handle is None else {**context, "handle": handle})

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
        self._signal_watchers[sig].callback = stand_in(self._on_signal, callback)

    def _on_signal(self, watcher: Signal, info: object) -> None:
        call, context = self._signal_calls[watcher.signo]
        guarded = update_wrapper(lambda: watcher.active and call(), call.func, updated=())
        self.call_soon(guarded, context=context)

    def remove_signal_handler(self: Any, sig: int) -> bool:
        self._check_signal(sig)
        if sig not in self._signal_watchers:
            return False
        self._signal_watchers[sig].stop()
        del self._signal_watchers[sig], self._signal_calls[sig]
        return True

    # Transports

    def _ensure_fd_no_transport(self, fd: Any) -> None:
        try:
            self._refuse_if_transports(descriptor_of(fd))
        except TypeError:
            raise ValueError(f"Invalid file object: {fd!r}") from None

    def _make_socket_transport(self, sock: Any, protocol: Any, waiter: Any = None, **options: Any) -> Any:
        return self._transport_on(sock, protocol, None, waiter, options.get("context"))

    def _make_ssl_transport(
        self, sock: Any, protocol: Any, context: Any, waiter: Any, /, **options: Any
    ) -> Any:
        tls = TlsOptions(context, *map(options.__getitem__, _TLS_KEYWORDS))
        return self._transport_on(sock, protocol, tls, waiter, options.get("context"))

    def _make_datagram_transport(self, sock: Any, protocol: Any, address: Any, waiter: Any) -> Any:
        self._ensure_fd_no_transport(sock)
        start(transport := datagram_transport(self, sock, protocol, address), waiter)
        return transport

    async def _make_subprocess_transport(
        self, protocol: Any, args: Any, shell: bool, /, *streams_and_bufsize: Any, **options: Any
    ) -> Any:
        transport = SubprocessTransport(self, protocol, _AdoptedPopen)
        await transport.launch(args, shell, list(streams_and_bufsize[:3]), options)
        return transport

    def _start_serving(
        self, factory: Any, sock: Any, tls: Any, server: Any, backlog: int, *limits: Any, context: Any = None
    ) -> None:
        attach, detach = server._attach, server._detach
        if sys.version_info < (3, 13):  # It only counts its transports.
            attach, detach = lambda _: server._attach(), lambda _: server._detach()
        options = TlsOptions(tls, True, None, *limits) if tls else None
        self._accept_on(sock, factory, options, context, attach, detach)

    def _stop_serving(self, sock: Any) -> None:
        self._stop_accepting(sock)
        _StockLoop._stop_serving(self, sock)

    async def start_tls(
        self,
        transport: Any,
        protocol: Any,
        sslcontext: ssl.SSLContext,
        *,
        server_side: bool = False,
        server_hostname: str | None = None,
        ssl_handshake_timeout: float | None = None,
        ssl_shutdown_timeout: float | None = None,
    ) -> Any:
        options = TlsOptions(
            sslcontext, server_side, server_hostname, ssl_handshake_timeout, ssl_shutdown_timeout
        )
        if type(transport) not in (SocketTransport, SSLTransport) or not isinstance(
            sslcontext, ssl.SSLContext
        ):
            # asyncio refuses it, or has its own TLS for another library's transport.
            keywords = dict(zip(_TLS_KEYWORDS, options[1:], strict=True))
            return await _StockLoop.start_tls(self, transport, protocol, sslcontext, **keywords)
        if transport.is_closing():
            raise ConnectionResetError("the connection was closed before TLS could start")
        early = bytearray()
        if server_side and isinstance(protocol, asyncio.StreamReaderProtocol):  # It may have read the hello.
            early = getattr(protocol._stream_reader, "_buffer", early)  # type: ignore[attr-defined]
        waiter = self.create_future()
        secured = add_tls(transport, protocol, options, waiter, True, bytes(early))
        early.clear()
        try:
            await waiter
        except BaseException:
            secured.abort()
            raise
        return secured

    async def _sendfile_native(self, transport: Any, file: Any, offset: int, count: int | None) -> int:
        with _sending_file(transport):
            sock = transport._raw_socket()
            fd = sock.fileno()
            owner = self._lend_descriptor(fd, None)
            try:
                await transport._flush()
                if transport.is_closing():
                    raise ConnectionError(_CUT_SHORT)
                return await self._send_until_lost(transport, sock, file, offset, count)
            finally:
                if not transport.is_closing():
                    self._lend_descriptor(fd, owner)

    async def _send_until_lost(self, transport: Any, sock: Any, *what: Any) -> int:
        def interrupt() -> None:
            self._unwatch_writes(sock.fileno())
            wait.reschedule(0)

        wait, transport._on_loss = asyncio.timeout(None), interrupt
        try:
            async with wait:
                return await self.sock_sendfile(sock, *what, fallback=False)
        except TimeoutError:
            if wait.expired():
                raise ConnectionError(_CUT_SHORT) from None
            raise

    async def _sendfile_fallback(self, transport: Any, file: Any, offset: int, count: int | None) -> int:
        with _sending_file(transport):
            if offset or file.seekable():
                file.seek(offset)
            sent = 0
            try:
                while size := min(count - sent, _SENDFILE_BLOCK) if count else _SENDFILE_BLOCK:
                    if not (block := await self.run_in_executor(None, file.read, size)):
                        break
                    await transport._send_block(block)
                    sent += len(block)
                return sent
            finally:
                if sent and file.seekable():
                    file.seek(offset + sent)


def _give_way_to_patches(name: str, *skipped: Skipped) -> None:
    setattr(EventLoop, name, UnlessPatched(getattr(EventLoop, name), _StockLoop, *skipped))


# asyncio's own versions of these work on this loop too, so a patch that wraps one of them can have its say.
for _method in ("getaddrinfo", "getnameinfo", *[name for name in vars(Sockets) if name.startswith("sock_")]):
    _give_way_to_patches(_method)
_give_way_to_patches("connect_read_pipe")
_give_way_to_patches("connect_write_pipe")
_give_way_to_patches(
    "create_connection",
    *(Skipped(_StockLoop, name) for name in ("_connect_sock", "_create_connection_transport")),
    *(Skipped(Socket, name) for name in ("__init__", "connect")),
    Skipped(socket, "socket"),
)


@contextmanager
def _sending_file(transport: Any) -> Iterator[None]:
    transport._begin_file()  # First: if it refuses, the file that is being sent must not notice.
    was_reading = transport.is_reading()
    transport.pause_reading()
    try:
        yield
    finally:
        transport._end_file()
        if was_reading:
            transport.resume_reading()


def hear_of_runs(listener: Callable[[object], None]) -> None:
    """Calls `listener(loop)` as any event loop begins to run, even uvloop's if that is imported later."""
    plain = _asyncio.events._set_running_loop

    def set_running_loop(loop: object) -> None:
        plain(loop)
        if loop is not None:
            listener(loop)

    _asyncio._set_running_loop = _asyncio.events._set_running_loop = set_running_loop
