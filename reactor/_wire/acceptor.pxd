cimport cython
from reactor._core cimport api
from reactor._core.api cimport FdWatcher, Loop
from reactor._wire cimport system

cdef object _Socket
cdef int _ACCEPTS_IN_A_TURN

cdef class Acceptor(FdWatcher):
    cdef readonly object socket
    cdef Loop _engine
    cdef object _retry
    cdef system.address[1] _peer
    cdef bint _wanted, _in_trouble, _has_older_clients

    cpdef set_accepting(self, bint wanted)
    @cython.locals(fd=int)
    cdef _accept_some(self)
    cdef _back_off(self, error)
    cpdef on_connection(self, int fd, peer)
    cpdef on_trouble(self, error)
