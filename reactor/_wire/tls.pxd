cimport cython
from reactor._core cimport api
from reactor._core.api cimport Loop
from reactor._wire.wire cimport Receiver, Wire, frozen

cdef class Tls

cdef Py_ssize_t _RECORD, _SLICE

@cython.final
cdef class _Ciphertext(Receiver):
    cdef Tls _tls

@cython.final
cdef class Tls(Wire):
    cdef Wire below
    cdef object session
    cdef bint is_secure, was_cut
    cdef object _incoming, _outgoing, _read, _write, _put, _get, _timer, _plain, _failure
    cdef list _backlog
    cdef Py_ssize_t _backlog_size
    cdef bint _input_over, _end_told, _ending_output, _dropped

    cdef begin(self, double timeout, too_slow)
    cdef feed(self, data)
    cdef _shake_hands(self)
    @cython.locals(chunks=list, chunk=bytes)
    cdef _decrypt(self)
    cdef _deliver(self)
    @cython.locals(count=Py_ssize_t)
    cdef _fill(self, buffer)
    cdef _on_cut(self)
    @cython.locals(size=Py_ssize_t, done=Py_ssize_t)
    cdef Py_ssize_t _encrypt(self, data) except -1
    cdef _push(self)
    cdef _retry_output(self)
    cdef _say_goodbye(self)

@cython.locals(tls=Tls, adapter=_Ciphertext)
cdef Tls secure(Wire below, Receiver receiver, context, bint server_side, hostname)
