cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport api
from reactor._core.api cimport Alarm
from reactor._wire cimport system
from reactor._wire.connection cimport Connection

@cython.final
cdef class Idleness(Alarm):
    cdef readonly double timeout
    cdef Connection _connection
    cdef int64_t _span, _active_at
    cdef int _untaken

    cdef touch(self)
    cdef _look_later(self)
