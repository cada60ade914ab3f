/* C callers that do what only C can: own, free and embed their structs. */
#include <libubox/uloop.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define AT(type, field, offset) _Static_assert(offsetof(struct type, field) == offset, #type "." #field)
#define SIZE(type, size) _Static_assert(sizeof(struct type) == size, #type)
#if defined __LP64__
SIZE(uloop_fd, 16); AT(uloop_fd, cb, 0); AT(uloop_fd, fd, 8); AT(uloop_fd, eof, 12);
AT(uloop_fd, error, 13); AT(uloop_fd, registered, 14); AT(uloop_fd, flags, 15);
SIZE(uloop_timeout, 48); AT(uloop_timeout, pending, 16); AT(uloop_timeout, cb, 24); AT(uloop_timeout, time, 32);
SIZE(uloop_process, 40); AT(uloop_process, pending, 16); AT(uloop_process, cb, 24); AT(uloop_process, pid, 32);
SIZE(uloop_interval, 32); AT(uloop_interval, cb, 0); AT(uloop_interval, expirations, 8);
SIZE(uloop_signal, 192); AT(uloop_signal, pending, 168); AT(uloop_signal, cb, 176); AT(uloop_signal, signo, 184);
#endif
_Static_assert(ULOOP_READ == 1 && ULOOP_WRITE == 2 && ULOOP_EDGE_TRIGGER == 4 && ULOOP_BLOCKING == 8 &&
               ULOOP_ERROR_CB == 64, "flags");

static int left;

/* Scribbles first, so that a later use shows even without a sanitizer. */
#define RETIRE(pointer) (explicit_bzero(pointer, sizeof *pointer), free(pointer), --left ? (void)0 : uloop_end())
#define NEW(type, ...) (left++, (struct type *)memcpy(malloc(sizeof(struct type)), &(struct type){__VA_ARGS__}, sizeof(struct type)))

static void on_fd(struct uloop_fd *u, unsigned events) { uloop_fd_delete(u); close(u->fd); RETIRE(u); }
static void on_timeout(struct uloop_timeout *t) { RETIRE(t); }
static void on_process(struct uloop_process *p, int status) { RETIRE(p); }
static void on_interval(struct uloop_interval *i) { uloop_interval_cancel(i); RETIRE(i); }
static void on_signal(struct uloop_signal *s) { uloop_signal_delete(s); RETIRE(s); }

/* Returns how many structs never had their callback. */
int free_in_callbacks(void)
{
    int hung_up[2];
    pid_t pid = fork();
    if (!pid)
        _exit(0);
    if (pipe(hung_up))
        return -1;
    close(hung_up[1]);
    uloop_fd_add(NEW(uloop_fd, .cb = on_fd, .fd = eventfd(1, 0)), ULOOP_READ);
    uloop_fd_add(NEW(uloop_fd, .cb = on_fd, .fd = eventfd(1, 0)), ULOOP_READ | ULOOP_EDGE_TRIGGER);
    uloop_fd_add(NEW(uloop_fd, .cb = on_fd, .fd = hung_up[0]), ULOOP_READ);
    uloop_timeout_set(NEW(uloop_timeout, .cb = on_timeout), 1);
    uloop_process_add(NEW(uloop_process, .cb = on_process, .pid = pid));
    uloop_interval_set(NEW(uloop_interval, .cb = on_interval), 1);
    uloop_signal_add(NEW(uloop_signal, .cb = on_signal, .signo = SIGUSR1));
    kill(getpid(), SIGUSR1);
    uloop_run();
    return left;
}

/* Legal in C: closing the descriptor takes it off the epoll set, and uloop_done does not look at it. */
void close_and_free_without_deleting(void)
{
    struct uloop_fd *u = NEW(uloop_fd, .cb = on_fd, .fd = eventfd(0, 0));
    uloop_fd_add(u, ULOOP_READ);
    close(u->fd);
    RETIRE(u);
}

static void end(struct uloop_timeout *t) { uloop_end(); }

int end_after(int msecs)
{
    static struct uloop_timeout timeout = {.cb = end};
    return uloop_timeout_set(&timeout, msecs);
}

int run(void) { return uloop_run(); }
bool cancelled(void) { return uloop_cancelled; }

static void *run_briefly(void *result)
{
    *(int *)result = end_after(1) || uloop_run() || !uloop_cancelled;
    return NULL;
}

int run_on_a_c_thread(void)
{
    pthread_t thread;
    int result = -1;
    return pthread_create(&thread, NULL, run_briefly, &result) || pthread_join(thread, NULL) || result;
}

/* Runs after Python has been finalised. */
__attribute__((destructor)) static void tidy_up(void) { uloop_done(); }
