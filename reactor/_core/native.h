/* System calls in the shapes that the engine uses. None of them allocates or needs the GIL. */
#ifndef REACTOR_NATIVE_H
#define REACTOR_NATIVE_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define RX_SECOND INT64_C(1000000000)
#define RX_MILLISECOND INT64_C(1000000)
#define RX_NEVER INT64_MAX

static inline int64_t rx_now(int clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * RX_SECOND + now.tv_nsec;
}

/* Returns 0 or an errno value. */
static inline int rx_set_timerfd(int fd, int64_t deadline)
{
    struct itimerspec when = {0};
    if (deadline != RX_NEVER) {
        /* A timerfd set to zero is disarmed, so an overdue deadline becomes the earliest valid one. */
        deadline = deadline < 1 ? 1 : deadline;
        /* A 32-bit time_t holds no later time. The loop then wakes early, finds nothing due, and goes on. */
        int64_t seconds = deadline / RX_SECOND;
        when.it_value.tv_sec = sizeof(time_t) < 8 && seconds > INT32_MAX ? INT32_MAX : seconds;
        when.it_value.tv_nsec = deadline % RX_SECOND;
    }
    return timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL) ? errno : 0;
}

/* Returns 0 or an errno value. */
static inline int rx_epoll_ctl(int epoll, int operation, int fd, uint32_t events, uint64_t token)
{
    struct epoll_event event = {.events = events, .data.u64 = token};
    return epoll_ctl(epoll, operation, fd, &event) ? errno : 0;
}

/* How many of one descriptor's watchers ask for each of these, so that merging them takes no walk. */
#define RX_KINDS 5
static const uint32_t rx_kinds[RX_KINDS] = {EPOLLIN, EPOLLOUT, EPOLLPRI, EPOLLRDHUP, EPOLLET};

typedef struct {
    int counts[RX_KINDS];
} rx_tally;

static inline void rx_count(rx_tally *tally, uint32_t interest, int step)
{
    for (int i = 0; i < RX_KINDS; i++)
        tally->counts[i] += interest & rx_kinds[i] ? step : 0;
}

/* What they ask for together, leaving out one watcher whose interest is `without`. */
static inline uint32_t rx_merged(rx_tally *tally, uint32_t without)
{
    uint32_t interest = 0;
    for (int i = 0; i < RX_KINDS; i++)
        interest |= tally->counts[i] > !!(without & rx_kinds[i]) ? rx_kinds[i] : 0;
    return interest;
}

/* Returns the earlier setting, or -errno. */
static inline int rx_set_subreaper(bool wanted)
{
    int earlier;
    if (prctl(PR_GET_CHILD_SUBREAPER, &earlier) || prctl(PR_SET_CHILD_SUBREAPER, (unsigned long)wanted))
        return -errno;
    return earlier;
}

/* Returns the descriptor, or -errno. A Python that was built with old kernel headers has no os.pidfd_open. */
static inline int rx_pidfd_open(int pid)
{
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
    int fd = syscall(SYS_pidfd_open, pid, 0);
    return fd < 0 ? -errno : fd;
}

/* Reaps nothing. Returns the pid of an exited child (any, for a `pid` of 0), or else 0, or -errno. */
static inline int rx_find_zombie(int pid)
{
    siginfo_t info = {0};
    while (waitid(pid ? P_PID : P_ALL, pid, &info, WEXITED | WNOHANG | WNOWAIT)) {
        if (errno != EINTR)
            return -errno;
    }
    return info.si_pid;
}

/* Returns the child's status, or -errno: -EAGAIN while it runs. os.wait4 would import a module each time. */
static inline int rx_reap(int pid, struct rusage *usage)
{
    int status, found;
    do
        found = wait4(pid, &status, WNOHANG, usage);
    while (found < 0 && errno == EINTR);
    return found > 0 ? status : found ? -errno : -EAGAIN;
}

/* Starts to fetch a watcher that is about to be used: 128 bytes, which can lie on three cache lines. */
static inline void rx_prefetch(void *object)
{
    __builtin_prefetch((char *)object - 16, 1); /* The collector's header. */
    __builtin_prefetch((char *)object + 48, 1);
    __builtin_prefetch((char *)object + 111, 1);
}

static inline bool rx_is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

/* A non-blocking eventfd fails only when it is already readable (here) or already quiet (below). */
static inline bool rx_raise_eventfd(int fd)
{
    uint64_t one = 1;
    return write(fd, &one, sizeof one) > 0;
}

static inline bool rx_clear_eventfd(int fd)
{
    uint64_t count;
    return read(fd, &count, sizeof count) > 0;
}

#endif
