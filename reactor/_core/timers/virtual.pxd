cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.state cimport LoopState, checked_loop
from reactor._core.timers.clock cimport Alarm, Clock, clocks_of

cdef class VirtualClock:
    cdef LoopState _loop
    cdef list _clocks
    cdef int64_t _elapsed
    cdef int _grace
    cdef bint _autojump

    @cython.locals(clock=Clock)
    cdef _freeze(self)
    @cython.locals(clock=Clock, alarm=Alarm)
    cdef _thaw(self)
    @cython.locals(clock=Clock)
    cdef _move(self, int64_t by)
    @cython.locals(clock=Clock, nearest=int64_t)
    cdef int64_t _until_next(self) except -1
    cdef int patience(self) except -2
    cdef int64_t jump(self, int64_t most) except -1
