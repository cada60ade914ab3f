cimport cython
from libc.stdint cimport int64_t, uint32_t
from reactor._core cimport api
from reactor._core.api cimport Alarm, FdWatcher, Loop, SignalWatcher
from reactor.event._base cimport EventBase

cdef enum:
    _EV_TIMEOUT = 0x01
    _EV_READ = 0x02
    _EV_WRITE = 0x04
    _EV_SIGNAL = 0x08
    _EV_PERSIST = 0x10
    _EV_ET = 0x20
    _EV_CLOSED = 0x80
    _EV_IO = 0x86

cdef class Event

@cython.final
cdef class _IoPart(FdWatcher):
    cdef Event _event

@cython.final
cdef class _SignalPart(SignalWatcher):
    cdef Event _event

cdef class Event(Alarm):
    cdef EventBase _base
    cdef object _arg, _file
    cdef FdWatcher _io
    cdef SignalWatcher _signal
    cdef int _number, _calls
    cdef short _what, _result, _level
    cdef char _inserted, _freed

    cdef _use_base(self, EventBase base)
    cdef Loop _usable(self)
    cdef int _add(self, bint timed, int64_t deadline) except -2
    @cython.locals(io=_IoPart, signal=_SignalPart, interest=uint32_t)
    cdef bint _insert(self) except -1
    cdef _make_active(self, int result, int calls)
    cdef _rest_if_idle(self)
    cdef _restart_timeout(self)
    cdef int _pending(self) noexcept

@cython.locals(io=_IoPart, signal=_SignalPart)
cdef Event event_behind(watcher)
