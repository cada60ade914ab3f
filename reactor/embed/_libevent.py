"""What a guest needs of libevent 2.1 that no function gives, read from its structs."""

import ctypes
from ctypes import POINTER, Structure, c_char, c_int, c_int32, c_int64, c_short, c_void_p
from typing import Any

_HAS_TIMEOUT = 1  # EVLIST_TIMEOUT
_MICROSECONDS = 0xFFFFF  # The higher bits mark a common timeout.


class _Epoll(Structure):
    _fields_ = (("events", c_void_p), ("capacity", c_int), ("fd", c_int))


class _EventHead(Structure):
    _fields_ = (("links", c_void_p * 2), ("flags", c_short))


def _base_type(event_size: int) -> Any:
    """The start of the private `struct event_base`, which is the same from 2.1.8 to 2.1.12."""

    class Signals(Structure):
        _fields_ = (
            ("event", c_char * event_size),
            ("numbers", c_int * 4),
            ("old", c_void_p),
            ("most", c_int),
        )

    class Base(Structure):
        _fields_ = (
            ("operations", c_void_p),
            ("backend", POINTER(_Epoll)),
            ("changes", c_void_p),
            ("change_counts", c_int * 2),
            ("signal_operations", c_void_p),
            ("signals", Signals),
            ("counts_and_flags", c_int * 10),
            ("running_loop", c_int),
        )

    return Base


def timeval_type(read_clock: Any) -> Any:
    """On 32-bit machines its size depends on how the library was built, so see how much that writes."""
    room = (c_int64 * 2)(-1, -1)
    read_clock(room)
    return c_int32 * 2 if room[1] == -1 else c_int64 * 2


class Insides:
    """Of one base. `c` is its libevent."""

    def __init__(self, c: ctypes.CDLL, base: c_void_p) -> None:
        self._c, self._base = c, base
        event_size = c.event_get_struct_event_size()
        self._fields = ctypes.cast(base, POINTER(_base_type(event_size))).contents
        self._timeval = timeval_type(lambda room: c.event_gettime_monotonic(base, room))
        self._deadline_offset = event_size - ctypes.sizeof(self._timeval)  # It is an event's last field.
        self._visitor = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
        self._is_posing = False
        self.epoll_fd: int = self._fields.backend.contents.fd

    def has_locking(self) -> bool:
        """Whether other threads may use the base."""
        return hasattr(self._c, "evthread_id_fn_") and bool(c_void_p.in_dll(self._c, "evthread_id_fn_"))

    def pose_as_running(self) -> None:
        """Another thread's change makes the epoll set readable only while the base seems to be running."""
        if not self._fields.running_loop:
            self._fields.running_loop = self._is_posing = True

    def stop_posing(self) -> None:
        """libevent refuses to run a base that seems to be running."""
        if self._is_posing:
            self._fields.running_loop = self._is_posing = False

    def until_next_timeout(self) -> float | None:
        """In seconds, which may be negative."""
        deadlines = []

        # The base is locked meanwhile: no other thread can free the event, and we can call nothing.
        def visit(base: int, event: int, argument: int) -> int:
            if _EventHead.from_address(event).flags & _HAS_TIMEOUT:
                deadlines.append(_seconds(self._timeval.from_address(event + self._deadline_offset)))
            return 0

        self._c.event_base_foreach_event(self._base, self._visitor(visit), None)
        if not deadlines:
            return None
        self._c.event_gettime_monotonic(self._base, now := self._timeval())
        return min(deadlines) - _seconds(now)


def _seconds(time: Any) -> float:
    return float(time[0] + (time[1] & _MICROSECONDS) / 1e6)
