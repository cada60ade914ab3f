cimport cython
from reactor._core cimport native as c
from reactor._core.clock cimport Alarm, Clock
from reactor._core.signals.source cimport SignalSource, SignalWatcher
from reactor._core.watcher cimport LoopState, Watcher

cdef class Reaper

cdef class ChildWatcher(Watcher):
    cdef Reaper _reaper
    cdef object _process
    cdef int _pid

@cython.final
cdef class _Sigchld(SignalWatcher):
    cdef Reaper _reaper

@cython.final
cdef class _Sweep(Alarm):
    cdef Reaper _reaper

@cython.final
cdef class Reaper:
    cdef object inbox
    cdef Watcher adopter
    cdef dict _by_process
    cdef _Sigchld _sigchld
    cdef _Sweep _sweep
    cdef bint _signalled, _sweep_due

    cdef open(self, LoopState loop, SignalSource signals, Clock clock)
    cdef watch(self, ChildWatcher watcher, popen)
    cdef unwatch(self, ChildWatcher watcher)
    @cython.locals(watcher=ChildWatcher)
    cdef collect(self)
    cdef look_again(self)
    @cython.locals(watcher=Watcher)
    cdef close(self)
    cdef list watchers(self)
