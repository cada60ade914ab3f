"""Other loops as guests of ours: before each wait, we ask what the guest would have waited for."""

import ctypes
import select
from collections.abc import Iterable
from contextlib import ExitStack
from ctypes import byref, c_int, c_long, c_short, c_ushort, c_void_p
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
    hide,
)


class _Guest:
    """A subclass gives `_enter`, `_ask` and `_serve`."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._cleanup = loop, ExitStack()
        self._prepare = Prepare(loop, self._before_wait)
        self._prepare.name = type(self).__name__
        self._due = hide(Timer(loop, lambda _: self._serve()))

    def start(self) -> Self:
        """Starts serving the guest, and returns this object. It keeps `Loop.run` going until `stop`."""
        if not self.active:
            with ExitStack() as undo:
                undo.callback(self._prepare.start().stop)
                undo.callback(self._due.stop)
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


_EV_TIMEOUT = _COUNT_ACTIVE = 1
_EVLOOP_ONCE_NONBLOCK = 3
_COARSE_CLOCK_RETRY = 0.001  # libevent's clock may be a tick behind ours, and find its timer not yet due.
_Visitor = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)


class _EpollBackend(ctypes.Structure):
    _fields_ = (("events", c_void_p), ("capacity", c_int), ("fd", c_int))


class _Base(ctypes.Structure):
    """The start of libevent's private `struct event_base`. No function gives its epoll descriptor."""

    _fields_ = (("operations", c_void_p), ("backend", ctypes.POINTER(_EpollBackend)))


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
        self._c.event_new.restype = c_void_p
        self._base = ctypes.cast(base, ctypes.POINTER(_Base))
        version, method = (
            self._c.event_get_version().decode(),
            self._c.event_base_get_method(self._base).decode(),
        )
        if not version.startswith("2.1.") or method != "epoll":
            raise ValueError(f"the base must be libevent 2.1's, on epoll, and is {version}'s, on {method}")
        fd = self._base.contents.backend.contents.fd
        self._watchers: list[Io | Signal] = [hide(Io(loop, fd, lambda *_: self._serve()))]
        self._watchers += [hide(Signal(loop, signo, self._pass_on)) for signo in signals]

    def _enter(self, undo: ExitStack) -> None:
        self._probe = c_void_p(self._c.event_new(self._base, -1, c_short(0), None, None))
        undo.callback(self._c.event_free, self._probe)
        for watcher in self._watchers:
            undo.callback(watcher.start().stop)

    def _pass_on(self, watcher: Signal, info: SignalInfo) -> None:
        self._c.event_base_active_by_signal(self._base, info.signo)

    def _ask(self) -> float | None:
        if self._c.event_base_get_num_events(self._base, _COUNT_ACTIVE):
            return 0
        events: list[int] = []

        def collect(base: int, event: int, argument: int) -> int:
            events.append(event)  # The base is locked meanwhile, so the questions come afterwards.
            return 0

        self._c.event_base_foreach_event(self._base, _Visitor(collect), None)
        deadlines = [due for event in events if (due := self._deadline(c_void_p(event)))]
        if not deadlines:
            return None
        # Deadlines come as times of day, by a cached offset. An event due now has the same offset.
        self._c.event_add(self._probe, (c_long * 2)())
        now = self._deadline(self._probe)
        self._c.event_del(self._probe)
        return max(min(deadlines) - now, _COARSE_CLOCK_RETRY) if min(deadlines) > now else 0

    def _deadline(self, event: c_void_p) -> float:
        time = (c_long * 2)()
        return time[0] + time[1] / 1e6 if self._c.event_pending(event, c_short(_EV_TIMEOUT), time) else 0

    def _serve(self) -> None:
        if self._c.event_base_loop(self._base, _EVLOOP_ONCE_NONBLOCK) < 0:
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

    def _enter(self, undo: ExitStack) -> None:
        if not self._c.g_main_context_acquire(self._context):
            raise RuntimeError("another thread owns the GLib main context")
        undo.callback(self._c.g_main_context_release, self._context)
        undo.callback(self._unwatch)

    def _unwatch(self) -> None:
        while self._watchers:
            self._watchers.pop().stop()

    def _ask(self) -> float | None:
        self._unwatch()  # GLib does not say when a number has come to mean another file.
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
