cimport cython
from reactor._core cimport api
from reactor._core.api cimport FdWatcher, Loop
from reactor._wire cimport system

cdef class Wire

cdef Py_ssize_t _SMALL_WRITE, _MOST_GATHERED

@cython.trashcan(True)
cdef class Receiver:
    cdef serve(self, Wire wire)
    cdef Receiver face(self)
    cdef Py_ssize_t room(self) except -1
    cdef lend_buffer(self)
    cdef on_filled(self, Py_ssize_t count)
    cdef on_data(self, bytes data)
    cdef on_datagram(self, bytes data, sender)
    cdef on_input_end(self)
    cdef on_read_error(self, error)
    cdef on_write_error(self, error)
    cdef on_backlog(self)
    cdef on_sent(self)
    cdef on_secured(self)

cdef class Wire(FdWatcher):
    cdef int fd
    cdef Receiver receiver
    cdef Loop _engine
    cdef list _gathered
    cdef Py_ssize_t gathered_size
    cdef bint reading, _gathering

    cdef _attach(self, Loop loop, Receiver receiver)
    @cython.final
    cdef Receiver tell(self)
    @cython.final
    @cython.locals(size=Py_ssize_t)
    cdef send(self, data)
    @cython.final
    cdef release(self)
    cdef transmit(self, data)
    cdef Py_ssize_t unsent(self) except -1
    cdef set_reading(self, bint reading)
    cdef end_output(self)
    cdef drop(self)
    cdef work(self)
    cdef hold(self)
    cdef resume(self)

cdef frozen(data)
