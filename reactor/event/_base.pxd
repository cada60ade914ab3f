cimport cython
from reactor._core.loop cimport AFTER_CALLBACK, AFTER_PASS, GO_ON, Loop
from reactor._core.watcher cimport Watcher
from reactor._core.watchers cimport own_or_share

@cython.final
cdef class EventBase:
    cdef Loop _loop
    cdef bint _owns_loop, _freed, _running, _got_exit, _got_break
    cdef int _priorities

    cdef Loop _live(self)
    cdef _prepare_priorities(self, int count)
    cdef int _run(self, int flags) except -2
    cdef _break(self)

cpdef exit_after_pass(int fd, int what, EventBase base)
