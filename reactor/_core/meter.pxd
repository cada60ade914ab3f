cimport cython
from libc.stdint cimport int64_t, uint64_t
from reactor._core cimport native as c
from reactor._core.ready cimport Entry
from reactor._core.timers.clock cimport Alarm

cdef int64_t _FIRST_BOUND, _SLEPT, _ALWAYS_NAMED, _WINDOW
cdef int _BUCKETS, _LONGEST_STRIDE, _MOST_NAMES

@cython.final
cdef class Meter:
    cdef readonly object listener
    cdef readonly int64_t began_at, lag_sum, worst_lag
    cdef uint64_t[16] _counts
    cdef dict _by_name
    cdef int64_t _polled_at, _ready_at, _waiting_since, _window_ends
    cdef int _stride, _until_sample, _in_window
    cdef unsigned _chance

    cdef void begin_wait(self) noexcept
    cdef void end_wait(self) noexcept
    @cython.locals(began=int64_t, took=int64_t, weight=int)
    cdef call(self, Entry entry)
    @cython.locals(alarm=Alarm, lag=int64_t, late=int64_t, bound=int64_t, bucket=int)
    cdef _note_lag(self, Entry entry, int64_t began)
    cdef int _next_weight(self, int64_t now) noexcept
    cdef _charge(self, name, int64_t took, int weight)
