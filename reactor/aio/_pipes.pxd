cimport cython
from reactor._core cimport api
from reactor._wire cimport system
from reactor._wire.connection cimport Connection, open_connection
from reactor.aio._scheduler cimport Scheduler
from reactor.aio._transports cimport ByteTransport

cdef class PipeBase(ByteTransport):
    cdef public object _pipe
    cdef bint _reads

@cython.locals(transport=PipeBase, connection=Connection)
cdef PipeBase pipe_transport(Scheduler owner, pipe, protocol, bint reads)
