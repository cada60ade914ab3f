cimport cython
from reactor._core cimport api
from reactor._wire cimport system
from reactor._wire.acceptor cimport Acceptor
from reactor._wire.wire cimport Wire, wire_of
from reactor.aio._context cimport copy_context, enter_context, exit_context
from reactor.aio._pipes cimport pipe_transport
from reactor.aio._sockets cimport Sockets, numeric_family
from reactor.aio._tls cimport add_tls
from reactor.aio._transports cimport SocketBase, Transport, socket_transport, start

cdef object _BareSocket, _sock_connect, _STREAM, _TCP

@cython.locals(transport=Transport)
cdef _owner_of(Wire wire)

cdef class Network(Sockets):
    cdef dict _acceptors

@cython.final
cdef class _Serving(Acceptor):
    cdef Network _owner
    cdef object _factory, _tls, _context, _socket_kind, _attach, _detach_from_server

    @cython.locals(transport=SocketBase)
    cdef _greet(self, int fd, peer, context)
