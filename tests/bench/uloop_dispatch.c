/* The dispatch workload of libevent_driver.c, as a library for reactor's C ABI. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <uloop.h>

static long left;

static void nothing(struct uloop_fd *u, unsigned events) {}

static void count_down(struct uloop_fd *u, unsigned events)
{
    if (--left == 0)
        uloop_end();
}

void prepare(int fds, int turns)
{
    struct uloop_fd *all = calloc(fds, sizeof *all);
    uloop_init();
    for (int i = 0; i < fds; i++) {
        all[i] = (struct uloop_fd){.fd = eventfd(1, 0), .cb = i == fds - 1 ? count_down : nothing};
        uloop_fd_add(&all[i], ULOOP_READ);
    }
    left = turns;
}

void run(void)
{
    uloop_run();
}
