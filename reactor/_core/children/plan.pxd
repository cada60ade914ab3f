cimport cython
from reactor._core cimport native as c

cdef object _DEVNULL, _STDOUT, _ENCODING, _ERRORS
cdef tuple _NAMES

@cython.final
cdef class Plan:
    cdef readonly list argv, paths, env, kept, groups, stdio, limits
    cdef readonly bytes program, cwd
    cdef readonly long long uid, gid
    cdef readonly int process_group, umask, death_signal
    cdef readonly bint new_session
    cdef public bint take_terminal
    cdef public object mask, defaulted
    cdef list _copies

    @cython.locals(number=int)
    cpdef use_streams(self, streams)
    cdef int _copy(self, name, stream) except -1
    cpdef close_copies(self)

cdef bytes _encode(text)
