cimport cython
from reactor._core cimport api
from reactor._core.api cimport FdWatcher, Loop, Watcher
from reactor._wire cimport system

cdef class Wire

cdef Py_ssize_t _SMALL_WRITE, _MOST_GATHERED

@cython.trashcan(True)
cdef class Receiver:
    cdef _serve_wire(self, Wire wire)
    cdef Receiver _face(self)
    cdef Py_ssize_t _room(self) except -1
    cdef _lend_buffer(self)
    cdef _got_filled(self, Py_ssize_t count)
    cdef _got_data(self, bytes data)
    cdef _got_datagram(self, bytes data, sender)
    cdef _got_end(self)
    cdef _read_failed(self, error)
    cdef _write_failed(self, error)
    cdef _backlog_grew(self)
    cdef _backlog_shrank(self)
    cdef _secured(self)

@cython.final
cdef class WireWatcher(FdWatcher):
    cdef Wire wire, gatherer
    cdef bint is_mid_write

@cython.final
cdef class Reminder(Watcher):
    cdef Wire wire

cdef class Wire(Receiver):
    cdef Receiver receiver
    cdef Loop engine
    cdef WireWatcher watcher
    cdef Reminder _reminder
    cdef list _gathered
    cdef Py_ssize_t gathered_size, gather_limit
    cdef bint reading, is_dropped, may_gather

    cdef _attach(self, Loop loop, Receiver receiver, WireWatcher watcher)
    @cython.final
    cdef inline Receiver tell(self)
    @cython.final
    cdef send(self, data)
    @cython.final
    cdef send_all(self, list pieces)
    @cython.final
    cdef inline _send_quietly(self, data)
    @cython.final
    @cython.locals(size=Py_ssize_t)
    cdef bint _gather(self, data) except -1
    @cython.final
    cdef void limit_gathering(self, Py_ssize_t high_water) noexcept
    @cython.final
    cdef flush_gathered(self)
    @cython.final
    @cython.locals(reminder=Reminder)
    cdef remind(self)
    @cython.final
    cdef _forget_reminder(self)
    cdef transmit(self, data)
    cdef Py_ssize_t unsent(self) except -1
    cdef set_reading(self, bint reading)
    cdef end_output(self)
    cdef bint is_in_flight(self) except -1
    cdef drop(self)
    cdef work(self)
    cdef hold(self)
    cdef resume(self)

cdef Receiver NOBODY

cdef frozen(data)
@cython.locals(on_descriptor=WireWatcher, reminder=Reminder)
cdef Wire wire_of(watcher)
cdef Receiver _face_of(Wire wire)
