from reactor._core cimport api
from reactor._wire.datagrams cimport Datagrams, open_datagrams
from reactor._wire.wire cimport Receiver

cdef class Datagram(Receiver):
    cdef Datagrams _datagrams
    cdef object _on_datagram, _on_error, _cleanup, _address, _socket, _loop
    cdef Py_ssize_t _send_limit
    cdef bint _open, _connected
    cdef object __weakref__

    cdef _tell(self, error, str action)
