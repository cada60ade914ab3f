"""uloop's C functions. While a C struct is added, a proxy stands for it in the default instance.

A proxy touches its struct only where C's uloop would, so a program may free one just as early.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from posix.time cimport timeval
from reactor._core cimport api
from reactor._core.api cimport flag
from reactor.uloop._instance cimport Uloop
from reactor.uloop._structs cimport (
    UloopFd, UloopInterval, UloopProcess, UloopSignal, UloopTimeout, uloop_fd, uloop_fd_handler,
)

from reactor.embed._joining import running_loop
from reactor.uloop._instance import default

cdef extern from "exports.h":
    cdef struct uloop_link:
        void *watcher
    cdef struct uloop_timeout:
        uloop_link list
        flag pending
        void (*cb)(uloop_timeout *) noexcept
        timeval time
    cdef struct uloop_process:
        flag pending
        void (*cb)(uloop_process *, int) noexcept
        int pid
    cdef struct uloop_interval:
        void (*cb)(uloop_interval *) noexcept
        uint64_t expirations
    cdef struct uloop_signal:
        flag pending
        void (*cb)(uloop_signal *) noexcept
        int signo
    flag uloop_cancelled, uloop_handle_sigchld
    uloop_fd_handler uloop_fd_set_cb

    cdef enum rx_function:
        RX_INIT, RX_DONE, RX_RUN_TIMEOUT, RX_CANCELLING, RX_GET_NEXT_TIMEOUT
        RX_FD_ADD, RX_FD_DELETE
        RX_TIMEOUT_ADD, RX_TIMEOUT_SET, RX_TIMEOUT_CANCEL, RX_TIMEOUT_REMAINING, RX_TIMEOUT_REMAINING64
        RX_PROCESS_ADD, RX_PROCESS_DELETE
        RX_INTERVAL_SET, RX_INTERVAL_CANCEL, RX_INTERVAL_REMAINING
        RX_SIGNAL_ADD, RX_SIGNAL_DELETE
    int64_t (*rx_implementation)(rx_function, void *, int64_t) noexcept nogil

cdef Uloop uloop = default
# By their struct's address. Timeouts, which come and go fastest, keep theirs in the struct instead.
cdef dict fds = {}, processes = {}, intervals = {}, signals = {}


cdef inline after_c_code():
    if uloop_cancelled:
        uloop._pass_end_on()


@cython.final
cdef class CFd(UloopFd):
    cdef uloop_fd *struct

    cdef _delete(self):
        try:
            UloopFd._delete(self)
        finally:
            self._own[0] = self.struct[0]
            self.struct.registered = self._own[0].registered = False
            self.struct.flags = self._own[0].flags = 0

    cdef _detach(self):
        # Closing a descriptor and freeing its struct, with no delete, is legal in C.
        self._c = self._own
        self._c.fd = api.fd_of(self)
        fds.pop(<uintptr_t>self.struct, None)
        UloopFd._detach(self)

    cdef _call(self, unsigned events):
        if self.struct.cb:
            self.struct.cb(self.struct, events)
            after_c_code()


@cython.final
cdef class CTimeout(UloopTimeout):
    cdef uloop_timeout *struct

    cdef _schedule(self, int64_t deadline):
        try:
            UloopTimeout._schedule(self, deadline)
        finally:
            self.struct.pending = api.is_active(self)
            self.struct.list.watcher = <void *>self if api.is_active(self) else NULL

    cdef _detach(self):
        self.struct.pending = False
        self.struct.list.watcher = NULL
        UloopTimeout._detach(self)

    cdef _fire(self):
        self._deactivate()
        if self.struct.cb:
            self.struct.cb(self.struct)
            after_c_code()


@cython.final
cdef class CProcess(UloopProcess):
    cdef uloop_process *struct

    cdef _detach(self):
        self.struct.pending = False
        del processes[<uintptr_t>self.struct]
        UloopProcess._detach(self)

    cdef _fire(self):
        cdef int status = self._finish()
        if self.struct.cb:
            self.struct.cb(self.struct, status)
            after_c_code()


@cython.final
cdef class CInterval(UloopInterval):
    cdef uloop_interval *struct

    cdef _detach(self):
        intervals.pop(<uintptr_t>self.struct, None)
        UloopInterval._detach(self)

    cdef _fire(self):
        self.struct.expirations += 1 + <uint64_t>self._advance()
        if self.struct.cb:
            self.struct.cb(self.struct)
            after_c_code()


@cython.final
cdef class CSignal(UloopSignal):
    cdef uloop_signal *struct

    cdef _detach(self):
        del signals[<uintptr_t>self.struct]
        UloopSignal._detach(self)

    cdef _fire(self):
        self._dispatched()
        if self.struct.cb:
            self.struct.cb(self.struct)
            after_c_code()


cdef int64_t on_fd(rx_function function, uloop_fd *struct, unsigned flags) except? -2:
    cdef CFd proxy = fds.get(<uintptr_t>struct)
    if proxy is None:
        struct.registered = False
        proxy = CFd.__new__(CFd)
        proxy._c = proxy.struct = struct
    if function == RX_FD_DELETE:
        return uloop.uloop_fd_delete(proxy)
    if uloop._drop_if_reused(proxy):
        return on_fd(function, struct, flags)
    fds[<uintptr_t>struct] = proxy
    try:
        return uloop.uloop_fd_add(proxy, flags)
    finally:
        if not api.is_active(proxy) and fds.get(<uintptr_t>struct) is proxy:
            del fds[<uintptr_t>struct]


cdef int64_t on_timeout(rx_function function, uloop_timeout *struct, int64_t msecs) except? -2:
    cdef CTimeout proxy
    cdef int64_t microseconds
    if struct.pending and struct.list.watcher:
        proxy = <CTimeout>struct.list.watcher
    else:
        proxy = CTimeout.__new__(CTimeout)
        proxy.struct = struct
    if function == RX_TIMEOUT_SET:
        uloop.uloop_timeout_set(proxy, msecs)
        microseconds = (proxy._time + 999) // 1000
        struct.time.tv_sec, struct.time.tv_usec = microseconds // 1_000_000, microseconds % 1_000_000
        return 0
    if function == RX_TIMEOUT_ADD:
        proxy._time = max(min(<int64_t>struct.time.tv_sec, api.NEVER // api.SECOND // 2), 0) * api.SECOND
        proxy._time += <int64_t>struct.time.tv_usec * 1000
        return uloop.uloop_timeout_add(proxy)
    if function == RX_TIMEOUT_CANCEL:
        return uloop.uloop_timeout_cancel(proxy)
    if function == RX_TIMEOUT_REMAINING:
        return uloop.uloop_timeout_remaining(proxy)
    return uloop.uloop_timeout_remaining64(proxy)


cdef int64_t on_process(rx_function function, uloop_process *struct) except? -2:
    cdef CProcess proxy = processes.get(<uintptr_t>struct) or CProcess(pid=struct.pid)
    if function == RX_PROCESS_DELETE:
        return uloop.uloop_process_delete(proxy)
    proxy.struct = struct
    if uloop.uloop_process_add(proxy):
        return -1
    processes[<uintptr_t>struct] = proxy
    struct.pending = True
    return 0


cdef int64_t on_interval(rx_function function, uloop_interval *struct, int64_t msecs) except? -2:
    cdef CInterval proxy = intervals.get(<uintptr_t>struct) or CInterval()
    if function == RX_INTERVAL_CANCEL:
        return uloop.uloop_interval_cancel(proxy)
    if function == RX_INTERVAL_REMAINING:
        return uloop.uloop_interval_remaining(proxy)
    proxy.struct = struct
    try:
        return uloop.uloop_interval_set(proxy, msecs)
    finally:
        if api.is_active(proxy):
            intervals[<uintptr_t>struct] = proxy


cdef int64_t on_signal(rx_function function, uloop_signal *struct) except? -2:
    cdef CSignal proxy = signals.get(<uintptr_t>struct) or CSignal(signo=struct.signo)
    proxy.struct = struct
    result = uloop.uloop_signal_add(proxy) if function == RX_SIGNAL_ADD else uloop.uloop_signal_delete(proxy)
    struct.pending = api.is_active(proxy)
    if api.is_active(proxy):
        signals[<uintptr_t>struct] = proxy
    return result


cdef int64_t perform(rx_function function, void *subject, int64_t number) except? -2:
    if function == RX_INIT or (uloop._engine is None and function != RX_DONE):
        uloop._join(running_loop())
    elif uloop._engine is not None and api.is_closed(uloop._engine):
        uloop.uloop_done()
        uloop._join(running_loop())
    if function == RX_INIT:
        return uloop.uloop_init()
    if function == RX_DONE:
        uloop.uloop_done()
        return 0
    if function == RX_RUN_TIMEOUT:
        return uloop.uloop_run_timeout(number)
    if function == RX_CANCELLING:
        return uloop.uloop_cancelling()
    if function == RX_GET_NEXT_TIMEOUT:
        return uloop.uloop_get_next_timeout()
    if not subject:
        raise ValueError("C code gave a uloop function a null pointer")
    if function <= RX_FD_DELETE:
        return on_fd(function, <uloop_fd *>subject, number)
    if function <= RX_TIMEOUT_REMAINING64:
        return on_timeout(function, <uloop_timeout *>subject, number)
    if function <= RX_PROCESS_DELETE:
        return on_process(function, <uloop_process *>subject)
    if function <= RX_INTERVAL_REMAINING:
        return on_interval(function, <uloop_interval *>subject, number)
    return on_signal(function, <uloop_signal *>subject)


@cython.unraisable_tracebacks(False)  # That would go through PyErr_Print, which obeys SystemExit.
cdef void report(error) noexcept:
    raise error


cdef int64_t call_from_c(rx_function function, void *subject, int64_t number) noexcept with gil:
    global uloop_cancelled
    try:
        return perform(function, subject, number)
    except BaseException as error:
        # It cannot pass through C's frames, so it goes to sys.unraisablehook.
        if not isinstance(error, Exception):
            uloop_cancelled = True
        report(error)
        return -1


def bind():
    global rx_implementation
    uloop._share_globals(&uloop_cancelled, &uloop_handle_sigchld)
    uloop._c_hook = &uloop_fd_set_cb
    rx_implementation = call_from_c
