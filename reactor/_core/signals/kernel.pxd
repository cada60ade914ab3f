cimport cython
from posix.signal cimport sigset_t
from reactor._core cimport native as c

cdef extern from "signals.h" nogil:
    ctypedef struct rx_channel:
        int route
        bint sleeps_blocked
        sigset_t heard, guarded
        unsigned long caught, overflows

cdef unsigned *fork_counter() noexcept
cdef bint lagging() noexcept

@cython.final
cdef class Channel:
    cdef rx_channel *_c
    cdef int _eventfd, _write_fd
    cdef readonly int fd
    cdef readonly object strategy, numbers
    cdef public bint children_unsure
    cdef bint _poked
    cdef sigset_t _read

    cpdef hear(self, int signo, bint wanted)
    cpdef int read_from_signalfd(self, int signo, bint wanted) except -1
    cpdef guard(self, int signo, bint guarded, bint sleeps_blocked)
    cpdef resend(self, int signo)
    cdef bint pending(self) noexcept
    cdef int wait(self, int epoll, c.epoll_event *events, int capacity, int timeout) noexcept
    cdef list read(self, bint readable)
