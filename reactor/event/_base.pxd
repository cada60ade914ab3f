cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop, Run

@cython.final
cdef class EventBase:
    cdef Loop _engine
    cdef bint _owns_loop, _freed, _got_exit, _got_break
    cdef Run _dispatching
    cdef int _priorities

    cdef Loop _live(self)
    cdef _prepare_priorities(self, int count)
    cdef int _serve_with(self, int flags) except -2
    cdef _break(self)

cpdef exit_after_pass(int fd, int what, EventBase base)
cpdef exit_first_run(int fd, int what, EventBase base)
