cimport cython
from reactor._wire.tls cimport Tls, secure
from reactor.aio._transports cimport ByteTransport, Transport

cdef class TlsBase(ByteTransport):
    cdef ByteTransport _below
    cdef Tls _tls
    cdef readonly object _sslcontext  # aiohttp's tests read it.
    cdef object _shutdown_timeout, _shutdown_timer
    cdef Py_ssize_t _discarded, _most_discarded
    cdef dict _facts
    cdef bint _is_peeled

    cdef _say_goodbye(self)

@cython.locals(transport=TlsBase)
cpdef TlsBase add_tls(ByteTransport below, protocol, options, waiter, bint made=*, early=*)
