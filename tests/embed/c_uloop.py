"""The exported C symbols and real C structs, dressed as `reactor.uloop` so that its tests run on them."""

import ctypes
from ctypes import CFUNCTYPE, c_bool, c_int, c_int64, c_long, c_uint, c_uint8, c_uint64, c_void_p

import reactor.embed

_alive = []  # C callers own their structs.


class Struct(ctypes.Structure):
    extra_arguments = ()

    def __init__(self, **fields):
        _alive.append(self)
        for name, value in fields.items():
            setattr(self, name, value)

    def _set_cb(self, callback):
        _alive.append(
            CFUNCTYPE(None, c_void_p, *self.extra_arguments)(lambda _, *rest: callback(self, *rest))
        )
        self._cb = ctypes.cast(_alive[-1], c_void_p)

    cb = property(fset=_set_cb)


def _struct(extra_arguments, **fields):
    return type("struct", (Struct,), {"_fields_": list(fields.items()), "extra_arguments": extra_arguments})


def _c_global(kind, name):
    return property(
        lambda self: kind.in_dll(self._library, name).value,
        lambda self, value: setattr(kind.in_dll(self._library, name), "value", value),
    )


class CUloop:
    UloopFd = _struct(
        [c_uint], _cb=c_void_p, fd=c_int, eof=c_bool, error=c_bool, registered=c_bool, flags=c_uint8
    )
    UloopProcess = _struct([c_int], _list=c_void_p * 2, pending=c_bool, _cb=c_void_p, pid=c_int)
    UloopInterval = _struct([], _cb=c_void_p, expirations=c_uint64, _private=c_int64 * 2)
    UloopSignal = _struct(
        [],
        _list=c_void_p * 2,
        _orig=c_long * (19 if ctypes.sizeof(c_long) == 8 else 35),
        pending=c_bool,
        _cb=c_void_p,
        signo=c_int,
    )

    class UloopTimeout(_struct([], _list=c_void_p * 2, pending=c_bool, _cb=c_void_p, _time=c_long * 2)):
        @property
        def time(self):
            return self._time[0] + self._time[1] / 1e6

        @time.setter
        def time(self, seconds):
            self._time[:] = divmod(int(seconds * 1e6), 1_000_000)

    uloop_cancelled = _c_global(c_bool, "uloop_cancelled")
    uloop_handle_sigchld = _c_global(c_bool, "uloop_handle_sigchld")
    _hook = _c_global(c_void_p, "uloop_fd_set_cb")

    def __init__(self, loader):
        """`loader` is CDLL, which calls without the GIL, or PyDLL, which keeps it."""
        reactor.embed.export_uloop()
        self._library = loader(None)
        self._library.uloop_timeout_remaining64.restype = self._library.uloop_interval_remaining.restype = (
            c_int64
        )
        self._library.uloop_cancelling.restype = c_bool

    def _set_hook(self, hook):
        _alive.append(
            CFUNCTYPE(None, ctypes.POINTER(self.UloopFd), c_uint)(lambda u, flags: hook(u[0], flags))
        )
        self._hook = ctypes.cast(_alive[-1], c_void_p).value

    uloop_fd_set_cb = property(fset=_set_hook)

    def __getattr__(self, name):
        function = getattr(self._library, name)
        return lambda *arguments: function(
            *(ctypes.byref(a) if isinstance(a, Struct) else a for a in arguments)
        )

    def uloop_run(self):
        return self.uloop_run_timeout(-1)

    def uloop_end(self):
        self.uloop_cancelled = True
