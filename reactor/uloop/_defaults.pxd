cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop, SignalWatcher

cdef class DefaultSignals

@cython.final
cdef class _Cancel(SignalWatcher):
    cdef DefaultSignals _owner

    cdef bint _would_break_run(self) except -1

@cython.final
cdef class DefaultSignals:
    cdef int status
    cdef object uloop
    cdef list _watchers
    cdef bint _ignoring_sigpipe

    cdef install(self, Loop loop, uloop)
    @cython.locals(watcher=_Cancel)
    cdef remove(self)
