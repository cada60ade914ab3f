cimport cython
from libc.stdint cimport uint64_t
from reactor._core cimport native as c

cdef extern from "guard.h" nogil:
    ctypedef struct rx_channel:
        int route
        bint guarded
        uint64_t signals, caught, overflows

cdef unsigned *fork_counter() noexcept

@cython.final
cdef class Channel:
    cdef rx_channel *_c
    cdef int _eventfd, _write_fd
    cdef readonly int fd
    cdef readonly str strategy
    cdef readonly frozenset signals
    cdef public bint unsettled
    cdef bint _poked
    cdef list _set_aside

    cdef bint pending(self) noexcept
    cdef int wait(self, int epoll, c.epoll_event *events, int capacity, int timeout) noexcept
    cdef list read(self, bint readable)
