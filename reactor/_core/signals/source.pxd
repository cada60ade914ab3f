cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.atomic cimport atomically
from reactor._core.signals.claims cimport Claims
from reactor._core.signals.kernel cimport Channel, lagging
from reactor._core.state cimport LoopState
from reactor._core.watcher cimport Watcher

cdef class SignalWatcher(Watcher):
    cdef int _signo

    cdef _watch(self, int signo, bint in_front=*)
    cdef _receive(self, info)
    cdef _dispatched(self)
    cdef _forget(self)

@cython.final
cdef class SignalSource:
    cdef Channel channel
    cdef Claims _claims
    cdef dict by_signal
    cdef object received, dropped, _logged
    cdef int64_t _next_review

    cdef watch(self, SignalWatcher watcher, bint in_front)
    cdef unwatch(self, SignalWatcher watcher)
    cdef _log_reason(self)
    cdef tend(self)
    @cython.locals(watcher=SignalWatcher)
    cdef bint collect(self, bint readable) except -1
    @cython.locals(watcher=SignalWatcher)
    cdef forget_deliveries(self)
    cdef reopen(self, int eventfd)
    cdef close(self)
    cdef list watchers(self)
    cdef guard_reason(self)
    cdef strategy_in_use(self)

cdef inline SignalSource signals_of(LoopState loop):
    return <SignalSource>loop._signals
