cimport cython
from reactor._transfer cimport receive, transmit
from reactor.service._framing cimport Framer

cdef class Stream:
    cdef public object on_eof, on_drain, on_close
    cdef object _loop, _file, _io, _idle, _reader, _release, _error, _linger
    cdef Framer _input
    cdef bytearray _output
    cdef Py_ssize_t _limit, _high_water, _low_water, _write_limit
    cdef double _idle_timeout
    cdef int _fd, _events
    cdef bint _is_socket, _is_tty, _was_blocking
    cdef bint _open, _paused, _delivering, _delivery_due, _flush_line, _eof, _eof_told
    cdef bint _congested, _output_ending, _closing, _ended_by_user
    cdef object __weakref__

    cdef _read_with(self, reader, bytes separator, Py_ssize_t size)
    cdef bint _wants_input(self) noexcept
    cdef bint _takes_output(self) noexcept
    cdef _watch(self)
    cdef _deliver_soon(self)
    @cython.locals(data=bytes)
    cdef Py_ssize_t _receive(self) except -1
    cdef _deliver(self)
    cdef _tell_eof(self)
    cdef Py_ssize_t _transmit(self, data) except -1
    cdef _flush(self)
    cdef _after_flush(self)
    cdef _finish_or_linger(self)
    cdef _end_output(self)
    cdef _touch(self)
    cpdef _finish(self, error)
    cpdef _on_ready(self, io, int events)
    @cython.locals(size=Py_ssize_t, sent=Py_ssize_t)
    cpdef bint write(self, data) except -1
