cimport cython
from reactor._core cimport native as c
from reactor._core.atomic cimport PerProcess

cdef PerProcess _table

@cython.final
cdef class Inbox:
    cdef readonly object channel, orphans
    cdef readonly set suspects
    cdef public list exits

@cython.final
cdef class Process:
    cdef readonly object pid, popen, status, returncode
    cdef readonly bint reaped
    cdef bint _has_usage
    cdef c.rusage[1] _usage
    cdef list inboxes

@cython.final
cdef class ProcessTable:
    cdef readonly object lock
    cdef readonly dict by_pid
    cdef public Inbox adopter

    @cython.locals(process=Process)
    cpdef Process watch(self, pid, popen, Inbox inbox)
    cpdef forget_reused(self, pid)
    @cython.locals(process=Process)
    cpdef leave(self, Inbox inbox)
    @cython.locals(process=Process)
    cpdef list watched_for(self, Inbox inbox)
    cpdef probe_suspects(self, Inbox reaper)
    cpdef int search(self, Inbox reaper) except -1
    cdef bint _probe(self, Process process, Inbox reaper, bint patient) except -1
    cdef bint _probe_popen(self, Process process, popen, Inbox reaper, bint patient) except -1
    @cython.locals(orphan=Process)
    cdef bint _adopt(self, pid, Inbox adopter) except -1
    @cython.locals(inbox=Inbox)
    cdef _finish(self, Process process, status, Inbox reaper)
    cpdef bint send_signal(self, Process process, signo) except -1

cpdef ProcessTable table()
