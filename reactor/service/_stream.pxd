cimport cython
from reactor._core cimport api
from reactor._wire.connection cimport Connection, how_to_transfer, open_connection
from reactor._wire.tls cimport Tls, secure
from reactor._wire.wire cimport Receiver, Wire
from reactor.service._framing cimport Framer

cdef _optional(callback, str name)

cdef class Stream(Receiver):
    cdef object _on_eof, _on_drain, _on_close, _on_handshake
    cdef object _loop, _file, _idle, _reader, _release, _error, _linger, _unix
    cdef Connection _connection
    cdef Wire _wire
    cdef Tls _tls
    cdef Framer _input
    cdef Py_ssize_t _limit, _high_water, _low_water, _write_limit
    cdef double _idle_timeout
    cdef int _fd
    cdef bint _is_socket, _is_tty
    cdef bint _open, _paused, _delivering, _delivery_due, _flush_line, _eof, _eof_told
    cdef bint _congested, _output_ending, _output_ended, _closing, _ended_by_user, _broken
    cdef object __weakref__

    cdef Wire _top(self)
    cdef _read_with(self, reader, bytes separator, Py_ssize_t size)
    cdef bint _wants_input(self) noexcept
    cdef bint _takes_output(self) noexcept
    cdef _watch(self)
    cdef _deliver_soon(self)
    cdef _deliver(self, bytes chunk=*)
    cdef _tell_eof(self)
    cdef bint _has_room(self, Py_ssize_t size) except -1
    cdef _after_flush(self)
    cdef _finish_or_linger(self)
    cdef _end_output(self)
    cdef _touch(self)
    cpdef _finish(self, error)
    cpdef bint write(self, data) except -1
