cimport cython
from libc.stdint cimport int64_t
from reactor._core cimport native as c
from reactor._core.children.table cimport Inbox, Process, table
from reactor._core.io.poller cimport FdWatcher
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

    cdef _watch(self, int pid, popen, bint asks_for_sigchld)

@cython.final
cdef class _Sigchld(SignalWatcher):
    cdef Reaper _reaper

@cython.final
cdef class _Pidfd(FdWatcher):
    cdef Reaper _reaper
    cdef Process _child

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
    cdef dict _by_process, _pidfds
    cdef list _readable
    cdef _Sigchld _sigchld
    cdef _Reminder _sweep, _retry
    cdef bint _signalled, _is_open
    cdef int64_t _next_search

    cdef prepare(self, bint asks_for_sigchld)
    cdef take_sigchld(self)
    cdef bint _hears_sigchld(self) except -1
    @cython.locals(pidfd=_Pidfd)
    cdef _follow(self, Process process)
    @cython.locals(pidfd=_Pidfd)
    cdef _Pidfd _open_pidfd(self, Process process)
    cdef bint has_news_from_pidfds(self) except -1
    cdef watch(self, ChildWatcher watcher, popen, bint asks_for_sigchld)
    cdef unwatch(self, ChildWatcher watcher)
    cdef look_again(self)
    @cython.locals(pidfd=_Pidfd)
    cdef collect(self)
    @cython.locals(watcher=ChildWatcher, pidfd=_Pidfd)
    cdef _queue_watchers(self)
    cdef _reap(self)
    @cython.locals(found=int64_t, cost=int64_t)
    cdef _search(self)
    @cython.locals(watcher=Watcher)
    cdef close(self)
    cdef list watchers(self)

cdef _hide_on(LoopState loop, Watcher helper)
cdef Reaper reaper_of(LoopState loop)
@cython.locals(reaper=Reaper)
cdef forget_children(LoopState loop)
