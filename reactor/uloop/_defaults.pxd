cimport cython
from reactor._core.loop cimport Loop
from reactor._core.signals.source cimport SignalWatcher

cdef class DefaultSignals

@cython.final
cdef class _Cancel(SignalWatcher):
    cdef DefaultSignals _owner

@cython.final
cdef class DefaultSignals:
    cdef int status
    cdef Loop _loop
    cdef list _watchers
    cdef bint _ignoring_sigpipe

    cdef install(self, Loop loop)
    @cython.locals(watcher=_Cancel)
    cdef remove(self)
