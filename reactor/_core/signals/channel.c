/* The ways from the kernel and from the guard into each loop.
 *
 * A channel has three stores. Each signal ends up in the first, from which the loop takes it.
 *
 *   queue  Whole records, oldest first. It grows, so the guard cannot use it.
 *   ring   Whole records, in a fixed number of slots that any thread can claim without a lock. The guard
 *          posts here. It holds older signals than the kernel does, so it is emptied before any other append.
 *   tally  A count for each signal, with no sender or payload. It takes what finds the ring, the queue or a
 *          socket pair full, and it is the whole of uloop's strategy, in which a count never passes 1.
 *
 *   Caller           May call                   Which touch
 *   ---------------  -------------------------  ------------------------------------------------------------
 *   The guard        rx_catch                   The list of channels (to read), the ring's head and the tally
 *   Without the GIL  rx_wait                    The same, and the signalfd
 *   With the GIL     Everything, but rx_catch   All three stores. The GIL is the only lock on the queue, on
 *                                               the ring's tail and on changes to the list.
 *
 * A guard on another thread can stall at any step, and often does as it wakes a loop, which may then change who
 * hears the signal. So it decides only once between loops and reservations, and a hand-over waits for it.
 */
#define _GNU_SOURCE
#include "signals.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

_Static_assert(ATOMIC_LONG_LOCK_FREE > 0, "a signal handler may only use lock-free atomics");

#define RING_SIZE 65536
#define MOST_QUEUED (1 << 20)
#define BATCH 128

static rx_channel *_Atomic channels;
static atomic_int posting; /* How many threads are walking the list without the GIL. */

#define EACH_LISTENER(channel, signo) \
    for (rx_channel *channel = channels; channel; channel = channel->next) if (HAS(&channel->heard, signo))

/* Posting. Everything from here to rx_catch is async-signal-safe. */

static void wake(rx_channel *channel)
{
    if (channel->route == RX_RING)
        rx_raise_eventfd(channel->write_fd);
    else
        (void)!write(channel->write_fd, "", 1);
}

static void overflow(rx_channel *channel, int signo)
{
    channel->tally[signo]++;
    channel->any_tallied = true;
    channel->overflows++;
}

static void push(rx_channel *channel, const rx_record *record)
{
    unsigned head;
    do {
        unsigned tail = channel->tail; /* Read first, so that it cannot be ahead of head. */
        head = channel->head;
        if (head - tail >= RING_SIZE)
            return overflow(channel, record->signo);
    } while (!atomic_compare_exchange_weak(&channel->head, &head, head + 1));
    channel->ring[head % RING_SIZE].record = *record;
    channel->ring[head % RING_SIZE].full = true;
}

static void post(rx_channel *channel, const rx_record *record)
{
    unsigned char number = record->signo;
    if (channel->route == RX_RING) {
        push(channel, record);
    } else if (channel->route == RX_FLAGS) {
        channel->tally[number] = 1;
        channel->any_tallied = true;
    } else if (write(channel->write_fd, &number, 1) < 0) {
        overflow(channel, number); /* Each byte takes a whole buffer, so a socket is full at about 280. */
    } else {
        return;
    }
    wake(channel);
}

/* `reader` is the channel that read the record from its signalfd, if the guard did not catch it.
 * Returns whether a loop is listening. */
static bool broadcast(const rx_record *record, rx_channel *reader)
{
    bool watched = false;
    rx_channel *keeper = NULL;
    posting++;
    EACH_LISTENER(channel, record->signo) {
        if (channel->read_fd < 0) {
            keeper = channel;
            continue;
        }
        watched = true;
        channel->caught += !reader;
        if (channel != reader)
            post(channel, record);
    }
    if (keeper && !watched) /* A copy there would take effect when the reservation is released. */
        post(keeper, record);
    posting--;
    return watched;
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

bool rx_catch(const siginfo_t *info)
{
    rx_record record = record_of(info);
    return broadcast(&record, NULL);
}

/* After this, no thread is acting on an earlier state of the list, or of what its channels hear. */
static void await_posts(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    while (posting)
        usleep(1); /* sched_yield would not let a thread of lower priority finish. */
}

/* The queue. All of this needs the GIL. */

static bool make_room(rx_channel *channel)
{
    size_t count = channel->end - channel->first, capacity = 2 * count + BATCH;
    rx_record *queue = malloc(capacity * sizeof *queue);
    if (!queue)
        return false;
    if (count)
        memcpy(queue, channel->queue + channel->first, count * sizeof *queue);
    free(channel->queue);
    channel->queue = queue;
    channel->first = 0;
    channel->end = count;
    channel->capacity = capacity;
    return true;
}

static void append(rx_channel *channel, const rx_record *record)
{
    if (channel->read_fd < 0 && record->signo < SIGRTMIN) {
        if (HAS(&channel->merging, record->signo))
            return;
        sigaddset(&channel->merging, record->signo);
    }
    if (channel->end - channel->first < MOST_QUEUED && (channel->end < channel->capacity || make_room(channel)))
        channel->queue[channel->end++] = *record;
    else
        overflow(channel, record->signo);
}

/* Comes before any other append, because what the guard has caught is older than what the kernel holds. */
static void empty_ring(rx_channel *channel)
{
    for (unsigned head = channel->head; channel->tail != head; channel->tail++) {
        unsigned slot = channel->tail % RING_SIZE;
        if (!channel->ring[slot].full)
            break; /* Another thread is filling it, and will wake the loop. */
        append(channel, &channel->ring[slot].record);
        channel->ring[slot].full = false;
    }
}

/* A queue that is not empty has woken its loop already. */
static void append_and_wake(rx_channel *channel, const rx_record *record)
{
    if (channel->first == channel->end)
        wake(channel);
    append(channel, record);
}

static void enqueue(rx_channel *channel, const rx_record *record)
{
    empty_ring(channel);
    append_and_wake(channel, record);
}

void rx_enqueue(const siginfo_t *info)
{
    rx_record record = record_of(info);
    EACH_LISTENER(channel, record.signo) enqueue(channel, &record);
}

void rx_forward(rx_channel *channel, int signo)
{
    channel->caught++;
    enqueue(channel, &(rx_record){.signo = signo});
}

int rx_gather(const sigset_t *signals)
{
    siginfo_t info;
    int count = 0;
    while (count < MOST_QUEUED) { /* The bound is an end to it under a storm. */
        if (sigtimedwait(signals, &info, &(struct timespec){0}) > 0) {
            rx_enqueue(&info);
            count++;
        } else if (errno != EINTR) {
            break;
        }
    }
    return count;
}

void rx_wake_all(void)
{
    for (rx_channel *channel = channels; channel; channel = channel->next)
        wake(channel);
}

bool rx_pending(rx_channel *channel)
{
    return channel->first != channel->end || channel->any_tallied || channel->head != channel->tail;
}

bool rx_take(rx_channel *channel, rx_record *record)
{
    if (channel->first == channel->end && channel->any_tallied) {
        /* One of each at a time, so that a flood of one signal holds no other back. */
        channel->any_tallied = false;
        EACH_SIGNAL(signo) {
            if (channel->tally[signo]) {
                if (--channel->tally[signo])
                    channel->any_tallied = true;
                append(channel, &(rx_record){.signo = signo});
            }
        }
    }
    if (channel->first == channel->end)
        return false;
    *record = channel->queue[channel->first++];
    if (channel->first == channel->end) {
        channel->first = channel->end = 0;
        if (channel->capacity > 4 * BATCH)
            make_room(channel); /* Gives back what a burst took. */
    }
    return true;
}

void rx_move(rx_channel *from, rx_channel *to, int signo)
{
    await_posts();
    empty_ring(from);
    size_t kept = from->first;
    for (size_t i = from->first; i < from->end; i++) {
        if (from->queue[i].signo != signo)
            from->queue[kept++] = from->queue[i];
        else if (to)
            append_and_wake(to, &from->queue[i]); /* These are older than any in its ring. */
    }
    from->end = kept;
    sigdelset(&from->merging, signo);
    unsigned tally = atomic_exchange(&from->tally[signo], 0);
    if (to && tally) {
        to->tally[signo] += tally;
        to->any_tallied = true;
        wake(to);
    }
}

void rx_resend(rx_channel *channel, int signo)
{
    await_posts();
    empty_ring(channel);
    for (rx_record *record = channel->queue; record && record < channel->queue + channel->end; record++) {
        if (record->signo != signo)
            continue;
        siginfo_t info = {.si_signo = signo, .si_code = record->code};
        info.si_pid = record->pid;
        info.si_uid = record->uid;
        info.si_value.sival_ptr = (void *)(uintptr_t)record->pointer;
        /* Only under its own id may a thread name another sender. The signal still goes to the process. */
        if (syscall(SYS_rt_sigqueueinfo, syscall(SYS_gettid), signo, &info))
            kill(getpid(), signo);
    }
    rx_move(channel, NULL, signo);
}

/* Descriptors. */

/* linuxfd would let go of the GIL for this, in the middle of a change to a claim. Returns 0 or an errno value. */
int rx_set_signalfd(rx_channel *channel, const sigset_t *signals)
{
    return signalfd(channel->read_fd, signals, 0) < 0 ? errno : 0;
}

/* `keep` is `append` with the GIL, and `push` without it. */
static void read_signalfd(rx_channel *channel, void (*keep)(rx_channel *, const rx_record *))
{
    struct signalfd_siginfo infos[BATCH];
    int count = read(channel->read_fd, infos, sizeof infos) / (ssize_t)sizeof infos[0];
    for (int i = 0; i < count; i++) {
        rx_record record = {
            .signo = infos[i].ssi_signo, .code = infos[i].ssi_code, .pid = infos[i].ssi_pid,
            .uid = infos[i].ssi_uid, .value = infos[i].ssi_int, .pointer = infos[i].ssi_ptr, .detailed = true,
        };
        keep(channel, &record);
        if (record.signo == SIGCHLD) /* One signalfd gets it, but several loops may want it. */
            broadcast(&record, channel);
    }
}

static void read_bridge(rx_channel *channel)
{
    unsigned char numbers[BATCH];
    ssize_t count = BATCH;
    for (int total = 0; count == BATCH && total < RING_SIZE; total += BATCH) {
        count = read(channel->read_fd, numbers, BATCH);
        for (ssize_t i = 0; i < count; i++) {
            if (numbers[i] && numbers[i] < NSIG) /* Zero is only a wake-up. */
                append(channel, &(rx_record){.signo = numbers[i]});
        }
    }
}

void rx_collect(rx_channel *channel, bool readable)
{
    if (channel->route != RX_RING) {
        if (readable)
            read_bridge(channel);
        return;
    }
    /* If the guard caught a signal between these two steps, a newer one would overtake it. */
    sigset_t before;
    bool masked = readable && rx_any(&channel->guarded);
    if (masked)
        pthread_sigmask(SIG_BLOCK, &channel->guarded, &before);
    empty_ring(channel);
    if (readable)
        read_signalfd(channel, append);
    if (masked)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A guarded loop sleeps with its signals blocked, so that they come through the signalfd.
 * epoll_pwait would not do: the guard takes the signal as that call returns. */
int rx_wait(rx_channel *channel, int epoll, struct epoll_event *events, int capacity, int timeout)
{
    bool masked = channel->sleeps_blocked && timeout != 0 && rx_any(&channel->guarded);
    int count = epoll_wait(epoll, events, capacity, masked ? 0 : timeout);
    if (count != 0 || !masked) /* A busy loop never pays for the mask. */
        return count < 0 ? -errno : count;

    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &channel->guarded, &before);
    count = epoll_wait(epoll, events, capacity, timeout);
    count = count < 0 ? -errno : count;
    for (int i = 0; i < count; i++) {
        if ((int)events[i].data.u64 == channel->read_fd)
            read_signalfd(channel, push);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return count;
}

/* Life cycle. */

rx_channel *rx_open(enum rx_route route, int read_fd, int write_fd)
{
    /* The ring's pages are not touched until signals go through them. */
    rx_channel *channel = calloc(1, sizeof *channel + (route == RX_RING) * RING_SIZE * sizeof channel->ring[0]);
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
    await_posts();
    free(channel->queue);
    free(channel);
}

void rx_forget_channels(void)
{
    channels = NULL;
    posting = 0;
}
