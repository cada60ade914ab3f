/* Each thread has two masks: the program's own, and the real one, which adds the signals that we block.
 * Only a thread itself can change its mask, so the others catch up when they next pass through here. */
#include <Python.h>

#include "signals.h"

#include <sys/syscall.h>

typedef struct thread {
    struct thread *next, **link; /* In `threads`, from its first use until it ends. */
    pid_t tid;
    pthread_t ident;
    unsigned generation; /* The one that it last caught up with. */
    sigset_t own, real;
    sigset_t forced;         /* A bridge on this thread needs these unblocked, whatever `own` says. */
    int windows, open[NSIG]; /* How many windows it is in, and how many of those have opened each signal. */
    bool parked;             /* It is one of our own, and idle. */
} thread;

sigset_t rx_held, rx_blocked;
static sigset_t ever_added; /* What a thread that C started may have inherited from us. */
static unsigned generation; /* Goes up whenever threads have something to catch up with. */
static uint64_t last_existing_thread = UINT64_MAX;

static __thread thread self;
static thread *threads;
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER; /* A thread ends without the GIL. */
static pthread_key_t ending;

static void enlist(void)
{
    self.tid = syscall(SYS_gettid);
    self.ident = pthread_self();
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
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL); /* Once it is off the list, nobody can tell that it has a signal open. */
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
    bool guessing = !self.link && rx_any(&ever_added) && may_have_inherited();
    EACH_SIGNAL(signo) {
        /* A bit that differs from what we set was changed by C code, which speaks for the program. */
        bool ours = self.link && HAS(own, signo) == HAS(&self.real, signo);
        if (ours && HAS(own, signo) != HAS(&self.own, signo))
            rx_put(own, signo, HAS(&self.own, signo));
        else if (guessing && HAS(&ever_added, signo))
            sigdelset(own, signo);
    }
}

static bool is_fault(int signo)
{
    return signo == SIGSEGV || signo == SIGBUS || signo == SIGFPE || signo == SIGILL;
}

/* Whether this thread's real mask has a signal. The first row that applies decides.
 *
 *   When                                            Blocked?
 *   ----------------------------------------------  -------------------------------------------------------
 *   It is SIGKILL or SIGSTOP                        No, as the kernel would not have it.
 *   We block it, and no window here has opened it   Yes.
 *   The thread is in a window                       As the program has it, since a child inherits this mask.
 *   The thread is parked                            Yes, unless it is a fault, which blocking makes fatal.
 *   A bridge on this thread has forced it open      No.
 *   Otherwise                                       As the program has it.
 */
static bool is_really_blocked(int signo)
{
    if (signo == SIGKILL || signo == SIGSTOP)
        return false;
    if (HAS(&rx_blocked, signo) && !self.open[signo])
        return true;
    if (self.windows)
        return HAS(&self.own, signo);
    if (self.parked)
        return !is_fault(signo) || HAS(&self.own, signo);
    return !HAS(&self.forced, signo) && HAS(&self.own, signo);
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
        if (is_really_blocked(signo) == HAS(&self.own, signo))
            continue;
        rx_put(&self.real, signo, !HAS(&self.own, signo));
        if (HAS(&self.real, signo) && HAS(&rx_blocked, signo))
            sigaddset(&ever_added, signo);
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
    if (HAS(&rx_held, signo) == held && HAS(&rx_blocked, signo) == block)
        return;
    rx_put(&rx_held, signo, held);
    rx_put(&rx_blocked, signo, block);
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

bool rx_is_in_window(void)
{
    return self.windows;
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
    /* A window keeps the guard on while it is open, and catches up as it closes. */
    int verdict = found ? HAS(&found->real, signo) || found->open[signo] : -1;
    pthread_mutex_unlock(&threads_lock);
    return verdict;
}

int rx_blocks_for_us(unsigned long ident, int signo)
{
    pthread_mutex_lock(&threads_lock);
    thread *found = threads;
    while (found && (unsigned long)found->ident != ident)
        found = found->next;
    int verdict = found && HAS(&found->real, signo) && !HAS(&found->own, signo);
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
    sigemptyset(&rx_blocked);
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
