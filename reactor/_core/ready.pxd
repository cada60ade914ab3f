cimport cython

cdef class Entry:
    cdef Entry _previous, _next
    cdef int _priority
    # These belong to subclasses. Here they fill padding, which keeps a timer within 128 bytes.
    cdef char _active, _background, _hidden, _in_heap

    cdef _fire(self)
    @cython.final
    cdef void _unqueue(self) noexcept

@cython.final
cdef class Lane(Entry):
    cdef Entry pop(self)

cdef void _insert(Entry entry, Entry previous, Entry following) noexcept

@cython.final
cdef class ReadyQueue:
    cdef object _by_priority
    cdef list _lanes
    cdef Lane _usual, _later

    cdef prepare(self, int priority)
    cdef Lane _lane(self, int priority)
    cdef push(self, Entry entry)
    @cython.locals(lane=Lane)
    cdef push_front(self, Entry entry)
    cdef void defer(self, Entry entry) noexcept
    cdef begin_turn(self)
    @cython.locals(lane=Lane)
    cdef Lane most_urgent(self)
    cdef bint has_work(self) except -1
    @cython.locals(lane=Lane, entry=Entry)
    cdef list entries(self)
