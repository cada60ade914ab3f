cimport cython
from libc.stdint cimport int64_t, uint32_t
from reactor._core cimport native as c
from reactor._core.clock cimport Alarm, later, nanoseconds
from reactor._core.loop cimport Loop
from reactor._core.poller cimport FdWatcher
from reactor._core.reaper cimport ChildWatcher, Reaper
from reactor._core.signals.source cimport SignalWatcher
from reactor._core.watcher cimport Watcher, checked_callback

cdef enum:
    _READ = 1
    _WRITE = 2
    _EDGE = 4
    _HANGUP = 8

cdef Loop checked_loop(loop)
@cython.locals(own=Loop)
cdef Loop own_or_share(loop, signals)
cdef int descriptor_of(file) except? -1
cdef int checked_pid(pid) except -1
cdef uint32_t epoll_interest(int events) noexcept

cdef class Io(FdWatcher):
    cdef object _file
    cdef int _events

cdef class Timer(Alarm):
    cdef _start(self, int64_t deadline, repeat)

cdef class Signal(SignalWatcher):
    cdef object _backlog

cdef class Child(ChildWatcher):
    cdef object _popen

cdef class Orphans(Watcher):
    cdef Reaper _reaper
    cdef bint _made_subreaper

    cdef _set_subreaper(self, bint wanted)
