cimport cython
from reactor._core cimport native as c
from reactor._core.io.waker cimport Waker
from reactor._core.ready cimport ReadyQueue
from reactor._core.run cimport Run

cdef class LoopState:
    cdef ReadyQueue _ready
    cdef Run _innermost
    cdef Waker _waker
    cdef object _poller, _clocks, _signals, _reaper
    cdef dict _preparers
    cdef unsigned long long _prepared_at
    cdef object _afterwards
    cdef Py_ssize_t _keeping_alive
    cdef bint _is_open, _hosted
    cdef unsigned *_forks
    cdef unsigned _forks_at_open

    @cython.final
    cdef inline bint _inherited(self) noexcept
    @cython.final
    cdef inline bint _runs_elsewhere(self) noexcept
    @cython.final
    cdef _check_process(self)
    @cython.final
    cdef _check_use(self)
    @cython.final
    cdef inline int _changed(self) except -1
    @cython.final
    cdef int _nudge(self) except -1
    cdef _update_host(self)

cdef LoopState checked_loop(loop)
