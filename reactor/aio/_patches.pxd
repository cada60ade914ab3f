cimport cython
from reactor.aio._context cimport code_of

@cython.final
cdef class Skipped:
    cdef object _owner, _name, _seen, _code
    cdef bint _is_untouched

    cpdef bint is_untouched(self) except -1

@cython.final
cdef class UnlessPatched:
    cdef object _ours, _stock, _name
    cdef tuple _skipped

@cython.locals(each=Skipped)
cpdef bint all_untouched(tuple skipped) except -1
