cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop
from reactor._wire cimport system
from reactor._wire.port cimport Port
from reactor._wire.wire cimport Receiver

cdef int _OVERHEAD, _READS_IN_A_TURN

@cython.final
cdef class Datagrams(Port):
    cdef object _socket, _sender
    cdef dict _output
    cdef Py_ssize_t _output_size
    cdef system.address[1] _raw_sender, _raw_asker, _nowhere
    cdef int[1] _sender_changed
    cdef bint _is_internet, notes_asked

    cdef _read_some(self)
    @cython.locals(data=bytes)
    cdef bint _read_one(self) except -1
    cdef send_to(self, data, to)
    cdef bint _send_one(self, data, to) except -1
    cdef bint send_now(self, data, to) except -1
    cdef str _lane(self, to)
    cdef _flush(self)
    cdef _flush_lane(self, str lane)

@cython.locals(datagrams=Datagrams)
cdef Datagrams open_datagrams(Loop loop, Receiver receiver, sock)
