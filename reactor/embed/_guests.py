"""Other loops as guests of ours: before each wait, we ask what the guest would have waited for."""

import ctypes
import select
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from ctypes import byref, c_int, c_ushort, c_void_p
from typing import Self

from reactor._core.api import (
    READ,
    URGENT,
    WRITE,
    Io,
    Loop,
    NotPollableError,
    Prepare,
    Signal,
    SignalInfo,
    Timer,
    call_at_rest,
    hide,
)
from reactor.embed._libevent import Insides


class _Guest:
    """A subclass gives `_enter`, `_ask`, `_serve` and `_let_go`."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._cleanup = loop, ExitStack()
        self._prepare = Prepare(loop, self._before_wait)
        self._prepare.name = type(self).__name__
        call_at_rest(self._prepare, self._let_go)
        self._due = hide(Timer(loop, lambda _: self._serve()))

    def start(self) -> Self:
        """Starts serving the guest, and returns this object. It keeps `Loop.run` going until `stop`."""
        if not self.active:
            with ExitStack() as undo:
                undo.callback(self._prepare.start().stop)
                undo.callback(self._due.stop)
                undo.callback(self._let_go)
                self._enter(undo)
                self._cleanup = undo.pop_all()
        return self

    def stop(self) -> None:
        """Stops serving the guest. Call it before the guest is freed."""
        self._cleanup.close()

    @property
    def active(self) -> bool:
        """Whether the guest is being served."""
        return self._prepare.active

    def _before_wait(self, prepare: Prepare) -> None:
        delay = self._ask()
        self._due.stop() if delay is None else self._due.start(delay)

    def _enter(self, undo: ExitStack) -> None:
        raise NotImplementedError

    def _ask(self) -> float | None:
        """How long the guest would wait. None is for ever."""
        raise NotImplementedError

    def _serve(self) -> None:
        raise NotImplementedError

    def _let_go(self) -> None:
        """Undoes what `_ask` did to hear of other threads, since the next run may be on one of those."""
        raise NotImplementedError


_COUNT_ACTIVE = 1
_ONE_PASS = 7  # EVLOOP_ONCE, EVLOOP_NONBLOCK and, so that a wake-up is always read, EVLOOP_NO_EXIT_ON_EMPTY.
_COARSE_CLOCK_RETRY = 0.001  # libevent's clock may be a tick behind ours, and find its timer not yet due.


class LibeventGuest(_Guest):
    """Serves a C libevent's `event_base`, given as its address, from `loop`. `library` is that libevent.

    The loop watches `signals` and passes them to the base's signal events, with no handler.
    """

    def __init__(self, loop: Loop, library: ctypes.CDLL, base: int, *, signals: Iterable[int] = ()) -> None:
        super().__init__(loop)
        if not base:
            raise ValueError("base must be the address of an event_base, not a null pointer")
        # A second handle, so that the prototypes set here and the user's do not meet.
        self._c = ctypes.CDLL(library._name, handle=library._handle)
        self._c.event_get_version.restype = self._c.event_base_get_method.restype = ctypes.c_char_p
        self._base = c_void_p(base)
        version, method = (
            self._c.event_get_version().decode(),
            self._c.event_base_get_method(self._base).decode(),
        )
        if not version.startswith("2.1.") or method != "epoll":
            raise ValueError(f"the base must be libevent 2.1's, on epoll, and is {version}'s, on {method}")
        self._insides = Insides(self._c, self._base)
        self._served_on: int | None = None
        self._watchers: list[Io | Signal] = [hide(Io(loop, self._insides.epoll_fd, lambda *_: self._serve()))]
        self._watchers += [hide(Signal(loop, signo, self._pass_on)) for signo in signals]

    def _enter(self, undo: ExitStack) -> None:
        for watcher in self._watchers:
            undo.callback(watcher.start().stop)

    def _pass_on(self, watcher: Signal, info: SignalInfo) -> None:
        self._c.event_base_active_by_signal(self._base, info.signo)

    def _ask(self) -> float | None:
        if self._insides.has_locking():
            if self._served_on != threading.get_ident():
                return 0  # A pass tells the base which thread is its own.
            self._insides.pose_as_running()  # First, so that no change falls between the answer and the wait.
        if self._c.event_base_get_num_events(self._base, _COUNT_ACTIVE):
            return 0
        delay = self._insides.until_next_timeout()
        return None if delay is None else max(delay, _COARSE_CLOCK_RETRY) if delay > 0 else 0

    def _let_go(self) -> None:
        self._insides.stop_posing()

    def _serve(self) -> None:
        self._insides.stop_posing()
        self._served_on = threading.get_ident()
        if self._c.event_base_loop(self._base, _ONE_PASS) < 0:
            self.stop()
            raise RuntimeError("event_base_loop failed: the base may be running elsewhere")


_EVENTS = {select.POLLIN: READ, select.POLLOUT: WRITE, select.POLLPRI: URGENT}


class _PollFd(ctypes.Structure):
    _fields_ = (("fd", c_int), ("events", c_ushort), ("revents", c_ushort))


class GlibGuest(_Guest):
    """Serves a `GMainContext`, given as its address, from `loop`. None is GLib's default context."""

    def __init__(self, loop: Loop, context: int | None = None) -> None:
        super().__init__(loop)
        self._c = ctypes.CDLL("libglib-2.0.so.0")
        self._c.g_main_context_default.restype = c_void_p
        self._context = c_void_p(context or self._c.g_main_context_default())
        self._fds = (_PollFd * 8)()
        self._watchers: list[Io] = []
        self._owner: int | None = None

    def _enter(self, undo: ExitStack) -> None:
        self._own()  # So that `start` raises, and not the run.
        self._let_go()
        undo.callback(self._unwatch)

    def _own(self) -> None:
        """Only its owner may serve a context, and other threads wake a context only if it has one."""
        if self._owner != threading.get_ident():
            self._let_go()
            if not self._c.g_main_context_acquire(self._context):
                self.stop()
                raise RuntimeError("another thread owns the GLib main context")
            self._owner = threading.get_ident()

    def _let_go(self) -> None:
        if self._owner is not None:
            self._owner = None
            self._c.g_main_context_release(self._context)

    def _unwatch(self) -> None:
        while self._watchers:
            self._watchers.pop().stop()

    def _ask(self) -> float | None:
        self._unwatch()  # GLib does not say when a number has come to mean another file.
        self._own()
        priority, timeout = c_int(), c_int()
        if self._c.g_main_context_prepare(self._context, byref(priority)):
            return 0
        query = self._c.g_main_context_query
        while (count := query(self._context, priority, byref(timeout), self._fds, len(self._fds))) > len(
            self._fds
        ):
            self._fds = (_PollFd * count)()
        for wanted in self._fds[:count]:
            if wanted.fd >= 0:
                events = sum(ours for theirs, ours in _EVENTS.items() if wanted.events & theirs)
                try:
                    watcher = hide(Io(self._loop, wanted.fd, lambda *_: self._serve()))
                    self._watchers.append(watcher.start(events or URGENT))  # A hang-up is always reported.
                except (NotPollableError, OSError):  # To poll(2), a regular or closed file is always ready.
                    return 0
        return None if timeout.value < 0 else timeout.value / 1000

    def _serve(self) -> None:
        self._unwatch()
        self._c.g_main_context_iteration(self._context, False)
