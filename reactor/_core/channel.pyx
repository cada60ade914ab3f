"""The Python face of guard.c. channel.pyi documents it."""

import logging

from reactor._core import descriptors
from reactor._core.signal_info import SignalInfo

from cpython.exc cimport PyErr_SetInterruptEx
from libc.stdint cimport uintptr_t

cdef extern from "guard.h" nogil:
    enum: RX_RING, RX_BYTES, RX_FLAGS, RX_BATCH, RX_RING_SIZE
    ctypedef struct rx_record:
        uint64_t pointer
        int signo, code, pid, value
        unsigned uid
        bint detailed
    unsigned rx_forks
    int rx_setup(void *interrupt)
    rx_channel *rx_open(int route, int read_fd, int write_fd)
    void rx_close(rx_channel *)
    bint rx_pending(rx_channel *)
    int rx_unblock_given_back(void *)
    int rx_take(rx_channel *, rx_record *)
    int rx_read(rx_channel *, rx_record *)
    int rx_wait(rx_channel *, int epoll, c.epoll_event *events, int capacity, int timeout)

    cpdef void forward "rx_forward"(int signo)
    cpdef uintptr_t disposition "rx_disposition"(int signo)
    cpdef void set_ignored "rx_set_ignored"(int signo, bint ignored)
    cpdef void remember "rx_remember"(int signo)
    cpdef uintptr_t take_over "rx_take_over"(int signo, bint with_handler)
    cpdef void give_back "rx_give_back"(int signo, bint with_disposition)
    cpdef void block "rx_block"(int signo)
    cpdef void unblock "rx_unblock"(uint64_t signals)
    cpdef void forget_blocking "rx_forget_blocking"(int signo)
    cpdef void force_unblock "rx_force_unblock"(int signo)
    cpdef void sigint_dispatched "rx_sigint_dispatched"()
    cpdef bint take_interrupt "rx_take_interrupt"()

cdef extern from "Python.h":
    int Py_AddPendingCall(int (*function)(void *), void *argument)

STRATEGIES = ("signalfd", "signalfd-only", "signalfd-guarded", "socketpair", "pipe")

cdef int setup_error = rx_setup(<void *>PyErr_SetInterruptEx)
if setup_error:
    raise descriptors.failure(setup_error, "register a fork handler")


cdef unsigned *fork_counter() noexcept:
    return &rx_forks


def unblock_on_main_thread():
    Py_AddPendingCall(rx_unblock_given_back, NULL)


def forks():
    return rx_forks


cdef unpack(rx_record *records, int count, list infos):
    cdef rx_record record
    for record in records[:count]:
        if not record.signo:
            continue
        if record.detailed:
            fields = record.signo, record.pid, record.uid, record.code, record.value, record.pointer
        else:
            fields = record.signo, None, None, None, None, None
        infos.append(tuple.__new__(SignalInfo, fields))


cdef class Channel:
    def __cinit__(self, str strategy, int eventfd):
        self.fd = self._write_fd = -1
        self._eventfd = eventfd
        self.signals = frozenset()
        self._set_aside = []
        if strategy.startswith("signalfd"):
            try:
                self.fd = descriptors.new_signalfd()
            except OSError as error:
                if strategy == "signalfd-only" or not descriptors.is_refusal(error):
                    raise
                logging.getLogger("reactor").debug("signals come through a socketpair: %s", error)
                strategy = "socketpair"
        if strategy == "socketpair":
            self.fd, self._write_fd = descriptors.new_socketpair()
            self._c = rx_open(RX_BYTES, self.fd, self._write_fd)
        elif strategy == "pipe":
            self.fd, self._write_fd = descriptors.new_pipe()
            self._c = rx_open(RX_FLAGS, self.fd, self._write_fd)
        else:
            self._c = rx_open(RX_RING, self.fd, eventfd)
        if not self._c:
            raise MemoryError
        self.strategy = strategy
        self._c.guarded = strategy == "signalfd-guarded"

    def __dealloc__(self):
        shut(self)

    def close(self):
        shut(self)

    @property
    def has_signalfd(self):
        return self.strategy.startswith("signalfd")

    @property
    def has_handler(self):
        return self.strategy not in ("signalfd", "signalfd-only")

    @property
    def counts(self):
        if not self._c:
            return 0, 0
        return self._c.caught, self._c.overflows

    def listen(self, frozenset signals):
        bits = sum([1 << signo - 1 for signo in signals])
        if self._c and self._c.route == RX_RING:
            try:
                descriptors.set_signalfd(self.fd, signals)
            except OSError:
                # Giving a signal back must not stop halfway. Unblocked again, it bypasses the signalfd.
                if not signals <= self.signals:
                    raise
        if self._c:
            self._c.signals = bits
        self.signals = signals

    def guard(self):
        self.strategy = "signalfd-guarded"
        if self._c:
            self._c.guarded = True

    def poke(self):
        if self._c and not self._poked:
            self._poked = True
            c.raise_eventfd(self._eventfd)

    cdef bint pending(self) noexcept:
        return self._c and (self._poked or rx_pending(self._c))

    cdef int wait(self, int epoll, c.epoll_event *events, int capacity, int timeout) noexcept:
        with nogil:
            return rx_wait(self._c, epoll, events, capacity, timeout)

    cdef list read(self, bint readable):
        cdef rx_record[RX_BATCH] records
        cdef int count = RX_BATCH
        cdef list infos = self._set_aside
        self._set_aside = []
        self._poked = False
        # The bounds end a turn during a storm. They are above the ring's size, so that flags get their turn.
        while self._c and readable and self._c.route != RX_RING and len(infos) <= RX_RING_SIZE:
            count = rx_read(self._c, records)
            unpack(records, count, infos)
            readable = count == RX_BATCH
        count = RX_BATCH
        while self._c and count > RX_BATCH // 2 and len(infos) <= 2 * RX_RING_SIZE:
            count = rx_take(self._c, records)
            unpack(records, count, infos)
        # What the signalfd holds is newer than what the handler caught.
        if self._c and readable and self._c.route == RX_RING:
            unpack(records, rx_read(self._c, records), infos)
        return infos

    def discard(self, int signo):
        if self._c:
            self._set_aside = [info for info in self.read(self._c.route != RX_RING) if info.signo != signo]
            self.poke()


cdef void shut(Channel channel) noexcept:
    if channel._c:
        rx_close(channel._c)
        channel._c = NULL
    if channel.fd >= 0:
        c.close(channel.fd)
    if channel._write_fd >= 0:
        c.close(channel._write_fd)
    channel.fd = channel._write_fd = -1
