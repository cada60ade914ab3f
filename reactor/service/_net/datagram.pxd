cimport cython
from reactor._core cimport api
from reactor._wire.datagrams cimport Datagrams, open_datagrams
from reactor._wire.wire cimport Receiver

cdef class DatagramBase(Receiver):
    cdef list _ports
    cdef object _on_datagram, _on_error, _on_failure, _on_room, _cleanup, _address, _socket, _engine
    cdef Py_ssize_t _send_limit
    cdef bint _open, _connected
    cdef object __weakref__

    @cython.locals(port=Datagrams)
    cdef _open_port(self, sock)
    @cython.locals(port=Datagrams)
    cdef Datagrams _port_for(self, to)
    @cython.locals(port=Datagrams)
    cdef _set_reading(self, bint reading)
    @cython.locals(port=Datagrams)
    cdef _drop_ports(self)
    @cython.locals(port=Datagrams, total=Py_ssize_t)
    cdef Py_ssize_t _unsent(self) except -1
    cdef _tell(self, error, str action)
    @cython.locals(port=Datagrams)
    cdef list _watchers(self)
