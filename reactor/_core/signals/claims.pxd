cimport cython
from reactor._core.signals.kernel cimport Channel

cdef class Claims

@cython.final
cdef class State:
    cdef readonly bint held, blocked, net

cdef State PROGRAMS, BLOCKED, NETTED, OPEN
cdef int _FIRST_QUEUED

@cython.final
cdef class Claim:
    cdef readonly int signo, older, reservations
    cdef readonly State state
    cdef readonly object stand_in
    cdef readonly list channels
    cdef int _windows
    cdef bint _lent, _stays_ignored
    cdef object _trusted
    cdef Claims _table

    cpdef bint is_wanted(self)
    cpdef bint forbids_net(self)
    @cython.locals(channel=Channel)
    cdef _why_open(self)
    cdef State _due_state(self)
    cpdef settle(self)
    @cython.locals(channel=Channel)
    cdef _route(self)
    cpdef count_window(self, int step)

@cython.final
cdef class Claims:
    cdef readonly dict by_signal
    cdef readonly list held
    cdef readonly Channel unwatched
    cdef readonly bint has_older_threads
