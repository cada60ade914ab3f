/* What Python cannot do about signals: run in a handler, keep a thread's mask, and act inside fork().
 * Callers hold the GIL, except for rx_wait. kernel.pyi says what each function is for. */
#ifndef REACTOR_SIGNALS_H
#define REACTOR_SIGNALS_H

#include <signal.h>
#include <stdatomic.h>
#include "native.h"

#define EACH_SIGNAL(signo) for (int signo = 1; signo < NSIG; signo++)
/* sigismember without the call. Linux's sets are arrays of longs, in which signal 1 is the lowest bit. */
#define LONG_BITS (8 * sizeof(long))
#define HAS(set, signo) ((int)(((const unsigned long *)(set))[((signo) - 1) / LONG_BITS] >> ((signo) - 1) % LONG_BITS & 1))

/* channel.c */

/* How the net passes a signal on: whole, as libevent's byte, or as uloop's flag. */
enum rx_route { RX_RING, RX_BYTES, RX_FLAGS };

typedef struct {
    uint64_t pointer;
    int signo, code, pid, value;
    unsigned uid;
    bool detailed; /* False if only signo is known. */
} rx_record;

typedef struct rx_channel {
    struct rx_channel *_Atomic next;
    enum rx_route route;
    int read_fd, write_fd;
    bool guarded;
    sigset_t heard;
    sigset_t merging; /* With no loop to read it, a channel keeps one of each standard signal, as the kernel does. */
    atomic_ulong caught, overflows;

    /* Everything ends up here, oldest first. Only the holder of the GIL touches it. */
    rx_record *queue;
    size_t first, end, capacity;

    /* The net cannot allocate. It has a ring, and beyond that a count for each signal. */
    atomic_uint untold[NSIG];
    atomic_bool any_untold;
    atomic_uint head, tail;
    struct {
        rx_record record;
        atomic_bool full;
    } ring[];
} rx_channel;

rx_channel *rx_open(enum rx_route route, int read_fd, int write_fd);
void rx_close(rx_channel *channel);
void rx_forget_channels(void);
bool rx_catch(const siginfo_t *info);
void rx_forward(rx_channel *channel, int signo);
void rx_enqueue(const siginfo_t *info);
int rx_gather(const sigset_t *signals);
void rx_wake_all(void);
bool rx_pending(rx_channel *channel);
int rx_wait(rx_channel *channel, int epoll, struct epoll_event *events, int capacity, int timeout);
void rx_collect(rx_channel *channel, bool readable);
bool rx_take(rx_channel *channel, rx_record *record);
void rx_resend(rx_channel *channel, int signo);
void rx_move(rx_channel *from, rx_channel *to, int signo);

/* net.c */

extern unsigned rx_forks; /* Goes up in each forked child. */

int rx_setup(void);
uintptr_t rx_disposition(int signo);
uintptr_t rx_earlier_disposition(int signo);
void rx_set_ignored(int signo, int ignored);
void rx_remember(int signo);
void rx_adopt(int signo);
void rx_install_net(int signo);
int rx_remove_handler(int signo);
void rx_restore(int signo);
void rx_sigint_dispatched(void);
int rx_take_interrupt(void);

/* masks.c */

extern sigset_t rx_held;

int rx_setup_masks(void);
void rx_reset_masks(void);
void rx_note_existing_threads(void);
void rx_hold(int signo, int held, int blocked);
void rx_own_mask(sigset_t *own);
void rx_set_own_mask(const sigset_t *own);
void rx_catch_up(void);
bool rx_lagging(void);
void rx_force_open(int signo);
void rx_window(const sigset_t *signals, int step);
void rx_park(int parked);
int rx_is_shut(int tid, int signo);
int rx_is_alive(int tid);

/* wrap.c */

struct _object *rx_plain(struct _object *function);
int rx_wrap(struct _object *function, struct _object *wrapper);

#endif
