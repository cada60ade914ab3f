"""The Python face of the C files beside it. kernel.pyi documents it."""

import os

from reactor._core import descriptors
from reactor._core.log import logger, wants_debug
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.strategies import STRATEGIES

from libc.stdint cimport uint64_t, uintptr_t
from libc.stdio cimport FILE, fclose, fopen, fread, snprintf
from libc.stdlib cimport atoi
from posix.signal cimport sigaddset, sigemptyset
from posix.stat cimport stat, struct_stat

cdef extern from "signals.h" nogil:
    enum: RX_RING, RX_BYTES, RX_FLAGS, NSIG
    ctypedef struct rx_record:
        uint64_t pointer
        int signo, code, pid, value
        unsigned uid
        bint detailed
    unsigned rx_forks
    bint HAS(sigset_t *, int signo)
    void rx_put(sigset_t *, int signo, bint member)
    int rx_setup()
    rx_channel *rx_open(int route, int read_fd, int write_fd)
    void rx_close(rx_channel *)
    void rx_forward(rx_channel *, int signo)
    int rx_gather(sigset_t *)
    bint rx_pending(rx_channel *)
    int rx_wait(rx_channel *, int epoll, c.epoll_event *events, int capacity, int timeout)
    void rx_collect(rx_channel *, bint readable)
    bint rx_take(rx_channel *, rx_record *)
    void rx_resend(rx_channel *, int signo)
    void rx_move(rx_channel *, rx_channel *to, int signo)
    int rx_set_signalfd(rx_channel *, sigset_t *)
    void rx_own_mask(sigset_t *)
    void rx_set_own_mask(sigset_t *)
    void rx_window(sigset_t *, int step)
    bint rx_lagging()
    int usleep(unsigned microseconds)

    cpdef uintptr_t disposition "rx_disposition"(int signo)
    cpdef uintptr_t earlier_disposition "rx_earlier_disposition"(int signo)
    cpdef void set_ignored "rx_set_ignored"(int signo, bint ignored)
    cpdef void remember "rx_remember"(int signo)
    cpdef void adopt "rx_adopt"(int signo)
    cpdef void install_guard "rx_install_guard"(int signo)
    cpdef bint remove_handler "rx_remove_handler"(int signo)
    cpdef void restore "rx_restore"(int signo)
    cpdef void set_terms "rx_set_terms"(int signo, bint watched, bint may_guard)
    cpdef void in_system "rx_in_system"(int step)
    cpdef void sigint_dispatched "rx_sigint_dispatched"()
    cpdef bint take_interrupt "rx_take_interrupt"()
    cpdef void note_existing_threads "rx_note_existing_threads"()
    cpdef void hold "rx_hold"(int signo, bint held, bint blocked)
    cpdef void wake_all "rx_wake_all"()
    cpdef void catch_up "rx_catch_up"()
    cpdef void force_open "rx_force_open"(int signo)
    cpdef void park "rx_park"(bint parked)
    cpdef int is_shut "rx_is_shut"(int tid, int signo)
    cpdef bint blocks_for_us "rx_blocks_for_us"(unsigned long ident, int signo)
    cpdef bint is_alive "rx_is_alive"(int tid)

cdef extern from "signals.h":
    cpdef object plain "rx_plain"(object function)
    cpdef bint wrap "rx_wrap"(object function, object wrapper, bint starts_program) except -1

cdef extern from "<dirent.h>":
    ctypedef struct DIR
    cdef struct dirent:
        char *d_name
    DIR *opendir(const char *)
    dirent *readdir(DIR *)
    int closedir(DIR *)

cdef enum:
    MOST_IN_A_TURN = 65536

cdef int setup_error = rx_setup()
if setup_error:
    raise descriptors.failure(setup_error, "register for forks and the ends of threads")


cdef unsigned *fork_counter() noexcept:
    return &rx_forks


def forks():
    return rx_forks


# Masks


cdef sigset_t as_sigset(signals) except *:
    cdef sigset_t result
    sigemptyset(&result)
    for signo in signals:
        sigaddset(&result, signo)
    return result


cdef bint lagging() noexcept:
    return rx_lagging()


def own_mask():
    cdef sigset_t own
    rx_own_mask(&own)
    return {signo for signo in range(1, NSIG) if HAS(&own, signo)}


def set_own_mask(signals):
    cdef sigset_t own = as_sigset(signals)
    rx_set_own_mask(&own)


def window(signals, int step):
    cdef sigset_t opened = as_sigset(signals)
    rx_window(&opened, step)


def gather(signals):
    cdef sigset_t wanted = as_sigset(signals)
    rx_gather(&wanted)


# Threads. Python's own functions for these would let go of the GIL, and run signal handlers.


def thread_ids():
    cdef DIR *tasks = opendir("/proc/self/task")
    cdef dirent *task
    while not tasks and c.errno == c.EINTR:
        tasks = opendir("/proc/self/task")
    if not tasks:
        raise OSError(c.errno, os.strerror(c.errno))
    try:
        found = []
        while task := readdir(tasks):
            if atoi(task.d_name):
                found.append(atoi(task.d_name))
        return found
    finally:
        closedir(tasks)


def thread_ident():
    return c.thread_id()


def thread_count():
    cdef struct_stat status
    return 0 if stat("/proc/self/task", &status) else <int>status.st_nlink - 2


def thread_status(int tid):
    cdef char[8192] text
    cdef char[48] path
    snprintf(path, sizeof(path), "/proc/self/task/%d/status", tid)  # Python's `%d` runs pending handlers.
    cdef FILE *file = fopen(path, "re")
    if not file:
        return b""
    size = fread(text, 1, sizeof(text), file)
    fclose(file)
    return text[:size]


def doze(unsigned microseconds):
    usleep(microseconds)


# Channels


cdef class Channel:
    def __cinit__(self, strategy, int eventfd, numbers=(-1, -1)):
        self.fd = self._write_fd = -1
        self._eventfd = eventfd
        sigemptyset(&self._read)
        if strategy is not None and strategy.descriptor == "signalfd":
            try:
                self.fd = descriptors.new_signalfd()
            except OSError as error:
                if not strategy.allows_guard or not descriptors.is_refusal(error):
                    raise
                if wants_debug():
                    logger().debug("signals come through a socketpair: %s", error)
                strategy = STRATEGIES["socketpair"]
        if strategy is None or strategy.descriptor == "signalfd":
            route = RX_RING
        elif strategy.descriptor == "socketpair":
            route, (self.fd, self._write_fd) = RX_BYTES, descriptors.new_socketpair()
        else:
            route, (self.fd, self._write_fd) = RX_FLAGS, descriptors.new_pipe()
        if strategy is not None:  # The one without is made inside `atomically`, after a fork.
            self._write_fd = descriptors.moved(self._write_fd, numbers[1])  # The higher one first.
            self.fd = descriptors.moved(self.fd, numbers[0])
        self.numbers = self.fd, self._write_fd
        self._c = rx_open(route, self.fd, eventfd if route == RX_RING else self._write_fd)
        if not self._c:
            raise MemoryError
        self.strategy = strategy

    def __dealloc__(self):
        shut(self)

    def close(self):
        shut(self)

    @property
    def counts(self):
        if not self._c:
            return 0, 0
        return self._c.caught, self._c.overflows

    cpdef hear(self, int signo, bint wanted):
        if self._c:
            rx_put(&self._c.heard, signo, wanted)

    cpdef int read_from_signalfd(self, int signo, bint wanted) except -1:
        if self.fd < 0 or self._c.route != RX_RING or HAS(&self._read, signo) == wanted:
            return 0
        cdef sigset_t signals = self._read
        rx_put(&signals, signo, wanted)
        error = rx_set_signalfd(self._c, &signals)
        if not error:
            self._read = signals
        return error

    cpdef guard(self, int signo, bint guarded, bint sleeps_blocked):
        if self._c and self._c.route == RX_RING:
            rx_put(&self._c.guarded, signo, guarded)
            self._c.sleeps_blocked = sleeps_blocked

    def forward(self, int signo):
        if self._c:
            rx_forward(self._c, signo)

    def move(self, int signo, Channel to):
        if self._c:
            rx_collect(self._c, self._c.route != RX_RING)
            rx_move(self._c, NULL if to is None else to._c, signo)
            if rx_pending(self._c):
                self.poke()

    cpdef resend(self, int signo):
        if self._c:
            rx_resend(self._c, signo)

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
        cdef rx_record record
        cdef list infos = []
        self._poked = False
        if self._c:
            rx_collect(self._c, readable)
        while self._c and len(infos) < MOST_IN_A_TURN and rx_take(self._c, &record):
            if record.detailed:
                fields = record.signo, record.pid, record.uid, record.code, record.value, record.pointer
            else:
                fields = record.signo, None, None, None, None, None
            infos.append(tuple.__new__(SignalInfo, fields))
        return infos


cdef void shut(Channel channel) noexcept:
    if channel._c:
        rx_close(channel._c)
        channel._c = NULL
    if channel.fd >= 0:
        c.close(channel.fd)
    if channel._write_fd >= 0:
        c.close(channel._write_fd)
    channel.fd = channel._write_fd = -1
