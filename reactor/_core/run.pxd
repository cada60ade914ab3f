cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.io.waker cimport Waker

cdef enum:
    _UNTIL_EMPTY = 1
    _UNTIL_CALLED = 2
    _UNTIL_SETTLED = 4
    _UNTIL_IDLE = 8

cdef class Run:
    cdef readonly Run outer
    cdef readonly object owner
    cdef readonly int priority
    cdef public bint owes_result
    cdef int _until
    cdef int64_t _limit, _deadline
    cdef bint _descriptors_first, _stopped, _finishing, _cut
    cdef c.flag *_flag
    cdef c.flag[1] _own_flag
    cdef Waker _served_by
    cdef unsigned long _thread

    cpdef stop(self)
    cpdef finish(self)
    cpdef reconsider(self)
    cdef _begin(self, Run outer, Waker waker)
    cdef _end(self)
    @cython.final
    cdef void _wake(self) noexcept
    @cython.final
    cdef inline bint _is_ending(self) noexcept
    @cython.final
    cdef inline bint _may_sleep(self) noexcept
    @cython.final
    cdef int _timeout(self) noexcept
    @cython.final
    cdef bint _is_satisfied(self, bint called, bint settled) noexcept
