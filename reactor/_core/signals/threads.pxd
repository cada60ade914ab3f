cimport cython

cdef class Suspect:
    cpdef bint may_be_open(self, int signo) except -1

@cython.final
cdef class _Thread(Suspect):
    cdef int _tid

@cython.final
cdef class _Unlisted(Suspect):
    cdef object _cause
