cimport cython

cdef class Claims

@cython.final
cdef class Claim:
    cdef readonly int signo, older, reservations
    cdef readonly object state, stand_in
    cdef readonly list channels
    cdef int _windows
    cdef bint _lent, _stays_ignored
    cdef object _trusted
    cdef Claims _table

    cpdef bint is_wanted(self)
    cpdef bint forbids_net(self)
    cdef _why_open(self)
    cdef _due_state(self)
    cpdef settle(self)
    cdef _route(self)

@cython.final
cdef class Claims:
    cdef readonly dict by_signal
    cdef readonly list held
    cdef readonly object unwatched
    cdef readonly bint has_older_threads
