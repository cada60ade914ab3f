/* What Python cannot do about signals: run in a handler, keep a thread's mask, and act inside fork().
 * Callers hold the GIL, unless a file's opening comment says otherwise. kernel.pyi says what each function is for. */
#ifndef REACTOR_SIGNALS_H
#define REACTOR_SIGNALS_H

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include "native.h"

#define EACH_SIGNAL(signo) for (int signo = 1; signo < NSIG; signo++)
/* sigismember without the call. Linux's sets are arrays of longs, in which signal 1 is the lowest bit. */
#define LONG_BITS (8 * sizeof(long))
#define HAS(set, signo) ((int)(((const unsigned long *)(set))[((signo) - 1) / LONG_BITS] >> ((signo) - 1) % LONG_BITS & 1))

static inline void rx_put(sigset_t *set, int signo, bool member)
{
    (member ? sigaddset : sigdelset)(set, signo);
}

/* Not sigisemptyset: glibc's can call a set empty that holds only real-time signals. */
static inline bool rx_any(const sigset_t *signals)
{
    static const sigset_t none;
    return memcmp(signals, &none, _NSIG / 8) != 0;
}

/* channel.c */

/* How the guard passes a signal on: whole, as libevent's byte, or as uloop's flag. */
enum rx_route { RX_RING, RX_BYTES, RX_FLAGS };

typedef struct {
    uint64_t pointer;
    int signo, code, pid, value;
    unsigned uid;
    bool detailed; /* False if only signo is known. */
} rx_record;

/* channel.c describes the three stores. */
typedef struct rx_channel {
    struct rx_channel *_Atomic next;
    enum rx_route route;
    int read_fd, write_fd; /* Both are -1 in the channel that keeps reserved signals. */
    sigset_t heard;        /* The signals that this channel is given. */
    sigset_t guarded;      /* Those of them that the loop's own thread leaves unblocked. */
    bool sleeps_blocked;   /* Whether it blocks those while it sleeps, so that they come through the signalfd. */
    sigset_t merging;      /* With no loop to read it, a channel keeps one of each standard signal, as the kernel does. */
    atomic_ulong caught, overflows;

    /* The queue: its records are those from `first` up to `end`. */
    rx_record *queue;
    size_t first, end, capacity;

    /* The tally. */
    atomic_uint tally[NSIG];
    atomic_bool any_tallied;

    /* The ring: its slots are claimed at `head` and emptied at `tail`. Both only rise, and wrap around. */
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
int rx_set_signalfd(rx_channel *channel, const sigset_t *signals);

/* guard.c */

extern unsigned rx_forks; /* Goes up in each forked child. */

int rx_setup(void);
uintptr_t rx_disposition(int signo);
uintptr_t rx_earlier_disposition(int signo);
void rx_set_ignored(int signo, int ignored);
void rx_remember(int signo);
void rx_adopt(int signo);
void rx_install_guard(int signo);
int rx_remove_handler(int signo);
void rx_restore(int signo);
void rx_set_terms(int signo, int watched, int may_guard);
void rx_in_system(int step);
void rx_last_window(int step);
void rx_sigint_dispatched(void);
int rx_take_interrupt(void);

/* masks.c */

extern sigset_t rx_held, rx_blocked;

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
bool rx_is_in_window(void);
void rx_park(int parked);
int rx_is_shut(int tid, int signo);
int rx_blocks_for_us(unsigned long ident, int signo);
int rx_is_alive(int tid);

/* wrap.c */

struct _object *rx_plain(struct _object *function);
int rx_wrap(struct _object *function, struct _object *wrapper, int starts_program);

#endif
