cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t
from reactor._core cimport native as c
from reactor._core.signals.kernel cimport Channel
from reactor._core.state cimport LoopState
from reactor._core.watcher cimport Watcher

cdef class FdWatcher(Watcher):
    cdef FdWatcher _sibling
    cdef PyObject *_before  # Borrowed: a descriptor's list owns its watchers through `_sibling`.
    cdef uint64_t _token
    cdef int _fd, _unverified
    cdef uint32_t _interest, _fired

    @cython.final
    cdef _watch(self, int fd, uint32_t interest, bint in_front=*, bint rearm=*)
    cdef _on_evicted(self)
    cdef int _collect(self, uint32_t events) except -1
    @cython.final
    cdef uint32_t _take(self) noexcept

cdef inline FdWatcher first_at(list table, Py_ssize_t fd):
    if fd < 0 or fd >= PyList_GET_SIZE(table):
        return None
    return <FdWatcher>PyList_GET_ITEM(table, fd)

cdef inline FdWatcher before(FdWatcher watcher):
    return <FdWatcher>watcher._before

cdef inline void set_before(FdWatcher watcher, FdWatcher other) noexcept:
    watcher._before = <PyObject *>other

cdef uint64_t _OWN
cdef int _VERIFY_EVERY, _REGISTRATIONS_PER_STALE_EVENT

@cython.final
cdef class Poller:
    cdef int _fd, _number, _outer, _capacity, _count, _registered, _tolerance, _tallied
    cdef uint64_t _generation
    cdef bint _unwatched_since_wait, _is_nested
    cdef c.epoll_event *_events
    cdef c.tally *_tallies
    cdef list _table
    cdef dict _own

    cdef open(self)
    cdef close(self)
    cdef int outer_fd(self) except -1
    cdef _nest(self)
    cdef add_own(self, int fd, uint64_t bit)
    cdef _make_room(self)
    @cython.locals(others=uint32_t)
    cdef watch(self, FdWatcher watcher, int fd, uint32_t interest, bint in_front, bint rearm)
    cdef _register(self, FdWatcher watcher, int fd, uint32_t interest)
    cdef _link(self, FdWatcher watcher, bint in_front)
    cdef _unlink(self, FdWatcher watcher)
    cdef unwatch(self, FdWatcher watcher, bint in_kernel)
    @cython.locals(index=int)
    cdef int wait(self, Channel channel, int timeout) except -1
    @cython.locals(index=int, fd=int, count=int, stale=int, closed=list)
    cdef collect(self)
    cdef bint _still_registered(self, FdWatcher watcher) noexcept
    cdef list watchers_of(self, int fd)
    cdef list watchers(self)
    @cython.locals(watcher=FdWatcher)
    cdef _evict(self, list fds)
    @cython.locals(first=FdWatcher)
    cdef _rebuild(self)
    cdef _replace_set(self)
    @cython.locals(first=FdWatcher)
    cdef list _fill(self, int epoll)
    @cython.locals(first=FdWatcher)
    cdef drop_closed(self)

cdef int _new_epoll() except -1
cdef inline Poller poller_of(LoopState loop):
    return <Poller>loop._poller
