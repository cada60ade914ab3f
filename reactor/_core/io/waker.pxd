cimport cython
from reactor._core cimport native as c

@cython.final
cdef class Waker:
    cdef int fd, _number
    cdef bint is_raised

    cdef open(self)
    cdef close(self)
    cdef void wake(self) noexcept
    cdef void clear(self) noexcept
