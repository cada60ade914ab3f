cimport cython
from libc.stdint cimport uint32_t
from reactor._core cimport api
from reactor._core.api cimport Loop
from reactor._wire cimport system
from reactor._wire.queue cimport WriteQueue
from reactor._wire.wire cimport Receiver, Wire

cdef int _READS_IN_A_TURN

cdef class Port(Wire):
    cdef bint _dropped, _unpollable, _resting
    cdef uint32_t _wanted

    @cython.final
    cdef uint32_t _events(self) noexcept
    @cython.final
    @cython.locals(interest=uint32_t)
    cdef _update(self)

@cython.final
cdef class Connection(Port):
    cdef object reader, writer
    cdef WriteQueue _output
    cdef int[1] _how
    cdef bint _ending_output, _expect_much

    cdef transmit_parcel(self, parcel)
    @cython.locals(count=Py_ssize_t, room=Py_ssize_t, data=bytes)
    cdef Py_ssize_t read_once(self) except -1
    cdef _flush(self, bint hung_up)
    cdef _fail_output(self, error)
    cdef _shut_down(self)

@cython.locals(connection=Connection)
cdef Connection open_connection(Loop loop, Receiver receiver, int fd, int how)
cdef int how_to_transfer(int mode) except -1
