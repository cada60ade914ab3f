cimport cython
from reactor._core cimport api
from reactor._wire cimport system
from reactor._wire.connection cimport Connection, open_connection
from reactor._wire.datagrams cimport Datagrams, open_datagrams
from reactor._wire.wire cimport Receiver, Wire
from reactor.aio._context cimport copy_context, enter_context, exit_context
from reactor.aio._patches cimport Skipped, all_untouched
from reactor.aio._scheduler cimport Scheduler

cdef object _Buffered, _Socket, _reference
cdef tuple _SOCKET_CALLS, _DATAGRAM_CALLS
cdef Py_ssize_t _HIGH_WATER

cdef _as_bytes(data)

cdef class Transport(Receiver):
    cdef Scheduler _owner
    cdef Wire _wire
    cdef object _protocol, _context, _waiter, _flushed
    cdef public object _on_loss
    cdef Py_ssize_t _high_water, _low_water
    cdef int _writes_after_loss, _fileno
    cdef bint _buffered, _made, _closing, _lost, _paused, _writing_paused, _input_ended, _has_fd
    cdef object __weakref__

    cdef _prepare(self, Scheduler owner, protocol, context)
    cpdef _introduce(self)
    cdef _settle_waiter(self, error)
    cdef _failed(self, error, str message)
    cdef _tell_protocol(self, str method)
    @cython.final
    cdef bint _is_handed_to_loop(self, bint aborting) except -1
    cdef _lose(self, error)
    cpdef _finish(self, error)
    cdef _free(self)
    cdef _finish_if_flushed(self)
    cdef _note_lost_write(self)
    cpdef set_protocol(self, protocol)
    cpdef close(self)

cdef class ByteTransport(Transport):
    cdef ByteTransport _above
    cdef bint _output_ended

    cdef bint _takes(self, data) except -1
    cdef _close_below(self)
    cpdef write(self, data)

cdef class SocketBase(ByteTransport):
    cdef object _socket, _kind, _wrapped, _peername, _sockname, _on_free

    cpdef _raw_socket(self)

cdef class DatagramBase(SocketBase):
    cdef object _address
    cdef Datagrams _datagrams

@cython.locals(transport=SocketBase, connection=Connection)
cpdef SocketBase socket_transport(Scheduler owner, sock, int fd, kind, peername, protocol, context)
@cython.locals(transport=DatagramBase)
cpdef DatagramBase datagram_transport(Scheduler owner, sock, protocol, address)
cpdef start(Transport transport, waiter)
cdef _name(SocketBase transport, bint of_peer)
