cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop
from reactor._wire cimport system
from reactor._wire.port cimport Port
from reactor._wire.queue cimport WriteQueue
from reactor._wire.wire cimport Receiver

cdef int _WRITES_IN_A_TURN

@cython.final
cdef class Connection(Port):
    cdef object reader, writer
    cdef WriteQueue _output
    cdef system.file[1] file
    cdef bint only_hears_end, _ending_output, _expect_much

    @cython.locals(count=Py_ssize_t, room=Py_ssize_t, data=bytes)
    cdef Py_ssize_t read_once(self) except -1
    cdef Py_ssize_t _size_to_read(self, Receiver receiver) except -2
    cdef _end_input(self)
    cdef Py_ssize_t _write(self, data) except? -2
    cdef WriteQueue _backlog(self)
    cdef send_parcel(self, parcel)
    cdef _flush(self, bint hung_up)
    cdef _fail_output(self, error)

@cython.locals(connection=Connection)
cdef Connection open_connection(Loop loop, Receiver receiver, int fd, int kind)
