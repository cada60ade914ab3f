from libc.stdint cimport uint32_t
from reactor._core cimport native as c
from reactor._core.io.poller cimport FdWatcher

cdef enum:
    _READ = 1
    _WRITE = 2
    _EDGE = 4
    _HANGUP = 8
    _URGENT = 16

cpdef int descriptor_of(file) except? -1
cdef uint32_t _interest_in(int events) noexcept

cdef class Io(FdWatcher):
    cdef object _file
    cdef int _events
