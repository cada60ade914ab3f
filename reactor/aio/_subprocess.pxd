cimport cython
from reactor.aio._scheduler cimport Scheduler

cdef object _PIPE, _STDOUT, _RESTORED

cdef _plan(args, bint shell, dict options)

cdef class SubprocessBase

@cython.final
cdef class _Pipe:
    cdef SubprocessBase _owner
    cdef object _number

cdef class SubprocessBase:
    cdef Scheduler _loop
    cdef object _protocol, _as_popen, _popen, _returncode, _args, _child, _program, _cwd
    cdef list _files, _untold
    cdef dict _pipes, _waiters
    cdef int _pipes_open
    cdef bint _is_live

    @cython.locals(number=int)
    cdef _start_with_plan(self, plan, list streams, dict options)
    cdef _tell(self, str method, tuple arguments)
    cdef _finish_if_over(self)
