"""uloop's structs. Each is one of the engine's watchers, with C's fields and C's way of calling back."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from reactor._core import api
from reactor._core.api import HasFileno

if TYPE_CHECKING:
    from reactor._core.api import Alarm, ChildWatcher, FdWatcher, SignalWatcher, Watcher
    from reactor.uloop._header import (
        C_BLOCKING,
        C_EDGE_TRIGGER,
        C_ERROR_CB,
        C_EVENT_BUFFERED,
        C_READ,
        C_WRITE,
    )

ULOOP_READ = C_READ
ULOOP_WRITE = C_WRITE
ULOOP_EDGE_TRIGGER = C_EDGE_TRIGGER
ULOOP_BLOCKING = C_BLOCKING
ULOOP_EVENT_BUFFERED = C_EVENT_BUFFERED
ULOOP_ERROR_CB = C_ERROR_CB
ULOOP_EVENT_MASK = C_READ | C_WRITE

Callback = Callable[..., object] | None


def optional_callback(callback: Any) -> Any:
    return None if callback is None else api.checked_callback(callback)


def _get_cb(watcher: Watcher) -> Any:
    return watcher._callback


def _set_cb(watcher: Watcher, cb: Callback) -> None:
    watcher._callback = optional_callback(cb)


_CB: Any = property(_get_cb, _set_cb, doc="The callback, or None.")


class FdHooks:
    """`uloop_fd_set_cb`, of which Python and C each have their own."""

    _hook: Callback
    _c_hook: Any

    def _announce(self, sock: UloopFd, flags: int) -> None:
        if self._c_hook and self._c_hook[0]:
            self._c_hook[0](sock._c, flags)
        if self._hook is not None:
            self._hook(sock, flags)


class UloopFd(FdWatcher):
    """UloopFd(*, cb=None, fd=0)\n--\n
    struct uloop_fd. Calls `cb(u, events)`.
    """

    cb = _CB
    _c: Any  # The fields: our own struct, or a C caller's.
    _own: Any
    _hooks: FdHooks
    _in_callback: bool

    def __cinit__(self) -> None:
        self._c = self._own

    def __init__(self, *, cb: Callable[[Self, int], object] | None = None, fd: int | HasFileno = 0) -> None:
        self._callback = optional_callback(cb)
        self._c.fd = api.descriptor_of(fd)

    def _delete(self) -> None:
        hooks = self._hooks
        try:
            hooks._announce(self, 0)
        finally:
            self._deactivate()

    def _stop(self) -> None:
        if api.is_active(self):
            api.check(api.loop_of(self))
            self._delete()

    def _detach(self) -> None:
        self._c.registered = False
        self._c.flags = 0
        self._in_callback = False
        FdWatcher._detach(self)

    def _fire(self) -> None:
        edge = api.interest_of(self) & api.EPOLLET
        if edge and self._in_callback:
            return  # A nested run. The event is not taken until the outer call returns.
        fired = self._take()
        if fired & api.EPOLLRDHUP:
            self._c.eof = True
        if fired & (api.EPOLLERR | api.EPOLLHUP):
            self._c.error = True
            if not self._c.flags & C_ERROR_CB:
                self._delete()
        events = (C_READ if fired & api.EPOLLIN else 0) | (C_WRITE if fired & api.EPOLLOUT else 0)
        if not edge:
            return self._call(events)
        self._in_callback = api.is_active(self)
        try:
            self._call(events)
        finally:
            if self._in_callback and api.has_events(self):
                self._queue_first()
            self._in_callback = False

    def _call(self, events: int) -> None:
        if self._callback is not None:
            self._callback(self, events)

    @property
    def fd(self) -> int:
        """The descriptor."""
        return int(self._c.fd)

    @fd.setter
    def fd(self, fd: int | HasFileno) -> None:
        self._c.fd = api.descriptor_of(fd)

    @property
    def eof(self) -> bool:
        """Whether the peer has ended its output."""
        return bool(self._c.eof)

    @eof.setter
    def eof(self, eof: bool) -> None:
        self._c.eof = eof

    @property
    def error(self) -> bool:
        """Whether there was an error or a hang-up."""
        return bool(self._c.error)

    @error.setter
    def error(self, error: bool) -> None:
        self._c.error = error

    @property
    def registered(self) -> bool:
        """Whether it is being watched."""
        return bool(self._c.registered)

    @registered.setter
    def registered(self, registered: bool) -> None:
        self._c.registered = registered

    @property
    def flags(self) -> int:
        """The ULOOP_* flags that it was added with."""
        return int(self._c.flags)

    @flags.setter
    def flags(self, flags: int) -> None:
        self._c.flags = flags


class UloopTimeout(Alarm):
    """UloopTimeout(*, cb=None, time=None)\n--\n
    struct uloop_timeout. Calls `cb(t)`.
    """

    cb = _CB
    _time: int

    def __init__(self, *, cb: Callable[[Self], object] | None = None, time: float | None = None) -> None:
        self._callback = optional_callback(cb)
        self._time = 0 if time is None else api.nanoseconds(time)

    def _fire(self) -> None:
        self._deactivate()
        if self._callback is not None:
            self._callback(self)

    @property
    def time(self) -> float:
        """The deadline, in seconds of `time.monotonic()`."""
        return self._time / 1e9

    @time.setter
    def time(self, seconds: float) -> None:
        self._time = api.nanoseconds(seconds)

    @property
    def pending(self) -> bool:
        """Whether it has been added, and has not been removed since."""
        return api.is_active(self)


class UloopInterval(Alarm):
    """UloopInterval(*, cb=None, expirations=0)\n--\n
    struct uloop_interval. Calls `cb(i)`. `expirations` counts periods, the missed ones too.
    """

    cb = _CB

    def __init__(self, *, cb: Callable[[Self], object] | None = None, expirations: int = 0) -> None:
        self._callback = optional_callback(cb)
        self.expirations = expirations

    def _fire(self) -> None:
        self.expirations += 1 + self._advance()
        if self._callback is not None:
            self._callback(self)


class UloopProcess(ChildWatcher):
    """UloopProcess(*, cb=None, pid=0)\n--\n
    struct uloop_process. Calls `cb(p, status)` with waitpid's status, or -1 if other code took it.
    """

    cb = _CB
    _unwatched: set[UloopProcess] | None  # Where it waits in vain, if uloop_handle_sigchld is off.

    def __init__(self, *, cb: Callable[[Self, int], object] | None = None, pid: int = 0) -> None:
        self._callback = optional_callback(cb)
        self.pid = pid

    def _detach(self) -> None:
        if self._unwatched is None:
            ChildWatcher._detach(self)
        else:
            self._unwatched.remove(self)

    def _finish(self) -> int:
        self._deactivate()
        status = api.status_of(self)
        return -1 if status is None else status

    def _fire(self) -> None:
        status = self._finish()
        if self._callback is not None:
            self._callback(self, status)

    @property
    def pending(self) -> bool:
        """Whether it has been added, and has not been removed since."""
        return api.is_active(self)


class UloopSignal(SignalWatcher):
    """UloopSignal(*, cb=None, signo=0)\n--\n
    struct uloop_signal. Calls `cb(s)` once for all the deliveries of a turn.
    """

    cb = _CB

    def __init__(self, *, cb: Callable[[Self], object] | None = None, signo: int = 0) -> None:
        self._callback = optional_callback(cb)
        self.signo = signo

    def _fire(self) -> None:
        self._dispatched()
        if self._callback is not None:
            self._callback(self)

    @property
    def pending(self) -> bool:
        """Whether it has been added, and has not been removed since."""
        return api.is_active(self)
