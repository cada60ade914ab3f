cimport cython
from reactor._core.atomic cimport atomically
from reactor._core.signals.kernel cimport Channel
from reactor._core.signals.threads cimport Suspect

cdef class Claims

@cython.final
cdef class State:
    cdef readonly bint held, blocked, guarded

cdef State PROGRAMS, BLOCKED, WINDOW, GUARDED
cdef int _FIRST_QUEUED

@cython.final
cdef class Claim:
    cdef readonly int signo, reservations
    cdef readonly State state
    cdef readonly object name, stand_in
    cdef readonly list channels
    cdef Suspect _older
    cdef int _windows
    cdef bint _is_taken_away, _stays_ignored, _knows_threads
    cdef object _trusted
    cdef Claims _table

    cpdef bint is_wanted(self)
    cpdef bint forbids_guard(self)
    @cython.locals(channel=Channel)
    cdef _why_unblocked(self)
    cdef State _due_state(self)
    cpdef settle(self)
    cdef _look_at_threads(self)
    @cython.locals(channel=Channel)
    cdef _route(self, State new)
    cdef _set_disposition(self, State old, State new)
    cdef _return_unwatched(self, State new)
    cpdef count_window(self, int step)

@cython.final
cdef class Claims:
    cdef readonly dict by_signal
    cdef readonly list held
    cdef readonly Channel unwatched
    cdef readonly bint has_older_threads, wants_review

    @cython.locals(claim=Claim)
    cpdef review(self)
    @cython.locals(claim=Claim)
    cpdef ask_for_review(self)
