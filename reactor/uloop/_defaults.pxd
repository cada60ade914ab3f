cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop, SignalWatcher

cdef class DefaultSignals

@cython.final
cdef class _Cancel(SignalWatcher):
    cdef DefaultSignals _owner

@cython.final
cdef class DefaultSignals:
    cdef int status
    cdef object _end_run
    cdef list _watchers
    cdef bint _ignoring_sigpipe

    cdef install(self, Loop loop, end)
    @cython.locals(watcher=_Cancel)
    cdef remove(self)
