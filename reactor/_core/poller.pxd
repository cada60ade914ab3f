cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from libc.stdint cimport uint32_t, uint64_t
from reactor._core cimport native as c
from reactor._core.signals.kernel cimport Channel
from reactor._core.watcher cimport Watcher

cdef class Poller

cdef class FdWatcher(Watcher):
    cdef Poller _poller
    cdef FdWatcher _sibling
    cdef uint64_t _token
    cdef int _fd, _unverified
    cdef uint32_t _interest, _fired

    cdef int _collect(self, uint32_t events) except -1
    cdef uint32_t _take(self) noexcept

cdef inline FdWatcher first_at(list table, Py_ssize_t fd):
    if fd < 0 or fd >= PyList_GET_SIZE(table):
        return None
    return <FdWatcher>PyList_GET_ITEM(table, fd)

cdef uint64_t _OWN
cdef int _VERIFY_EVERY
cdef uint32_t _merged(FdWatcher first, FdWatcher without) noexcept

@cython.final
cdef class Poller:
    cdef object _set, _outer
    cdef int _fd, _capacity, _count, _registered
    cdef uint64_t _generation
    cdef bint _unwatched_since_wait
    cdef c.epoll_event *_events
    cdef list _table
    cdef dict _own

    cdef open(self)
    cdef close(self)
    cdef int outer_fd(self) except -1
    cdef add_own(self, int fd, uint64_t bit)
    cdef _make_room(self)
    cdef watch(self, FdWatcher watcher, int fd, uint32_t interest, bint like_libevent=*)
    cdef _register(self, FdWatcher watcher, int fd, uint32_t interest)
    cdef _link(self, FdWatcher watcher, bint in_front)
    cdef unwatch(self, FdWatcher watcher)
    @cython.locals(index=int)
    cdef int wait(self, Channel channel, int timeout) except -1
    @cython.locals(index=int, fd=int, count=int)
    cdef collect(self)
    cdef bint _still_registered(self, FdWatcher watcher) noexcept
    cpdef list watchers(self)
    @cython.locals(watcher=FdWatcher)
    cdef _evict(self, list fds)
    @cython.locals(first=FdWatcher)
    cdef _rebuild(self)
    cdef _replace_set(self)
    @cython.locals(first=FdWatcher)
    cdef list _fill(self, int epoll)
    @cython.locals(first=FdWatcher)
    cdef drop_closed(self)
