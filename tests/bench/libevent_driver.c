/* The engine workloads on C libevent, with C callbacks and its default settings. Prints nanoseconds. */
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static struct event_base *base;
static long left;
static double fired_at;

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static struct timeval microseconds(long count)
{
    return (struct timeval){count / 1000000, count % 1000000};
}

static void nothing(int fd, short what, void *arg) {}

static void count_down(int fd, short what, void *arg)
{
    if (--left == 0)
        event_base_loopbreak(base);
}

static void pass_on(int fd, short what, void *next)
{
    char byte;
    if (read(fd, &byte, 1) != 1 || write(*(int *)next, &byte, 1) != 1)
        abort();
    count_down(fd, what, NULL);
}

static void note_time(int fd, short what, void *arg)
{
    fired_at = now();
}

static void run(double operations)
{
    double start = now();
    event_base_dispatch(base);
    printf("%f\n", (now() - start) / operations);
}

static void dispatch(long fds, long turns)
{
    for (long i = 0; i < fds; i++)
        event_add(event_new(base, eventfd(1, 0), EV_READ | EV_PERSIST, i == fds - 1 ? count_down : nothing, NULL), NULL);
    left = turns;
    run(fds * turns);
}

/* With `bare`, the callbacks are called in the same order with no loop. */
static void chain(long length, long active, long hops, int bare)
{
    int (*pairs)[2] = calloc(length, sizeof *pairs);
    for (long i = 0; i < length; i++) {
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]))
            abort();
        if (!bare)
            event_add(event_new(base, pairs[i][0], EV_READ | EV_PERSIST, pass_on, &pairs[(i + 1) % length][1]), NULL);
    }
    for (long i = 0; i < active; i++)
        send(pairs[i * length / active][1], "x", 1, 0);
    left = hops;
    if (!bare)
        return run(hops);
    double start = now();
    for (long turn = 0; left > 0; turn++) {
        for (long i = turn % (length / active); i < length; i += length / active)
            pass_on(pairs[i][0], EV_READ, &pairs[(i + 1) % length][1]);
    }
    printf("%f\n", (now() - start) / hops);
}

static void move(long count, long moves)
{
    struct event **timers = calloc(count, sizeof *timers);
    struct { struct event *timer; struct timeval delay; } *plan = calloc(moves, sizeof *plan);
    for (long i = 0; i < count; i++) {
        struct timeval delay = microseconds(100000000 + random() % 100000000);
        event_add(timers[i] = evtimer_new(base, nothing, NULL), &delay);
    }
    for (long i = 0; i < moves; i++) {
        plan[i].timer = timers[random() % count];
        plan[i].delay = microseconds(100000000 + random() % 100000000);
    }
    double start = now();
    for (long i = 0; i < moves; i++)
        event_add(plan[i].timer, &plan[i].delay);
    printf("%f\n", (now() - start) / moves);
}

static void fire(long count, long spread)
{
    double start = now();
    for (long i = 0; i < count; i++) {
        struct timeval delay = microseconds(random() % spread);
        event_add(evtimer_new(base, nothing, NULL), &delay);
    }
    event_base_dispatch(base);
    printf("%f\n", (now() - start) / count);
}

static void lateness(long count)
{
    struct event *timer = evtimer_new(base, note_time, NULL);
    for (long i = 0; i < count; i++) {
        struct timeval delay = microseconds(500 + random() % 2000);
        double due = now() + delay.tv_usec * 1e3;
        event_add(timer, &delay);
        event_base_dispatch(base);
        printf("%f\n", fired_at - due);
    }
}

int main(int argc, char **argv)
{
    long n[3] = {0};
    for (int i = 2; i < argc && i < 5; i++)
        n[i - 2] = atol(argv[i]);
    base = event_base_new();
    if (!strcmp(argv[1], "dispatch"))
        dispatch(n[0], n[1]);
    else if (strstr(argv[1], "chain"))
        chain(n[0], n[1], n[2], !strcmp(argv[1], "bare-chain"));
    else if (!strcmp(argv[1], "move"))
        move(n[0], n[1]);
    else if (!strcmp(argv[1], "fire"))
        fire(n[0], n[1]);
    else
        lateness(n[0]);
}
