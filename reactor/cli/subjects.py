"""The loops that `reactor compare` measures, behind the one small interface that its experiments need."""

import ctypes
import ctypes.util
import importlib
import importlib.util
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import reactor
from reactor._core.api import STRATEGIES
from reactor.service import connect

Action = Callable[[], object]
OnSignal = Callable[[reactor.SignalInfo | None], object]


class Subject(ABC):
    @abstractmethod
    def watch(self, signo: int, callback: OnSignal) -> None: ...

    @abstractmethod
    def on_readable(self, fd: int, action: Action) -> None: ...

    @abstractmethod
    def later(self, delay: float, action: Action) -> None: ...

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    def run_child(self, argv: list[str]) -> bool:
        """Starts a child and waits for it in the loop's own way. False if it has none."""
        return False

    def look_up(self, host: str, done: Action) -> None:
        """Resolves a name in the loop's own way."""
        socket.getaddrinfo(host, None)
        done()

    def caught(self) -> int | None:
        """How many signals went through a handler, if the loop counts them."""
        return None


class Reactor(Subject):
    def __init__(self, strategy: str) -> None:
        self._loop = reactor.Loop(STRATEGIES[strategy].name)
        if self._loop.signals != strategy:
            raise RuntimeError(f"the kernel does not allow {strategy}")

    def watch(self, signo: int, callback: OnSignal) -> None:
        reactor.Signal(self._loop, signo, lambda _, info: callback(info)).start()

    def on_readable(self, fd: int, action: Action) -> None:
        reactor.Io(self._loop, fd, lambda *_: action()).start()

    def later(self, delay: float, action: Action) -> None:
        reactor.Timer(self._loop, lambda _: action()).start(delay)

    def run(self) -> None:
        self._loop.run()

    def stop(self) -> None:
        self._loop.stop()

    def run_child(self, argv: list[str]) -> bool:
        reactor.spawn(self._loop, argv, lambda *_: self.stop())
        self.run()
        return True

    def look_up(self, host: str, done: Action) -> None:
        connect(self._loop, (host, 0), lambda *_: done())  # Nothing can listen on port 0.

    def caught(self) -> int:
        return self._loop.stats.signals_caught


class Asyncio(Subject):
    def __init__(self, module: str) -> None:
        self._loop = importlib.import_module(module).new_event_loop()
        self._asyncio = importlib.import_module("asyncio")

    def watch(self, signo: int, callback: OnSignal) -> None:
        self._loop.add_signal_handler(signo, callback, None)

    def on_readable(self, fd: int, action: Action) -> None:
        self._loop.add_reader(fd, action)

    def later(self, delay: float, action: Action) -> None:
        self._loop.call_later(delay, action)

    def run(self) -> None:
        self._loop.run_forever()

    def stop(self) -> None:
        self._loop.stop()

    def run_child(self, argv: list[str]) -> bool:
        process = self._loop.run_until_complete(self._asyncio.create_subprocess_exec(*argv))
        self._loop.run_until_complete(process.wait())
        return True

    def look_up(self, host: str, done: Action) -> None:
        self._loop.create_task(self._loop.getaddrinfo(host, None)).add_done_callback(lambda _: done())


class Libevent(Subject):
    _READ, _SIGNAL, _PERSIST = 0x02, 0x08, 0x10
    _CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_short, ctypes.c_void_p)

    def __init__(self) -> None:
        self._library = ctypes.CDLL(_libevent_path())
        self._library.event_base_new.restype = self._library.event_new.restype = ctypes.c_void_p
        self._base = ctypes.c_void_p(self._library.event_base_new())
        self._callbacks: list[Any] = []

    def _add(self, fd: int, what: int, action: Action, timeval: Any = None) -> None:
        self._callbacks.append(self._CALLBACK(lambda *_: action()))
        event = self._library.event_new(self._base, fd, what, self._callbacks[-1], None)
        self._library.event_add(ctypes.c_void_p(event), timeval)

    def watch(self, signo: int, callback: OnSignal) -> None:
        self._add(int(signo), self._SIGNAL | self._PERSIST, lambda: callback(None))

    def on_readable(self, fd: int, action: Action) -> None:
        self._add(fd, self._READ | self._PERSIST, action)

    def later(self, delay: float, action: Action) -> None:
        self._add(-1, 0, action, (ctypes.c_long * 2)(*divmod(int(delay * 1e6), 1_000_000)))

    def run(self) -> None:
        self._library.event_base_dispatch(self._base)

    def stop(self) -> None:
        self._library.event_base_loopbreak(self._base)


def _libevent_path() -> str | None:
    return ctypes.util.find_library("event_core-2.1") or ctypes.util.find_library("event_core")


def available() -> list[str]:
    names = [*STRATEGIES, "asyncio"]
    if importlib.util.find_spec("uvloop"):
        names.append("uvloop")
    if _libevent_path():
        names.append("libevent")
    return names


def label(name: str) -> str:
    return {"pipe": "pipe\n(uloop's way)", "socketpair": "socketpair\n(libevent's way)"}.get(name, name)


def make(name: str) -> Subject:
    if name in STRATEGIES:
        return Reactor(name)
    return Libevent() if name == "libevent" else Asyncio(name)
