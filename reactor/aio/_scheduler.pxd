cimport cython
from libc.stdint cimport int64_t, uint32_t
from reactor._core cimport api
from reactor._core.api cimport Loop, Prepare, Run, Watcher
from reactor._wire.acceptor cimport Acceptor
from reactor._wire.wire cimport Wire
from reactor.aio._context cimport call_with
from reactor.aio._handles cimport Handle, Owner, Readiness, TimerHandle
from reactor.aio._patches cimport Skipped

cdef object _Future
cdef Skipped _CREATE_FUTURE

cdef class Scheduler(Owner):
    cdef dict _readers, _writers, _files, _transports_by_fd, _as_keyword
    cdef bint _owns_engine, _usable, _stop_wanted
    cdef object _clock_follower
    cdef double _clock_offset

    @cython.final
    cdef inline int _check_usable(self) except -1
    cdef _refuse_use(self)
    @cython.locals(handle=Handle)
    cdef _show_handles(self)
    cpdef create_future(self)
    cpdef _refuse_if_transports(self, int fd)
    cdef _forget_transport(self, int fd, transport)
    cdef list _timer_handles(self)
    @cython.locals(handle=TimerHandle)
    cpdef _follow_clock(self, prepare)
    cdef inline int64_t _deadline_for(self, double when) except? -1
    @cython.locals(handle=Handle)
    @cython.final
    cdef inline Handle _soon(self, callback, tuple arguments, context)
    @cython.locals(handle=TimerHandle)
    cdef inline TimerHandle _at(self, int64_t deadline, double when, callback, tuple arguments, context)
    @cython.locals(handle=Handle, watcher=Readiness)
    cdef Handle _add_readiness(self, dict watchers, uint32_t interest, file, callback, tuple arguments, context)
    @cython.locals(watcher=Readiness)
    cdef bint _unwatch(self, dict watchers, file) except -1
    @cython.locals(handle=Handle, watcher=Readiness, wire=Wire)
    cpdef _resume_parked(self, Prepare resumer)
    @cython.locals(watcher=Watcher, handle=Handle)
    cdef _cancel_handles(self)
