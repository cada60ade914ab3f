cimport cython
from reactor._core cimport native as c
from reactor._core.signals.kernel cimport fork_counter

@cython.final
cdef class Atomically:
    cdef int _depth
    cdef bint _was_collecting

    cdef void begin(self) noexcept
    cdef void end(self) noexcept

cdef Atomically atomically

@cython.final
cdef class PerProcess:
    cdef object _make, _value
    cdef unsigned _forks

    cpdef get(self)
