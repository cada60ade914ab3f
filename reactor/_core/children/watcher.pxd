from reactor._core cimport native as c
from reactor._core.children.reaper cimport ChildWatcher, Reaper, checked_pid, reaper_of
from reactor._core.children.table cimport table
from reactor._core.state cimport checked_loop
from reactor._core.watcher cimport Watcher

cdef class Child(ChildWatcher):
    cdef object _popen

cdef class UnobtrusiveChild(Child):
    pass

cdef class Orphans(Watcher):
    cdef Reaper _reaper
    cdef bint _made_subreaper

    cdef _set_subreaper(self, bint wanted)
