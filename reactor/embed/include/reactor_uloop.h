/* reactor's C API. It has the names and the memory layout of OpenWrt's uloop, so code built against
 * either header runs on either loop. Call reactor.embed.export_uloop() before any of it.
 *
 * You own every struct. Start it zeroed and keep it in place while it is added. Once it is deleted,
 * or a timeout or process has fired, you may free it, even inside its own callback. */
#ifndef REACTOR_ULOOP_H
#define REACTOR_ULOOP_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/time.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ULOOP_READ 1
#define ULOOP_WRITE 2
#define ULOOP_EDGE_TRIGGER 4
#define ULOOP_BLOCKING 8 /* Do not set O_NONBLOCK. */
#define ULOOP_EVENT_BUFFERED 16
#define ULOOP_ERROR_CB 64 /* Stay registered after an error or a hang-up. */
#define ULOOP_EVENT_MASK (ULOOP_READ | ULOOP_WRITE)

#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#endif

struct uloop_fd;
struct uloop_timeout;
struct uloop_process;
struct uloop_interval;
struct uloop_signal;

typedef void (*uloop_fd_handler)(struct uloop_fd *u, unsigned int events);
typedef void (*uloop_timeout_handler)(struct uloop_timeout *t);
typedef void (*uloop_process_handler)(struct uloop_process *p, int status);
typedef void (*uloop_interval_handler)(struct uloop_interval *i);
typedef void (*uloop_signal_handler)(struct uloop_signal *s);

/* The loop's own. */
struct uloop_link {
    void *watcher, *unused;
};

struct uloop_fd {
    uloop_fd_handler cb;
    int fd;
    bool eof, error, registered;
    uint8_t flags;
};

struct uloop_timeout {
    struct uloop_link list;
    bool pending;
    uloop_timeout_handler cb;
    struct timeval time; /* On CLOCK_MONOTONIC. */
};

struct uloop_process {
    struct uloop_link list;
    bool pending;
    uloop_process_handler cb; /* Gets waitpid's status, or -1 if other code reaped the child. */
    pid_t pid;
};

struct uloop_interval {
    uloop_interval_handler cb;
    uint64_t expirations;
    union {
        struct uloop_link list;
        int64_t size[2];
    } priv;
};

struct uloop_signal {
    struct uloop_link list;
    struct sigaction orig; /* Unused. */
    bool pending;
    uloop_signal_handler cb;
    int signo;
};

#pragma GCC visibility push(default)

extern bool uloop_cancelled;
extern bool uloop_handle_sigchld;        /* Read by uloop_init. */
extern uloop_fd_handler uloop_fd_set_cb; /* Told of each change, before `flags` changes. */

/* Unless noted, an int result is 0, or -1 for failure. */
int uloop_init(void);
void uloop_done(void);
int uloop_run_timeout(int msecs); /* One turn, unless msecs < 0. Returns the signal that ended it, or 0. */
bool uloop_cancelling(void);
int uloop_get_next_timeout(void); /* Milliseconds, or -1 if no timeout is pending. */

int uloop_fd_add(struct uloop_fd *u, unsigned int flags);
int uloop_fd_delete(struct uloop_fd *u);

int uloop_timeout_add(struct uloop_timeout *t);
int uloop_timeout_set(struct uloop_timeout *t, int msecs);
int uloop_timeout_cancel(struct uloop_timeout *t);
int uloop_timeout_remaining(struct uloop_timeout *t);
int64_t uloop_timeout_remaining64(struct uloop_timeout *t);

int uloop_process_add(struct uloop_process *p);
int uloop_process_delete(struct uloop_process *p);

int uloop_interval_set(struct uloop_interval *i, unsigned int msecs);
int uloop_interval_cancel(struct uloop_interval *i);
int64_t uloop_interval_remaining(struct uloop_interval *i);

int uloop_signal_add(struct uloop_signal *s);
int uloop_signal_delete(struct uloop_signal *s);

#pragma GCC visibility pop

static inline int uloop_run(void)
{
    return uloop_run_timeout(-1);
}

static inline void uloop_end(void)
{
    uloop_cancelled = true;
}

#ifdef __cplusplus
}
#endif

#endif
