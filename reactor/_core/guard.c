#define _GNU_SOURCE
#include "guard.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/signalfd.h>

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a signal handler may only use lock-free atomics");

#define BIT(signo) (UINT64_C(1) << ((signo) - 1))
#define EACH_SIGNAL(signo, set) for (int signo = 1; signo <= 64; signo++) if ((set) & BIT(signo))
#define IMPATIENCE (250 * RX_MILLISECOND)
#define MOST_DISCARDED (1 << 20) /* More than the kernel queues, yet an end to it under a storm. */

unsigned rx_forks;

static pid_t process;
static rx_channel *_Atomic channels;
static atomic_int broadcasts;

static struct sigaction earlier[65];
static uintptr_t installed[65];
static uint64_t remembered;

/* Threads inherit what we blocked, so each one notes where it has undone that. */
static uint64_t blocked_by_us;
static __thread uint64_t unblocked_here, forced_here;

static int (*interrupt_python)(int signo);
static _Atomic int64_t sigint_waiting_since;
static atomic_bool interrupt_wanted;

static sigset_t change_mask(int how, uint64_t signals)
{
    sigset_t change, before;
    sigemptyset(&change);
    EACH_SIGNAL(signo, signals) sigaddset(&change, signo);
    pthread_sigmask(how, &change, &before);
    return before;
}

/* Signal context: everything from here to on_signal is async-signal-safe. */

static bool push(rx_channel *channel, const rx_record *record)
{
    unsigned head;
    do {
        unsigned tail = channel->tail; /* Read first, so that it cannot be ahead of head. */
        head = channel->head;
        if (head - tail >= RX_RING_SIZE)
            return false;
    } while (!atomic_compare_exchange_weak(&channel->head, &head, head + 1));
    channel->ring[head % RX_RING_SIZE].record = *record;
    channel->ring[head % RX_RING_SIZE].full = true;
    return true;
}

/* With no room for the record, a flag still says that this signal came. */
static void overflow(rx_channel *channel, int signo)
{
    channel->flagged |= BIT(signo);
    channel->overflows++;
}

static void post(rx_channel *channel, const rx_record *record)
{
    unsigned char number = record->signo;
    if (channel->route == RX_RING) {
        if (!push(channel, record))
            overflow(channel, number);
        rx_raise_eventfd(channel->write_fd);
    } else if (channel->route == RX_FLAGS) {
        channel->flagged |= BIT(number);
        (void)!write(channel->write_fd, "", 1);
    } else if (write(channel->write_fd, &number, 1) < 0) {
        overflow(channel, number);
        (void)!write(channel->write_fd, "", 1); /* The loop may have emptied the socket meanwhile. */
    }
}

static void broadcast(const rx_record *record, rx_channel *reader)
{
    broadcasts++;
    for (rx_channel *channel = channels; channel; channel = channel->next) {
        if (channel != reader && channel->signals & BIT(record->signo)) {
            channel->caught += !reader;
            post(channel, record);
        }
    }
    broadcasts--;
}

static void notice_impatience(void)
{
    int64_t now = rx_now(CLOCK_MONOTONIC), since = 0;
    if (!atomic_compare_exchange_strong(&sigint_waiting_since, &since, now) && now - since >= IMPATIENCE) {
        interrupt_wanted = true;
        interrupt_python(SIGINT);
    }
}

static rx_record record_of(const siginfo_t *info)
{
    rx_record record = {.signo = info->si_signo, .code = info->si_code, .detailed = true};
    /* siginfo_t is a union, and si_code says which members mean anything. */
    if (record.signo == SIGCHLD || (record.code <= 0 && record.code != SI_TIMER && record.code != SI_SIGIO)) {
        record.pid = info->si_pid;
        record.uid = info->si_uid;
    }
    if (record.code < 0 && record.code != SI_TKILL && record.code != SI_SIGIO) {
        record.value = info->si_value.sival_int;
        record.pointer = (uintptr_t)info->si_value.sival_ptr;
    }
    return record;
}

static void on_signal(int signo, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    (void)context;
    if (getpid() == process) {
        rx_record record = record_of(info);
        if (signo == SIGINT)
            notice_impatience();
        broadcast(&record, NULL);
    } else {
        /* A child so fresh that it still has our handler: it gets the signal as if we never were. */
        sigaction(signo, &earlier[signo], NULL);
        kill(getpid(), signo);
    }
    errno = saved_errno;
}

/* Channels. */

rx_channel *rx_open(enum rx_route route, int read_fd, int write_fd)
{
    /* The ring's pages are not touched until signals go through them. */
    rx_channel *channel = calloc(1, sizeof *channel + (route == RX_RING) * RX_RING_SIZE * sizeof channel->ring[0]);
    if (channel) {
        channel->route = route;
        channel->read_fd = read_fd;
        channel->write_fd = write_fd;
        channel->next = channels;
        channels = channel;
    }
    return channel;
}

void rx_close(rx_channel *channel)
{
    rx_channel *_Atomic *link = &channels;
    while (*link && *link != channel)
        link = &(*link)->next;
    if (*link)
        *link = channel->next;
    while (broadcasts) /* A handler on another thread may still be looking at the channel. */
        sched_yield();
    free(channel);
}

bool rx_pending(rx_channel *channel)
{
    return channel->flagged || channel->head != channel->tail;
}

/* Takes what the handler left in memory. Flags come last, as they stand for the newest signals. */
int rx_take(rx_channel *channel, rx_record records[RX_BATCH])
{
    int count = 0;
    for (; count < RX_BATCH && channel->head != channel->tail; channel->tail++) {
        unsigned slot = channel->tail % RX_RING_SIZE;
        if (!channel->ring[slot].full)
            break;
        records[count++] = channel->ring[slot].record;
        channel->ring[slot].full = false;
    }
    if (count <= RX_BATCH - 64 && channel->flagged) {
        uint64_t flagged = atomic_exchange(&channel->flagged, 0);
        EACH_SIGNAL(signo, flagged) records[count++] = (rx_record){.signo = signo};
    }
    return count;
}

static int read_signalfd(rx_channel *channel, rx_record records[RX_BATCH])
{
    struct signalfd_siginfo infos[RX_BATCH];
    int count = read(channel->read_fd, infos, sizeof infos) / (ssize_t)sizeof infos[0];
    for (int i = 0; i < count; i++) {
        records[i] = (rx_record){
            .signo = infos[i].ssi_signo, .code = infos[i].ssi_code, .pid = infos[i].ssi_pid,
            .uid = infos[i].ssi_uid, .value = infos[i].ssi_int, .pointer = infos[i].ssi_ptr, .detailed = true,
        };
        if (records[i].signo == SIGCHLD) /* One signalfd gets it, but several loops may want it. */
            broadcast(&records[i], channel);
    }
    return count;
}

/* Takes one batch from the channel's descriptor. A record with signo 0 was only a wake-up. */
int rx_read(rx_channel *channel, rx_record records[RX_BATCH])
{
    unsigned char numbers[RX_BATCH];
    if (channel->route == RX_RING)
        return read_signalfd(channel, records);
    int count = read(channel->read_fd, numbers, sizeof numbers);
    for (int i = 0; i < count; i++)
        records[i] = (rx_record){.signo = numbers[i]};
    return count < 0 ? 0 : count;
}

/* epoll_wait, returning -errno on failure. A guarded loop sleeps with its signals blocked, so they
 * come through the signalfd. epoll_pwait would not do: the handler takes the signal on its return. */
int rx_wait(rx_channel *channel, int epoll, struct epoll_event *events, int capacity, int timeout)
{
    bool masked = channel->guarded && channel->signals && timeout != 0;
    int count = epoll_wait(epoll, events, capacity, masked ? 0 : timeout);
    if (count != 0 || !masked) /* A busy loop never pays for the mask. */
        return count < 0 ? -errno : count;

    sigset_t before = change_mask(SIG_BLOCK, channel->signals);
    count = epoll_wait(epoll, events, capacity, timeout);
    count = count < 0 ? -errno : count;
    for (int i = 0; i < count; i++) {
        if ((int)events[i].data.u64 != channel->read_fd)
            continue;
        rx_record records[RX_BATCH];
        int size = rx_read(channel, records);
        for (int j = 0; j < size; j++) {
            if (!push(channel, &records[j])) /* Behind what the handler caught, which is older. */
                overflow(channel, records[j].signo);
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return count;
}

/* Passes on a signal that Python's own handler caught. */
void rx_forward(int signo)
{
    broadcast(&(rx_record){.signo = signo}, NULL);
}

/* Dispositions and masks. */

uintptr_t rx_disposition(int signo)
{
    struct sigaction current = {0};
    sigaction(signo, NULL, &current);
    return (uintptr_t)current.sa_handler;
}

void rx_set_ignored(int signo, int ignored)
{
    signal(signo, ignored ? SIG_IGN : SIG_DFL);
}

void rx_remember(int signo)
{
    sigaction(signo, NULL, &earlier[signo]);
    installed[signo] = (uintptr_t)earlier[signo].sa_handler;
    remembered |= BIT(signo);
}

uintptr_t rx_take_over(int signo, int with_handler)
{
    struct sigaction action = {.sa_handler = SIG_DFL};
    if (with_handler) {
        action.sa_sigaction = on_signal;
        /* SIGINT must interrupt a blocking call, or a second Ctrl-C could not reach a stuck callback. */
        action.sa_flags = SA_SIGINFO | SA_ONSTACK | (signo == SIGINT ? 0 : SA_RESTART);
        sigfillset(&action.sa_mask);
    } else if (earlier[signo].sa_handler == SIG_IGN && signo != SIGCHLD) {
        action.sa_handler = SIG_IGN; /* A blocked signal is queued even so, and nohup keeps working. */
    }
    sigaction(signo, &action, NULL);
    return installed[signo] = (uintptr_t)action.sa_handler;
}

void rx_give_back(int signo, int with_disposition)
{
    sigset_t only, before = change_mask(SIG_BLOCK, BIT(signo));
    sigemptyset(&only);
    sigaddset(&only, signo);
    for (int i = 0; i < MOST_DISCARDED; i++) {
        if (sigtimedwait(&only, NULL, &(struct timespec){0}) < 0 && errno != EINTR)
            break;
    }
    if (with_disposition)
        sigaction(signo, &earlier[signo], NULL);
    remembered &= ~BIT(signo);
    if (signo == SIGINT)
        rx_sigint_dispatched();
    if (!(forced_here & BIT(signo)))
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    forced_here &= ~BIT(signo);
    rx_unblock(BIT(signo));
}

void rx_block(int signo)
{
    sigset_t before = change_mask(SIG_BLOCK, BIT(signo));
    if (!sigismember(&before, signo)) {
        blocked_by_us |= BIT(signo);
        unblocked_here &= ~BIT(signo);
    }
}

/* Undoes our own blocking on this thread. What the program blocked stays blocked. */
void rx_unblock(uint64_t signals)
{
    signals &= blocked_by_us & ~unblocked_here;
    unblocked_here |= signals;
    if (signals)
        change_mask(SIG_UNBLOCK, signals);
}

/* For the thread that blocked a signal, when another has given it back. */
int rx_unblock_given_back(void *unused)
{
    (void)unused;
    rx_unblock(~remembered);
    return 0;
}

/* Once no thread has our blocking of a signal, any blocking of it is the program's. */
void rx_forget_blocking(int signo)
{
    blocked_by_us &= ~BIT(signo);
}

/* For strategies without a signalfd, to which a blocked signal would never come. */
void rx_force_unblock(int signo)
{
    rx_unblock(BIT(signo));
    sigset_t before = change_mask(SIG_UNBLOCK, BIT(signo));
    if (sigismember(&before, signo))
        forced_here |= BIT(signo);
}

void rx_sigint_dispatched(void)
{
    sigint_waiting_since = 0;
}

int rx_take_interrupt(void)
{
    return atomic_exchange(&interrupt_wanted, false);
}

static void after_fork_in_child(void)
{
    change_mask(SIG_BLOCK, forced_here);
    EACH_SIGNAL(signo, remembered) {
        if (rx_disposition(signo) == installed[signo])
            sigaction(signo, &earlier[signo], NULL);
    }
    channels = NULL;
    broadcasts = 0;
    sigint_waiting_since = 0;
    process = getpid();
    rx_forks++;
    rx_unblock(UINT64_MAX);
    remembered = blocked_by_us = unblocked_here = forced_here = 0;
}

/* Returns 0 or an errno value. */
int rx_setup(int (*interrupt)(int signo))
{
    interrupt_python = interrupt;
    process = getpid();
    return pthread_atfork(NULL, NULL, after_fork_in_child);
}
