cimport cython
from libc.stdint cimport int64_t, uint32_t
from reactor._core cimport native as c
from reactor._core.clock cimport Alarm, later, whole_nanoseconds
from reactor._core.loop cimport Loop
from reactor._core.poller cimport FdWatcher, first_at
from reactor._core.watcher cimport Watcher
from reactor._core.watchers cimport checked_loop, checked_pid
from reactor.uloop._defaults cimport DefaultSignals
from reactor.uloop._structs cimport (
    C_BLOCKING, C_EDGE_TRIGGER, C_READ, C_WRITE, FdHooks, UloopFd, UloopInterval, UloopProcess, UloopSignal,
    UloopTimeout, optional_callback,
)

cdef int64_t _duration(double msecs) except? -1
cdef int _as_int(int64_t number) noexcept
cdef int64_t _msecs_until(Alarm alarm) except? -1
cdef int _remove(Watcher watcher) except -2

@cython.final
cdef class Uloop(FdHooks):
    cdef Loop _loop
    cdef bint _owns_loop, _initialised, _reaping, _is_default
    cdef str _strategy
    cdef c.flag *_cancelled
    cdef c.flag *_handle_sigchld
    cdef c.flag[1] _own_cancelled, _own_handle_sigchld
    cdef DefaultSignals _defaults
    cdef set _unwatched
    cdef UloopFd _waker

    cdef Loop _engine(self)
    cdef _use(self, Loop loop, bint owned)
    @cython.locals(timeout=UloopTimeout)
    cdef _move_to(self, Loop loop, bint owned)
    @cython.locals(watcher=Watcher)
    cdef list _structs(self)
    cdef Loop _adopt(self, Watcher watcher)
    cdef _schedule(self, Alarm alarm, int64_t deadline)
    cdef _announce_waker(self)
    cdef _take_signals(self)
    cdef bint _drop_if_reused(self, UloopFd sock) except -1
    cdef _share_globals(self, c.flag *cancelled, c.flag *handle_sigchld)

    @cython.locals(watcher=Watcher)
    cpdef uloop_done(self)
    cpdef int uloop_run_timeout(self, int timeout) except -2
    cpdef bint uloop_cancelling(self) except -1
    @cython.locals(timeout=UloopTimeout)
    cpdef int uloop_get_next_timeout(self) except -2
    @cython.locals(interest=uint32_t)
    cpdef int uloop_fd_add(self, UloopFd sock, unsigned flags) except -2
    cpdef int uloop_fd_delete(self, UloopFd sock) except -2
    cpdef int uloop_timeout_add(self, UloopTimeout timeout) except -2
    cpdef int uloop_timeout_set(self, UloopTimeout timeout, double msecs) except -2
    cpdef int uloop_timeout_cancel(self, UloopTimeout timeout) except -2
    cpdef int uloop_timeout_remaining(self, UloopTimeout timeout) except? -2
    cpdef int64_t uloop_timeout_remaining64(self, UloopTimeout timeout) except? -2
    cpdef int uloop_interval_set(self, UloopInterval interval, double msecs) except -2
    cpdef int uloop_interval_cancel(self, UloopInterval interval) except -2
    cpdef int64_t uloop_interval_remaining(self, UloopInterval interval) except -2
    cpdef int uloop_process_add(self, UloopProcess process) except -2
    cpdef int uloop_process_delete(self, UloopProcess process) except -2
    cpdef int uloop_signal_add(self, UloopSignal watcher) except -2
    cpdef int uloop_signal_delete(self, UloopSignal watcher) except -2
