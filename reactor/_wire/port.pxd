cimport cython
from libc.stdint cimport uint32_t
from reactor._core cimport api
from reactor._core.api cimport Loop
from reactor._wire.wire cimport Receiver, Wire, WireWatcher

cdef class Port(Wire):
    cdef int fd
    cdef bint _unpollable, _resting
    cdef double _rest
    cdef object _rest_timer

    @cython.final
    cdef _rest_if_stuck(self, bint is_stuck)
    @cython.final
    @cython.locals(watcher=WireWatcher)
    cdef _attach_port(self, Loop loop, Receiver receiver, int fd)
    @cython.final
    cdef uint32_t _wanted(self) except? 0xFFFFFFFFU
    @cython.final
    @cython.locals(interest=uint32_t)
    cdef _update(self)
    @cython.final
    cdef uint32_t _events(self) except? 0xFFFFFFFFU
