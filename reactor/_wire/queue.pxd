cimport cython
from reactor._wire cimport system
from reactor._wire.wire cimport frozen

cdef Py_ssize_t _SMALL, _PIPE_BUF

@cython.final
cdef class WriteQueue:
    cdef Py_ssize_t size, _first, _skip, _most_joined
    cdef list _pieces

    cdef add(self, data, Py_ssize_t sent)
    cdef add_parcel(self, parcel, Py_ssize_t sent)
    cdef bint starts_with_parcel(self) except -1
    @cython.locals(sent=Py_ssize_t)
    cdef Py_ssize_t write_to(self, system.file *file, writer) except -2
    @cython.locals(size=Py_ssize_t)
    cdef _forget_sent(self, Py_ssize_t sent)
