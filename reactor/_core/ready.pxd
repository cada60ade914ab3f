cimport cython
from cpython.ref cimport PyObject
from reactor._core cimport native as c

@cython.trashcan(True)
cdef class Entry:
    cdef Entry _next
    cdef PyObject *_previous  # Borrowed: the ring owns its entries through `_next`.
    cdef int _priority
    # These belong to subclasses. Here they fill padding, which keeps a timer within 128 bytes.
    cdef char _active, _background, _hidden, _in_heap

    cdef _fire(self)
    @cython.final
    cdef void _unqueue(self) noexcept

@cython.final
cdef class Lane(Entry):
    cdef Entry pop(self)

cdef inline void begin_ring(Entry entry) noexcept:
    entry._next = entry
    entry._previous = <PyObject *>entry

@cython.nonecheck(False)
cdef inline void link_before(Entry following, Entry entry) noexcept:
    entry._previous = following._previous
    following._previous = <PyObject *>entry
    entry._next = following
    (<Entry>entry._previous)._next = entry

@cython.nonecheck(False)
cdef inline void unlink(Entry entry) noexcept:
    entry._next._previous = entry._previous
    c.prefetch(<PyObject *>entry._next._next)  # In a pass, the next unlink writes to it.
    (<Entry>entry._previous)._next = entry._next
    entry._next = None

@cython.nonecheck(False)
cdef inline void splice(Entry onto, Entry source) noexcept:
    cdef Entry first = source._next, last = <Entry>source._previous
    first._previous = onto._previous
    (<Entry>onto._previous)._next = first
    onto._previous = <PyObject *>last
    last._next = onto
    begin_ring(source)

@cython.final
cdef class ReadyQueue:
    cdef object _by_priority
    cdef list _lanes
    cdef Lane _usual, _later

    cdef prepare(self, int priority)
    cdef int push(self, Entry entry) except -1
    @cython.locals(lane=Lane)
    cdef push_front(self, Entry entry)
    cdef void defer(self, Entry entry) noexcept
    cdef int begin_turn(self) except -1
    @cython.locals(lane=Lane)
    cdef Lane most_urgent(self)
    cdef bint has_deferred(self) noexcept
    cdef bint has_work(self) except -1
    @cython.locals(lane=Lane, entry=Entry)
    cdef list entries(self)
