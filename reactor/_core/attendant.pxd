cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.ready cimport Entry

@cython.final
cdef class Attendant:
    cdef object error_handler
    cdef int64_t slow, _busy, _busy_since

    cdef call(self, Entry entry)
    cdef _call_timed(self, Entry entry)
    cdef void resume(self) noexcept
    cdef void pause(self) noexcept
    cdef double busy_time(self, bint running) noexcept
