cimport cython
from libc.stdint cimport int64_t, uint64_t
from reactor._core cimport native as c
from reactor._core.watcher cimport Watcher

cdef class HeapItem(Watcher):
    cdef int64_t _deadline, _period
    cdef int _slot
    cdef unsigned _missed

cdef inline HeapItem item_at(list items, Py_ssize_t slot):
    with cython.boundscheck(False), cython.wraparound(False), cython.nonecheck(False):
        return <HeapItem>items[slot]

cdef inline void store(list items, Py_ssize_t slot, HeapItem item) noexcept:
    with cython.boundscheck(False), cython.wraparound(False), cython.nonecheck(False):
        items[slot] = item

cdef bint _before(c.key a, c.key b) noexcept

@cython.final
cdef class Heap:
    cdef c.key *_keys
    cdef list items
    cdef Py_ssize_t _size, _capacity
    cdef uint64_t _order

    cdef int64_t earliest(self) noexcept
    cdef HeapItem first(self)
    @cython.locals(key=c.key)
    cdef put(self, HeapItem item, int64_t deadline)
    @cython.locals(last=HeapItem)
    cdef remove(self, HeapItem item)
    cdef void _place(self, HeapItem item, c.key key, Py_ssize_t slot) noexcept
    @cython.locals(parent=Py_ssize_t, child=Py_ssize_t, first=Py_ssize_t, other=Py_ssize_t)
    cdef void _settle(self, HeapItem item, c.key key, Py_ssize_t slot) noexcept
    @cython.locals(slot=Py_ssize_t, found=int64_t)
    cdef int64_t earliest_of(self, type kind) except? -1
