cimport cython

@cython.final
cdef class Framer:
    cdef bytearray buffer
    cdef bytes separator
    cdef Py_ssize_t size, _searched

    cdef choose(self, bytes separator, Py_ssize_t size)
    cdef bint is_whole(self, bytes data, Py_ssize_t limit) except -1
    @cython.locals(end=Py_ssize_t, found=Py_ssize_t)
    cdef bytes take(self, Py_ssize_t limit, bint unfinished_too, bint is_message)
    cdef Py_ssize_t _split_separator(self, Py_ssize_t end) except -1
