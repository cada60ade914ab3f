cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from reactor._core cimport api
from reactor._core.api cimport Alarm, ChildWatcher, FdWatcher, SignalWatcher, Watcher, flag

cdef extern from "uloop.h":
    enum:
        C_READ "ULOOP_READ"
        C_WRITE "ULOOP_WRITE"
        C_EDGE_TRIGGER "ULOOP_EDGE_TRIGGER"
        C_BLOCKING "ULOOP_BLOCKING"
        C_EVENT_BUFFERED "ULOOP_EVENT_BUFFERED"
        C_ERROR_CB "ULOOP_ERROR_CB"
    cdef struct uloop_fd
    ctypedef void (*uloop_fd_handler)(uloop_fd *, unsigned) noexcept
    cdef struct uloop_fd:
        uloop_fd_handler cb
        int fd
        flag eof, error, registered
        uint8_t flags

cdef optional_callback(callback)
cpdef _get_cb(Watcher watcher)
cpdef _set_cb(Watcher watcher, cb)

cdef class UloopFd

cdef class FdHooks:
    cdef object _hook
    cdef uloop_fd_handler *_c_hook

    cdef _announce(self, UloopFd sock, unsigned flags)

cdef class UloopFd(FdWatcher):
    cdef uloop_fd *_c
    cdef uloop_fd[1] _own
    cdef FdHooks _hooks
    cdef bint _in_callback

    cdef _delete(self)
    cdef _call(self, unsigned events)

cdef class UloopTimeout(Alarm):
    cdef int64_t _time

cdef class UloopInterval(Alarm):
    cdef public uint64_t expirations
    """How many periods have passed, the missed ones too."""

cdef class UloopProcess(ChildWatcher):
    cdef public int pid
    """The child's process id."""
    cdef set _unwatched

    cdef int _finish(self) except? -2

cdef class UloopSignal(SignalWatcher):
    cdef public int signo
    """The signal's number."""
