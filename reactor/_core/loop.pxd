cimport cython
from libc.stdint cimport uint64_t
from reactor._core cimport native as c
from reactor._core.attendant cimport Attendant
from reactor._core.children.reaper cimport forget_children, reaper_of
from reactor._core.io.poller cimport Poller, poller_of
from reactor._core.io.waker cimport Waker
from reactor._core.meter cimport Meter
from reactor._core.ready cimport Entry, ReadyQueue
from reactor._core.run cimport _UNTIL_CALLED, _UNTIL_EMPTY, _UNTIL_SETTLED, Run
from reactor._core.signals.kernel cimport Channel, fork_counter
from reactor._core.signals.source cimport SignalSource, signals_of
from reactor._core.signals.wakeup cimport Wakeup
from reactor._core.state cimport LoopState
from reactor._core.timers.clock cimport Clocks, clocks_of
from reactor._core.timers.virtual cimport VirtualClock
from reactor._core.timers.watcher cimport Later
from reactor._core.watcher cimport Call, Prepare, Watcher, afterwards_of, checked_callback

cdef enum:  # How the poller reports the loop's own descriptors. The clocks have the higher bits.
    _EVENTFD = 1
    _SIGNALS = 2
    _WAKEUP = 4

cdef class Loop(LoopState):
    cdef Attendant _attendant
    cdef Wakeup _wakeup
    cdef uint64_t _turns, _callbacks
    cdef object __weakref__

    @cython.final
    cdef bint _serve(self, Run run) except -1
    @cython.final
    cdef _leave(self, Run run)
    @cython.final
    @cython.locals(preparer=Prepare)
    cdef _announce_rest(self)
    @cython.final
    @cython.locals(watcher=Watcher)
    cdef bint _owes_preparers(self) except -1
    @cython.final
    @cython.locals(watcher=Watcher)
    cdef inline int _end_callback(self) except -1
    @cython.final
    cdef inline bint _goes_on(self, Run run) except -1
    @cython.final
    cdef inline _turn(self, Run run)
    @cython.final
    @cython.locals(watcher=Watcher)
    cdef _call_preparers(self, Run run)
    @cython.final
    cdef inline int _wait(self, Run run) except -1
    @cython.final
    cdef int _wait_or_jump(self, VirtualClock clock, Run run) except -1
    @cython.final
    cdef inline int _collect_events(self, int own, bint descriptors_first) except -1
    @cython.final
    @cython.locals(entry=Entry)
    cdef inline _dispatch(self, Run run)
    @cython.final
    cdef inline bint _halted(self, Run run) noexcept
    @cython.final
    @cython.locals(call=Call)
    cdef inline Call _call_soon(self, callback, tuple arguments)
    @cython.final
    cdef _open_descriptors(self, strategy)
    @cython.final
    cdef _close_descriptors(self)
    @cython.final
    @cython.locals(watcher=Watcher)
    cdef _stop_watchers(self)
    @cython.final
    cdef list _all_watchers(self)
