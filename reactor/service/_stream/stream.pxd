cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop
from reactor._wire cimport system
from reactor._wire.connection cimport Connection, open_connection
from reactor._wire.tls cimport Tls, secure
from reactor._wire.wire cimport Receiver, Wire
from reactor.service._stream.framing cimport Framer
from reactor.service._stream.idleness cimport Idleness

cdef enum:  # The stages
    _CLOSED
    _OPEN
    _CLOSING
    _LINGERING

cdef enum:  # Of the input
    _FLOWING
    _END_ARRIVED
    _END_TOLD

cdef enum:  # Of the output
    _TAKING
    _CONGESTED
    _ENDING
    _ENDED
    _BROKEN

cdef _optional(callback, str name)

cdef class StreamBase(Receiver):
    cdef dict _callbacks
    cdef object _on_handshake, _puller, _file, _reader, _on_gone, _error, _linger, _pause_row, _descriptors
    cdef Loop _engine
    cdef Connection _connection
    cdef Wire _wire
    cdef Tls _tls
    cdef Framer _framer
    cdef Idleness _idleness
    cdef Py_ssize_t _read_limit, _high_water, _low_water, _write_limit
    cdef char _stage, _input, _output
    cdef bint _paused, _delivering, _delivery_due, _dropped_output, _refuses_writes
    cdef public bint _owns_input
    cdef object __weakref__

    @cython.final
    cdef Wire _top(self)
    @cython.final
    cdef bint _is_socket(self) except -1
    cdef _read_with(self, reader, bytes separator, Py_ssize_t size)
    @cython.locals(tls=Tls)
    cdef bint _drain(self, bint heeds_stop) except -1
    @cython.final
    cdef inline bint _takes_input(self) noexcept
    @cython.final
    @cython.locals(wanted=bint)
    cdef inline _follow_input(self)
    cdef _deliver_soon(self)
    @cython.final
    @cython.locals(is_cut_short=bint, is_last=bint)
    cdef _deliver(self, bytes chunk=*, bint unfinished_too=*, bint heeds_stop=*)
    cdef _tell_eof(self)
    @cython.final
    cdef inline bint _has_room(self, Py_ssize_t size) except -1
    @cython.final
    cdef inline bint _takes_output(self) noexcept
    cdef _go_on_ending(self)
    cdef bint _may_discard_input(self) except -1
    cdef _begin_lingering(self)
    cdef _end_output(self)
    @cython.locals(tls=Tls)
    cdef bint _waits_for_program(self) except -1
    cpdef _finish(self, error)
    cdef _callback_for(self, str name)
