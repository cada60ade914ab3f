cimport cython
from libc.stdint cimport uint32_t
from reactor._core cimport api
from reactor._core.api cimport FdWatcher
from reactor._wire cimport system
from reactor.aio._patches cimport Skipped
from reactor.aio._scheduler cimport Scheduler

cdef object _Socket, _parse
cdef Skipped _RECV, _SEND, _CONNECT
cdef int _INET, _INET6, _MOST_WITHOUT_YIELDING

@cython.final
cdef class _Waiter(FdWatcher):
    cdef object _future, _socket
    cdef dict _table
    cdef bint drained

    cdef retire(self)

cdef class Sockets(Scheduler):
    cdef dict _read_waiters, _write_waiters
    cdef int _streak
    cdef system.file[1] _file

    @cython.final
    cdef inline _vet_socket(self, sock)
    @cython.final
    cdef inline system.file *_as_file(self, sock) except NULL
    @cython.final
    cdef inline bint _is_greedy(self) noexcept
    @cython.final
    @cython.locals(waiter=_Waiter, fd=int, table=dict)
    cdef _Waiter _wait_for(self, sock, uint32_t interest)

cpdef int numeric_family(host) except -1
cdef _Waiter _as_waiter(found)
cdef int _try_connect(sock, address) except -1
