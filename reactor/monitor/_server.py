"""The thread that answers for all of a process's monitors, so that a loop which is stuck can still be asked.

It blocks every signal, so it makes no handler necessary, and it sleeps until a client comes.
"""

import importlib.util
import json
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from reactor._core.api import start_deaf_thread
from reactor.monitor._socket import EVERYTHING, address_of, peer_of

_MOST_CLIENTS = 16  # Beyond it the oldest is dropped, so those that stall cannot keep others out.
_WATCHERS_IN_A_SUMMARY = 50
_SHARE = 20  # An answer is used again until this many times its cost has passed.
_REST = 0.002  # After each client. A flood of them then takes little of the GIL.

_T = TypeVar("_T")
_log = logging.getLogger("reactor")


def _own_select() -> Any:
    """gevent and eventlet replace or remove `select.poll`, even if they leave threads alone."""
    spec: Any = importlib.util.find_spec("select")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


select = _own_select()


class _Server:
    def __init__(self) -> None:
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        # With what each is still owed.
        self._clients: dict[int, tuple[socket.socket, memoryview | None]] = {}
        self._kept: dict[object, tuple[float, Any]] = {}  # Each with when it goes stale.
        self._kept_for: list[int] = []  # The ids of the monitors.
        self._poll, self._ended = select.poll(), threading.Event()
        try:
            self._listener.bind(address_of(os.getpid()))
            self._listener.listen()
            self._poll.register(self._listener, select.POLLIN)
            start_deaf_thread("reactor monitor", self._serve)
        except BaseException:
            self._listener.close()
            raise

    def stop(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)  # The thread sees that as a hang-up.
        self._ended.wait(1)

    def close(self) -> None:
        for sock in [self._listener, *(client for client, _ in self._clients.values())]:
            sock.close()

    def _serve(self) -> None:
        try:
            while True:
                for fd, events in self._poll.poll():
                    if fd == self._listener.fileno() and events & select.POLLHUP:
                        return
                    if fd == self._listener.fileno():
                        self._accept()
                    elif fd in self._clients:
                        self._attend(fd)
        finally:
            self.close()
            self._ended.set()

    def _accept(self) -> None:
        time.sleep(_REST)
        try:
            client = self._listener.accept()[0]
        except OSError:  # Such as having no descriptor, which may pass.
            return time.sleep(50 * _REST)
        if peer_of(client)[1] not in (0, os.geteuid()):
            return client.close()
        client.setblocking(False)
        if len(self._clients) >= _MOST_CLIENTS:
            self._drop(next(iter(self._clients)))
        self._clients[client.fileno()] = client, None
        self._poll.register(client, select.POLLIN)

    def _attend(self, fd: int) -> None:
        client, owed = self._clients[fd]
        try:
            if owed is None:
                owed = memoryview(self._answer(question) if (question := client.recv(1)) else b"")
                self._poll.modify(fd, select.POLLOUT)
            with suppress(BlockingIOError):
                owed = owed[client.send(owed, socket.MSG_NOSIGNAL) :]
        except BlockingIOError:
            return
        except Exception as error:
            if not isinstance(error, OSError):
                _log.exception("the monitor could not answer")
            owed = None
        self._clients[fd] = client, owed
        if not owed:
            self._drop(fd)

    def _answer(self, question: bytes) -> bytes:
        """The watchers are kept apart: a long list is kept for seconds, and a stuck callback cannot wait."""
        monitors, most = list(_monitors), None if question == EVERYTHING else _WATCHERS_IN_A_SUMMARY
        if self._kept_for != list(map(id, monitors)):
            self._kept_for, self._kept = list(map(id, monitors)), {}
        watchers = self._keep(
            ("watchers", most), lambda: [_members(each._watchers(most)) for each in monitors]
        )

        def join() -> bytes:
            pairs = zip(monitors, watchers, strict=True)
            return b"[%b]" % b",".join(b"{%b,%b}" % (_members(each._figures()), rows) for each, rows in pairs)

        return self._keep(("answer", most), join)

    def _keep(self, key: object, make: Callable[[], _T]) -> _T:
        if key not in self._kept or time.monotonic() >= self._kept[key][0]:
            began, made = time.thread_time(), make()
            self._kept[key] = time.monotonic() + _SHARE * (time.thread_time() - began), made
        kept: _T = self._kept[key][1]
        return kept

    def _drop(self, fd: int) -> None:
        self._poll.unregister(fd)
        self._clients.pop(fd)[0].close()


def _members(part: dict[str, Any]) -> bytes:
    """As JSON, without the braces."""
    return json.dumps(part).encode()[1:-1]


_monitors: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
_server: _Server | None = None
_lock = threading.RLock()


def add(monitor: object) -> None:
    global _server
    with _lock:
        try:
            _server = _server or _Server()
        # Anyone can take the name first, which must not keep a service from running.
        except OSError as error:
            _log.warning("the monitor cannot be inspected from outside: %s", error)
        _monitors[monitor] = None


def remove(monitor: object) -> None:
    global _server
    with _lock:
        _monitors.pop(monitor, None)
        if not _monitors and _server is not None:
            server, _server = _server, None
            server.stop()


def _leave_to_parent() -> None:
    global _server, _lock
    if _server is not None:
        _server.close()
    _server, _lock = None, threading.RLock()
    _monitors.clear()


os.register_at_fork(after_in_child=_leave_to_parent)
