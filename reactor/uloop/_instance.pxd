cimport cython
from libc.stdint cimport int64_t, uint32_t
from reactor._core cimport api
from reactor._core.api cimport Alarm, FdWatcher, Loop, Prepare, Run, Watcher, flag
from reactor.uloop._defaults cimport DefaultSignals
from reactor.uloop._structs cimport (
    C_BLOCKING, C_EDGE_TRIGGER, C_READ, C_WRITE, FdHooks, UloopFd, UloopInterval, UloopProcess, UloopSignal,
    UloopTimeout, optional_callback,
)

cdef int64_t _duration(double msecs) except? -1
cdef int _as_int(int64_t number) noexcept
cdef int64_t _msecs_until(Alarm alarm) except? -1
cdef Watcher _given(Watcher struct)
cdef list _runs_of(Loop loop)
cdef int _remove(Watcher watcher) except -2

cdef class Uloop

@cython.final
cdef class _Lookout(Prepare):
    cdef Uloop _owner
    cdef Run _outermost

@cython.final
cdef class Uloop(FdHooks):
    cdef Loop _engine
    cdef bint _owns_loop, _initialised, _reaping, _is_default, _end_is_known
    cdef str _strategy
    cdef flag *_cancelled
    cdef flag *_handle_sigchld
    cdef flag[1] _own_cancelled, _own_handle_sigchld
    cdef DefaultSignals _defaults
    cdef set _unwatched
    cdef UloopFd _hooked_fd
    cdef _Lookout _lookout

    cdef Loop _live_loop(self)
    cdef _join(self, running)
    @cython.locals(lookout=_Lookout)
    cdef _use(self, Loop loop, bint owned)
    @cython.locals(timeout=UloopTimeout)
    cdef _move_to(self, Loop loop, bint owned)
    @cython.locals(watcher=Watcher)
    cdef list _structs(self)
    cdef Loop _adopt(self, Watcher watcher)
    cdef _schedule(self, Alarm alarm, int64_t deadline)
    cdef _announce_own_fd(self)
    cdef _take_signals(self)
    cdef bint _drop_if_reused(self, UloopFd sock) except -1
    cdef list _own_runs(self)
    @cython.locals(run=Run)
    cdef _pass_end_on(self)
    @cython.locals(run=Run)
    cdef _share_globals(self, flag *cancelled, flag *handle_sigchld)

    @cython.locals(watcher=Watcher, run=Run)
    cpdef uloop_done(self)
    @cython.locals(run=Run)
    cpdef int uloop_run_timeout(self, int timeout) except -2
    cpdef bint uloop_cancelling(self) except -1
    cpdef int uloop_get_next_timeout(self) except -2
    @cython.locals(interest=uint32_t, other=FdWatcher)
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
