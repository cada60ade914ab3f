/* Each thread has two masks: the program's own, and the real one, which adds the signals that we block. */
#include <Python.h>

#include "signals.h"

#include <sys/syscall.h>

typedef struct thread {
    struct thread *next, **link; /* In `threads`, from its first use until it ends. */
    pid_t tid;
    unsigned generation;
    sigset_t own, real, forced;
    int windows, open[NSIG];
    bool parked;
} thread;

sigset_t rx_held;
static sigset_t blocked, ever_added;
static unsigned generation; /* Goes up whenever threads have something to catch up with. */
static uint64_t last_existing_thread = UINT64_MAX;

static __thread thread self;
static thread *threads;
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER; /* A thread ends without the GIL. */
static pthread_key_t ending;

static void put(sigset_t *set, int signo, bool member)
{
    (member ? sigaddset : sigdelset)(set, signo);
}

static void enlist(void)
{
    self.tid = syscall(SYS_gettid);
    pthread_setspecific(ending, &self);
    pthread_mutex_lock(&threads_lock);
    self.link = &threads;
    if ((self.next = threads))
        threads->link = &self.next;
    threads = &self;
    pthread_mutex_unlock(&threads_lock);
}

static void delist(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&threads_lock);
    if (self.link && (*self.link = self.next))
        self.next->link = self.link;
    self.link = NULL;
    pthread_mutex_unlock(&threads_lock);
}

void rx_note_existing_threads(void)
{
    last_existing_thread = PyThreadState_GetID(PyInterpreterState_ThreadHead(PyInterpreterState_Get()));
}

/* Python's threads are told their mask at birth. One that C started has to guess whose blocking it has. */
static bool may_have_inherited(void)
{
    PyThreadState *state = PyGILState_GetThisThreadState();
    return !state || PyThreadState_GetID(state) > last_existing_thread;
}

void rx_own_mask(sigset_t *own)
{
    sigemptyset(own);
    pthread_sigmask(SIG_BLOCK, NULL, own);
    bool guessing = !self.link && !sigisemptyset(&ever_added) && may_have_inherited();
    EACH_SIGNAL(signo) {
        /* A bit that differs from what we set was changed by C code, which speaks for the program. */
        bool ours = self.link && HAS(own, signo) == HAS(&self.real, signo);
        if (ours && HAS(own, signo) != HAS(&self.own, signo))
            put(own, signo, HAS(&self.own, signo));
        else if (guessing && HAS(&ever_added, signo))
            sigdelset(own, signo);
    }
}

static bool is_fault(int signo)
{
    return signo == SIGSEGV || signo == SIGBUS || signo == SIGFPE || signo == SIGILL;
}

void rx_set_own_mask(const sigset_t *own)
{
    if (!self.link)
        enlist();
    self.own = *own;
    sigdelset(&self.own, SIGKILL);
    sigdelset(&self.own, SIGSTOP);
    self.real = self.own;
    sigandset(&self.forced, &self.forced, &rx_held);
    EACH_SIGNAL(signo) {
        if (HAS(&blocked, signo) && !self.open[signo]) {
            sigaddset(&self.real, signo);
            if (!HAS(own, signo))
                sigaddset(&ever_added, signo);
        } else if (!self.windows && self.parked) {
            if (!is_fault(signo) && signo != SIGKILL && signo != SIGSTOP)
                sigaddset(&self.real, signo);
        } else if (!self.windows && HAS(&self.forced, signo)) {
            sigdelset(&self.real, signo);
        }
    }
    self.generation = generation;
    pthread_sigmask(SIG_SETMASK, &self.real, NULL);
}

void rx_catch_up(void)
{
    sigset_t own;
    rx_own_mask(&own);
    rx_set_own_mask(&own);
}

bool rx_lagging(void)
{
    return self.generation != generation;
}

static int catch_up_on_main_thread(void *unused)
{
    (void)unused;
    rx_catch_up();
    return 0;
}

void rx_hold(int signo, int held, int block)
{
    if (HAS(&rx_held, signo) == held && HAS(&blocked, signo) == block)
        return;
    put(&rx_held, signo, held);
    put(&blocked, signo, block);
    generation++;
    rx_catch_up();
    if (!block && self.tid != getpid()) /* Python's handlers need the main thread to take the signal. */
        Py_AddPendingCall(catch_up_on_main_thread, NULL);
}

void rx_force_open(int signo)
{
    sigaddset(&self.forced, signo);
    rx_catch_up();
}

void rx_window(const sigset_t *signals, int step)
{
    self.windows += step;
    EACH_SIGNAL(signo) self.open[signo] += step * HAS(signals, signo);
    rx_catch_up();
}

void rx_park(int parked)
{
    self.parked = parked;
    rx_catch_up();
}

int rx_is_shut(int tid, int signo)
{
    pthread_mutex_lock(&threads_lock);
    thread *found = threads;
    while (found && found->tid != tid)
        found = found->next;
    int verdict = found ? HAS(&found->real, signo) : -1;
    pthread_mutex_unlock(&threads_lock);
    return verdict;
}

int rx_is_alive(int tid)
{
    return syscall(SYS_tgkill, getpid(), tid, 0) == 0 || errno != ESRCH;
}

/* For a forked child, which gets the program's own mask. */
void rx_reset_masks(void)
{
    sigset_t own;
    rx_own_mask(&own);
    sigemptyset(&rx_held);
    sigemptyset(&blocked);
    sigemptyset(&ever_added);
    pthread_mutex_init(&threads_lock, NULL);
    threads = NULL;
    self = (thread){.generation = generation};
    pthread_sigmask(SIG_SETMASK, &own, NULL);
}

int rx_setup_masks(void)
{
    return pthread_key_create(&ending, delist);
}
