# The C that compiled modules call as `c.name`. native.pyi says the same to mypy.
from cpython.mem cimport PyMem_Free as free, PyMem_Realloc
from cpython.exc cimport PyErr_CheckSignals as run_python_signal_handlers
from libc.errno cimport errno
from libc.math cimport ceil, isnan
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset
from posix.resource cimport rusage
from posix.unistd cimport close

cdef extern from "Python.h":
    """
    #define rx_code_flags(function) (((PyCodeObject *)PyFunction_GET_CODE(function))->co_flags)
    """
    bint is_function "PyFunction_Check"(object)
    int code_flags "rx_code_flags"(object function)
    unsigned long thread_id "(unsigned long)pthread_self"()
    bint disable_collector "PyGC_Disable"()
    bint enable_collector "PyGC_Enable"()
    bint python_is_running "Py_IsInitialized"()
    int PyErr_ResourceWarning(object source, Py_ssize_t level, const char *format, ...) except -1

cdef extern from "atomic.h":
    const bint IS_CHECKED "RX_IS_CHECKED"
    void forbid_python "rx_forbid_python"(bint forbidden)

cdef extern from "native.h" nogil:
    ctypedef bint flag "bool"
    ctypedef union epoll_data "epoll_data_t":
        uint64_t u64
    cdef struct epoll_event:
        uint32_t events
        epoll_data data

    ctypedef struct tally "rx_tally":
        pass

    const int64_t SECOND "RX_SECOND", MILLISECOND "RX_MILLISECOND", NEVER "RX_NEVER"
    const uint32_t UINT32_MAX, EPOLLIN, EPOLLOUT, EPOLLPRI, EPOLLRDHUP, EPOLLHUP, EPOLLERR, EPOLLET
    enum: EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL, EPOLL_CLOEXEC, CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID
    enum: EAGAIN, ECHILD, EEXIST, EINTR, ENOENT, ENOSPC, EBADF, EPERM

    int64_t now "rx_now"(int clock)
    int set_timerfd "rx_set_timerfd"(int fd, int64_t deadline)
    int epoll_ctl "rx_epoll_ctl"(int epoll, int operation, int fd, uint32_t events, uint64_t token)
    void count "rx_count"(tally *tally, uint32_t interest, int step)
    uint32_t merged "rx_merged"(tally *tally, uint32_t without)
    int epoll_create1(int flags)
    int dup3(int old, int new, int flags)
    int find_zombie "rx_find_zombie"(int pid)
    int reap "rx_reap"(int pid, rusage *usage)
    int pidfd_open "rx_pidfd_open"(int pid)
    int set_subreaper "rx_set_subreaper"(bint wanted)
    void prefetch "rx_prefetch"(void *watcher)
    bint is_open "rx_is_open"(int fd)
    bint raise_eventfd "rx_raise_eventfd"(int fd)
    bint clear_eventfd "rx_clear_eventfd"(int fd)

cdef struct node:
    int64_t deadline
    uint32_t order
    int ticket

cdef inline void *_resize(void *memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, size)
    if not memory:
        raise MemoryError
    return memory

cdef inline node *resize_nodes(node *nodes, size_t count) except NULL:
    return <node *>_resize(nodes, count * sizeof(node))

cdef inline tally *grow_tallies(tally *tallies, size_t old, size_t new) except NULL:
    tallies = <tally *>_resize(tallies, new * sizeof(tally))
    memset(tallies + old, 0, (new - old) * sizeof(tally))
    return tallies

cdef inline int *resize_ints(int *ints, size_t count) except NULL:
    return <int *>_resize(ints, count * sizeof(int))

cdef inline epoll_event *resize_events(epoll_event *events, size_t count) except NULL:
    return <epoll_event *>_resize(events, count * sizeof(epoll_event))

# Unlike warnings.warn, this works to the very end of the interpreter's shutdown.
cdef inline warn_unclosed(resource):
    name = type(resource).__name__
    PyErr_ResourceWarning(resource, 1, "unclosed %S", <void *>name)

cdef inline tuple usage_fields(rusage *used):
    return (
        used.ru_utime.tv_sec + used.ru_utime.tv_usec / 1e6, used.ru_stime.tv_sec + used.ru_stime.tv_usec / 1e6,
        used.ru_maxrss, used.ru_ixrss, used.ru_idrss, used.ru_isrss, used.ru_minflt, used.ru_majflt, used.ru_nswap,
        used.ru_inblock, used.ru_oublock, used.ru_msgsnd, used.ru_msgrcv, used.ru_nsignals, used.ru_nvcsw, used.ru_nivcsw,
    )

cdef inline int64_t whole_nanoseconds(double exact) except? -1:
    if isnan(exact):
        raise ValueError("a time or delay cannot be NaN")
    return NEVER if exact >= 9e18 else <int64_t>ceil(max(exact, -4e18))

cdef inline int64_t nanoseconds(double seconds) except? -1:
    return whole_nanoseconds(seconds * 1e9)

cdef inline int64_t later(int64_t time, int64_t delay) noexcept:
    return NEVER if time > 0 and delay >= NEVER - time else time + delay

cdef inline node make_node(int64_t deadline, uint32_t order, int ticket) noexcept:
    return node(deadline, order, ticket)
