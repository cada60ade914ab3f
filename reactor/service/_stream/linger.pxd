cimport cython
from reactor._core cimport api
from reactor._wire cimport system
from reactor._wire.connection cimport Connection

@cython.final
cdef class Linger:
    cdef Connection _connection
    cdef object _on_done, _io, _poll
