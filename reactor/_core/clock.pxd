cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.heap cimport Heap, HeapItem

cdef int64_t whole_nanoseconds(double exact) except? -1
cdef int64_t nanoseconds(double seconds) except? -1
cdef int64_t later(int64_t time, int64_t delay) noexcept

@cython.final
cdef class Clock:
    cdef Heap heap
    cdef int id, fd, bit
    cdef int64_t _armed
    cdef bint _expired

    cdef int64_t now(self) noexcept
    cdef open(self)
    cdef close(self)
    cdef bint arm(self, bint exactly) except -1
    cdef collect(self, bint expired)

cdef class Alarm(HeapItem):
    cdef Clock _clock

    cdef _schedule(self, int64_t deadline)
    cdef _expire(self)
    cdef _advance(self)

cdef inline Alarm pop_alarm(Heap heap):
    return <Alarm>heap.pop()
