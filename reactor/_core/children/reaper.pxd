cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.children.table cimport Inbox, table
from reactor._core.signals.source cimport SignalWatcher, signals_of
from reactor._core.state cimport LoopState
from reactor._core.timers.clock cimport Alarm
from reactor._core.watcher cimport Watcher

cdef class Reaper

cpdef int checked_pid(pid) except -1

cdef class ChildWatcher(Watcher):
    cdef Reaper _reaper
    cdef object _process
    cdef int _pid

    cdef _watch(self, popen)

@cython.final
cdef class _Sigchld(SignalWatcher):
    cdef Reaper _reaper

@cython.final
cdef class _Reminder(Alarm):
    cdef Reaper _reaper
    cdef bint is_due

    cdef start(self, int64_t delay)

@cython.final
cdef class Reaper:
    cdef Inbox inbox
    cdef object _claim
    cdef Watcher adopter
    cdef dict _by_process
    cdef _Sigchld _sigchld
    cdef _Reminder _sweep, _retry
    cdef bint _signalled
    cdef int64_t _next_search

    @cython.locals(helper=Watcher)
    cdef open(self, LoopState loop)
    cdef watch(self, ChildWatcher watcher, popen)
    cdef unwatch(self, ChildWatcher watcher)
    cdef look_again(self)
    @cython.locals(watcher=ChildWatcher)
    cdef collect(self)
    cdef _reap(self)
    @cython.locals(found=int64_t, cost=int64_t)
    cdef _search(self)
    @cython.locals(watcher=Watcher)
    cdef close(self)
    cdef list watchers(self)

cdef Reaper reaper_of(LoopState loop)
@cython.locals(reaper=Reaper)
cdef forget_children(LoopState loop)
