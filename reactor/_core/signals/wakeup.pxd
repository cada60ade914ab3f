cimport cython
from reactor._core cimport native as c

cdef class Wakeup

cdef Wakeup _installed
cdef bint _program_has_one

@cython.final
cdef class Wakeup:
    cdef int fd, _write_fd
    cdef tuple _numbers
    cdef unsigned long _refused_on

    cdef open(self)
    cdef close(self)
    cdef clear(self)
    cdef install(self)
    cdef _give_back(self, int programs)
    cpdef uninstall(self)
