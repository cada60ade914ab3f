cimport cython
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport int32_t, int64_t, uint32_t
from reactor._core cimport native as c
from reactor._core.watcher cimport Watcher

cdef class HeapItem(Watcher):
    cdef int64_t _deadline, _period
    cdef int _ticket
    cdef unsigned _missed

cdef inline HeapItem item_at(list items, Py_ssize_t index):
    return <HeapItem>PyList_GET_ITEM(items, index)

cdef inline void prefetch_at(list items, Py_ssize_t index) noexcept:
    c.prefetch(PyList_GET_ITEM(items, index))

@cython.locals(lead=int32_t)
cdef bint _before(c.node a, c.node b) noexcept

@cython.final
cdef class Heap:
    cdef c.node *_nodes
    cdef int *_slots
    cdef list _items
    cdef int _size, _capacity, _spare
    cdef uint32_t _order

    cdef int64_t earliest(self) noexcept
    cdef HeapItem pop(self)
    cdef int put(self, HeapItem item, int64_t deadline) except -1
    cdef int _admit(self, HeapItem item) except -1
    cdef int remove(self, HeapItem item) except -1
    @cython.locals(slot=Py_ssize_t)
    cdef shift(self, int64_t by)
    cdef list items(self)
    cdef void _place(self, c.node node, Py_ssize_t slot) noexcept
    @cython.locals(least=Py_ssize_t, other=Py_ssize_t)
    cdef inline Py_ssize_t _least_child(self, Py_ssize_t slot) noexcept
    @cython.locals(parent=Py_ssize_t)
    cdef void _settle(self, c.node node, Py_ssize_t slot) noexcept
    @cython.locals(slot=Py_ssize_t, found=int64_t)
    cdef int64_t earliest_of(self, type kind) except? -1
