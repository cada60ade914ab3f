"""The system's libevent 2.1 through ctypes, with the signatures of reactor.event."""

import ctypes
from ctypes import c_int, c_long, c_short, c_void_p

from tests.helpers import load_or_skip

_CALLBACK = ctypes.CFUNCTYPE(None, c_int, c_short, c_void_p)
_NO_CACHE_TIME, _PRECISE_TIMER = 0x08, 0x20


def _timeval(seconds):
    return None if seconds is None else (c_long * 2)(*divmod(round(seconds * 1e6), 1_000_000))


class RealLibevent:
    def __init__(self):
        self._c = load_or_skip("libevent_core-2.1.so.7")
        for name in ("event_config_new", "event_base_new_with_config", "event_new"):
            getattr(self._c, name).restype = c_void_p
        self._callbacks = []

    def __getattr__(self, name):
        return getattr(self._c, name)

    def _wrap(self, callback, arg):
        self._callbacks.append(_CALLBACK(lambda fd, what, _: callback(fd, what, arg)))
        return self._callbacks[-1]

    def event_base_new(self):
        # By default libevent reads a coarse, cached clock, which leaves the order of timeouts open.
        config = c_void_p(self._c.event_config_new())
        self._c.event_config_set_flag(config, _NO_CACHE_TIME | _PRECISE_TIMER)
        return c_void_p(self._c.event_base_new_with_config(config))

    def event_new(self, base, fd, what, callback, arg):
        event = self._c.event_new(base, int(fd), what, self._wrap(callback, arg), None)
        return event and c_void_p(event)

    def event_add(self, event, timeout):
        result = self._c.event_add(event, _timeval(timeout))
        self._c.evutil_usleep_(_timeval(1e-6))  # Its deadlines are whole microseconds: keep them apart.
        return result

    def event_active(self, event, what, calls):
        self._c.event_active(event, what, calls)

    def event_pending(self, event, what):
        return self._c.event_pending(event, what, None)

    def event_base_once(self, base, fd, what, callback, arg, timeout):
        return self._c.event_base_once(base, fd, what, self._wrap(callback, arg), None, _timeval(timeout))

    def event_base_loopexit(self, base, timeout):
        return self._c.event_base_loopexit(base, _timeval(timeout))
