cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.io.poller cimport Poller
from reactor._core.state cimport LoopState
from reactor._core.timers.heap cimport Heap, HeapItem

cdef enum:
    _FIRST_CLOCK = 8  # loop.pxd has the lower bits.

@cython.final
cdef class Clock:
    cdef Heap heap
    cdef int id, fd, bit, _number
    cdef int64_t _armed, frozen
    cdef bint _expired

    cdef int64_t now(self) noexcept
    cdef open(self, Poller poller)
    cdef close(self)
    cdef bint arm(self, bint exactly) except -1
    cdef void forget_armed(self) noexcept
    cdef collect(self, bint expired)

@cython.final
cdef class Clocks:
    cdef Clock monotonic
    cdef list _all
    cdef object controller, jobs

    @cython.locals(clock=Clock)
    cdef Clock get(self, int clock_id, LoopState loop)
    @cython.locals(clock=Clock)
    cdef int64_t read(self, int clock_id) except? -1
    @cython.locals(clock=Clock)
    cdef open(self, Poller poller)
    @cython.locals(clock=Clock)
    cdef close(self)
    @cython.locals(clock=Clock)
    cdef bint arm(self, bint exactly) except -1
    @cython.locals(clock=Clock)
    cdef collect(self, int own)
    @cython.locals(clock=Clock)
    cdef list watchers(self)

cdef inline Clocks clocks_of(LoopState loop):
    return <Clocks>loop._clocks

cdef class Alarm(HeapItem):
    cdef Clock _clock

    @cython.final
    cdef int64_t _now(self) except? -1
    @cython.final
    cdef inline int _set_deadline(self, int64_t deadline) except -1
    @cython.final
    cdef inline int _clear_deadline(self) except -1
    cdef _schedule(self, int64_t deadline)
    cdef _expire(self)
    cdef int64_t _advance(self) except -1

cdef inline Alarm pop_alarm(Heap heap):
    return <Alarm>heap.pop()
