cimport cython
from reactor._core.channel cimport Channel
from reactor._core.watcher cimport Watcher

cdef class SignalSource

cdef class SignalWatcher(Watcher):
    cdef SignalSource _source
    cdef int _signo

    cdef _receive(self, info)
    cdef _dispatched(self)
    cdef _forget(self)

@cython.final
cdef class SignalSource:
    cdef Channel channel
    cdef dict by_signal
    cdef object received, dropped

    cdef watch(self, SignalWatcher watcher, bint like_libevent=*)
    cdef unwatch(self, SignalWatcher watcher)
    @cython.locals(watcher=SignalWatcher)
    cdef bint collect(self, bint readable) except -1
    @cython.locals(watcher=SignalWatcher)
    cdef forget_deliveries(self)
    cdef reopen(self, Channel channel)
    cdef close(self)
    cdef list watchers(self)
