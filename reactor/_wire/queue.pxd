cimport cython
from reactor._wire cimport system
from reactor._wire.wire cimport frozen

cdef Py_ssize_t _SMALL

@cython.final
cdef class WriteQueue:
    cdef Py_ssize_t size, _first, _skip
    cdef list _pieces

    cdef add(self, data, Py_ssize_t sent)
    cdef add_parcel(self, parcel)
    @cython.locals(sent=Py_ssize_t)
    cdef Py_ssize_t write_to(self, int fd, int *how, writer) except -2
    @cython.locals(size=Py_ssize_t)
    cdef _forget_sent(self, Py_ssize_t sent)
