cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.children.reaper cimport reaper_of
from reactor._core.io.poller cimport poller_of
from reactor._core.state cimport LoopState, checked_loop
from reactor._core.timers.clock cimport Alarm, Clock, clocks_of

cdef class VirtualClock:
    cdef LoopState _loop
    cdef list _clocks
    cdef object _start, _log
    cdef int64_t _elapsed, _held_since
    cdef int _grace
    cdef bint _autojump, _has_warned

    @cython.locals(clock=Clock)
    cdef _freeze(self)
    @cython.locals(clock=Clock)
    cdef _thaw(self)
    @cython.locals(alarm=Alarm)
    cdef _shift(self, Clock clock, int64_t by)
    @cython.locals(clock=Clock)
    cdef _move(self, int64_t by)
    @cython.locals(clock=Clock, nearest=int64_t)
    cdef int64_t _until_next(self) except -1
    cdef int patience(self) except -2
    cdef list _unfinished_jobs(self)
    cdef int _wait_for(self, list jobs) except -2
    cdef int64_t jump(self, int64_t most) except -1
