cimport cython
from reactor._core cimport api
from reactor._wire.wire cimport Receiver, Wire, frozen

cdef Py_ssize_t _RECORD, _SLICE
cdef object _RECORD_SIZE

cdef enum:
    _SHAKING_HANDS
    _FLOWING
    _ENDING
    _ENDED

@cython.final
cdef class Tls(Wire):
    cdef Wire below
    cdef object session
    cdef bint was_cut
    cdef int _input, _output
    cdef object _incoming, _outgoing, _read, _write, _put, _get, _timer, _plain, _failure
    cdef list _backlog
    cdef Py_ssize_t _backlog_size

    cdef begin(self, double timeout, too_slow)
    cdef bint is_secure(self) noexcept
    cdef _shake_hands(self)
    cdef _stop_timer(self)
    @cython.locals(chunks=list, chunk=bytes)
    cdef _decrypt(self)
    cdef _deliver(self)
    cdef bint deliver_once(self) except -1
    @cython.locals(room=Py_ssize_t)
    cdef _hand_over(self, Receiver receiver)
    @cython.locals(count=Py_ssize_t)
    cdef Py_ssize_t _fill(self, buffer) except -1
    cdef forget_input(self)
    cdef _follow_reading(self)
    @cython.locals(size=Py_ssize_t, done=Py_ssize_t, is_first=bint)
    cdef Py_ssize_t _encrypt(self, data) except -1
    cdef _push(self)
    cdef _push_rest(self)
    cdef _retry_output(self)
    cdef _say_goodbye(self)
    cdef bint step_aside(self) except -1

@cython.locals(tls=Tls)
cdef Tls secure(Wire below, Receiver receiver, context, bint server_side, hostname)
