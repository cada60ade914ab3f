/* The process's signal state, and the one handler that any strategy installs.
 * Callers hold the GIL, except for rx_wait. Sets of signals have bit (signo - 1). */
#ifndef REACTOR_GUARD_H
#define REACTOR_GUARD_H

#include <signal.h>
#include <stdatomic.h>
#include "native.h"

#define RX_RING_SIZE 65536
#define RX_BATCH 128

/* How the handler passes a signal on: signalfd strategies, socketpair, pipe. */
enum rx_route { RX_RING, RX_BYTES, RX_FLAGS };

typedef struct {
    uint64_t pointer;
    int signo, code, pid, value;
    unsigned uid;
    bool detailed; /* False if only signo is known. */
} rx_record;

/* One loop's inbox. */
typedef struct rx_channel {
    struct rx_channel *_Atomic next;
    enum rx_route route;
    int read_fd, write_fd;
    bool guarded;
    _Atomic uint64_t signals, flagged;
    _Atomic uint64_t caught, overflows;
    _Atomic unsigned head, tail;
    struct {
        rx_record record;
        atomic_bool full;
    } ring[];
} rx_channel;

/* Goes up in each forked child. */
extern unsigned rx_forks;

int rx_setup(int (*interrupt)(int signo));

rx_channel *rx_open(enum rx_route route, int read_fd, int write_fd);
void rx_close(rx_channel *channel);
bool rx_pending(rx_channel *channel);
int rx_take(rx_channel *channel, rx_record records[RX_BATCH]);
int rx_read(rx_channel *channel, rx_record records[RX_BATCH]);
int rx_wait(rx_channel *channel, int epoll, struct epoll_event *events, int capacity, int timeout);
void rx_forward(int signo);

uintptr_t rx_disposition(int signo);
void rx_set_ignored(int signo, int ignored);
void rx_remember(int signo);
uintptr_t rx_take_over(int signo, int with_handler);
void rx_give_back(int signo, int with_disposition);
void rx_block(int signo);
void rx_unblock(uint64_t signals);
int rx_unblock_given_back(void *unused);
void rx_forget_blocking(int signo);
void rx_force_unblock(int signo);

void rx_sigint_dispatched(void);
int rx_take_interrupt(void);

#endif
