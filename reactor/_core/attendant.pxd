cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.meter cimport Meter
from reactor._core.ready cimport Entry

@cython.final
cdef class Attendant:
    cdef object error_handler, stall, _log
    cdef Meter meter
    cdef Entry _current
    cdef unsigned long _progress, _thread
    cdef bint _is_busy, _stall_sleeps
    cdef int64_t slow, _busy, _busy_since

    cdef call(self, Entry entry)
    cdef inline _fire(self, Entry entry)
    cdef _call_timed(self, Entry entry)
    cdef resume(self)
    cdef watch_for_slowness(self, int64_t nanoseconds)
    cdef watch_for_stalls(self, double timeout)
    cdef void pause(self) noexcept
    cdef double busy_time(self, bint running) noexcept
