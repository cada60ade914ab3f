cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.timers.clock cimport Alarm, clocks_of

cdef class Timer(Alarm):
    cdef _start(self, int64_t deadline, repeat)

@cython.final
cdef class Later(Timer):
    cdef tuple _arguments
