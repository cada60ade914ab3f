cimport cython
from libc.stdint cimport int64_t, uint64_t
from reactor._core cimport native as c
from reactor._core.signals.kernel cimport Channel, fork_counter
from reactor._core.clock cimport Clock, later, nanoseconds
from reactor._core.poller cimport Poller
from reactor._core.ready cimport Entry, Lane, ReadyQueue
from reactor._core.reaper cimport ChildWatcher, Reaper
from reactor._core.signals.source cimport SignalSource
from reactor._core.watcher cimport Call, LoopState, Watcher, checked_callback

cdef enum:
    _EVENTFD = 1
    _SIGNALS = 2
    _FIRST_CLOCK = 4

cdef enum Ending:
    GO_ON
    AFTER_PASS
    AFTER_CALLBACK

cdef class Loop(LoopState):
    cdef Poller _poller
    cdef Clock _monotonic
    cdef list _clocks
    cdef SignalSource _signals
    cdef Reaper _reaper
    cdef int _eventfd
    cdef bint _woken, _descriptors_first, _pass_cut
    cdef Ending _ending
    cdef int _serving
    cdef c.flag *_cancelled
    cdef c.flag[1] _never_cancelled
    cdef object _canceller
    cdef object _error_handler
    cdef uint64_t _turns, _callbacks
    cdef int64_t _busy, _busy_since, _slow
    cdef object __weakref__

    @cython.locals(clock=Clock)
    cdef _open_descriptors(self, strategy)
    @cython.locals(clock=Clock)
    cdef _close_descriptors(self)
    @cython.locals(clock=Clock)
    cdef Clock _clock(self, int clock_id)
    cdef Reaper _children(self)
    cdef _watch_child(self, ChildWatcher watcher, popen)
    cdef _forget_children(self)
    @cython.locals(clock=Clock)
    cdef list _watchers(self)
    @cython.locals(watcher=Watcher)
    cdef _stop_watchers(self)
    @cython.locals(watcher=Watcher)
    cdef list _describe(self)

    cdef Ending _enter(self) except *
    cdef _leave(self, Ending outer)
    @cython.final
    cdef inline bint _halted(self) noexcept
    cdef bint _running(self) except -1
    @cython.locals(deadline=int64_t, remaining=int64_t)
    cdef _run_once(self, int64_t timeout)
    cdef _turn(self, int timeout)
    @cython.locals(clock=Clock)
    cdef bint _arm(self, bint exactly) except -1
    cdef int _wait(self, int timeout) except -1
    cdef _collect(self, int own)
    @cython.locals(clock=Clock)
    cdef _collect_timers(self, int own)
    cdef _dispatch(self)
    cdef _fire_attended(self, Entry entry)
    cdef _fire_timed(self, Entry entry)
    cdef _nudge(self)
    cdef void _wake(self) noexcept
    @cython.locals(call=Call)
    cdef Call _call_soon(self, callback, tuple arguments)
