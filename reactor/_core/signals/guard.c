/* The guard, which is the one handler that any strategy installs, and the dispositions that it replaces. */
#include <Python.h>

#include "signals.h"

#include <sys/wait.h>

#define IMPATIENCE_MS 250

unsigned rx_forks;

static pid_t process;
static struct sigaction earlier[NSIG]; /* What each signal gets back when we give it up. */
static atomic_uintptr_t installed[NSIG]; /* What we last put or left there. Anything else is other code's. */

static sigset_t watched, never_guarded;
static int in_system; /* How many threads are inside os.system. */

static atomic_uint sigint_waiting_since; /* Odd milliseconds, so that zero can mean none. */
static atomic_bool interrupt_wanted;

/* A second Ctrl-C, while the first still waits for a stuck callback, becomes a KeyboardInterrupt. */
static void notice_impatience(void)
{
    unsigned now = rx_now(CLOCK_MONOTONIC) / RX_MILLISECOND | 1, since = 0;
    if (!atomic_compare_exchange_strong(&sigint_waiting_since, &since, now) && now - since >= IMPATIENCE_MS) {
        interrupt_wanted = true;
        PyErr_SetInterruptEx(SIGINT);
    }
}

static void guard(int signo, siginfo_t *info, void *context);

/* libc's `system` puts back the disposition that it found, even if we have given the signal up since.
 * Another thread may take the signal or give it up while we look, so our records are read before and after. */
static bool is_stale(int signo)
{
    return !HAS(&rx_held, signo) && installed[signo] != (uintptr_t)guard
        && rx_disposition(signo) == (uintptr_t)guard && installed[signo] != (uintptr_t)guard;
}

static void guard(int signo, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    (void)context;
    if (getpid() == process && !is_stale(signo)) {
        if (rx_catch(info) && signo == SIGINT)
            notice_impatience();
    } else {
        /* A stale guard's process, or a child so fresh that it still has the guard, gets the signal as if we never were. */
        sigaction(signo, &earlier[signo], NULL);
        kill(getpid(), signo);
    }
    errno = saved_errno;
}

void rx_sigint_dispatched(void)
{
    sigint_waiting_since = 0;
}

int rx_take_interrupt(void)
{
    return atomic_exchange(&interrupt_wanted, false);
}

uintptr_t rx_disposition(int signo)
{
    struct sigaction current = {0};
    sigaction(signo, NULL, &current);
    return (uintptr_t)current.sa_handler;
}

uintptr_t rx_earlier_disposition(int signo)
{
    uintptr_t current = rx_disposition(signo);
    return HAS(&rx_held, signo) && current == installed[signo] ? (uintptr_t)earlier[signo].sa_handler : current;
}

void rx_set_ignored(int signo, int ignored)
{
    signal(signo, ignored ? SIG_IGN : SIG_DFL);
}

/* libc's `system` ignores these two while it waits, and then puts back whatever it found. */
static bool is_swapped_by_system(int signo)
{
    return signo == SIGINT || signo == SIGQUIT;
}

void rx_remember(int signo)
{
    struct sigaction found;
    sigaction(signo, NULL, &found);
    /* Neither a guard that `system` has put back, nor its passing SIG_IGN, is the program's choice. */
    bool is_passing = in_system && is_swapped_by_system(signo) && found.sa_handler == SIG_IGN;
    if (found.sa_sigaction != guard && !is_passing)
        earlier[signo] = found;
    installed[signo] = (uintptr_t)found.sa_handler;
}

void rx_set_terms(int signo, int is_watched, int may_guard)
{
    rx_put(&watched, signo, is_watched);
    rx_put(&never_guarded, signo, !may_guard);
}

void rx_adopt(int signo)
{
    installed[signo] = rx_disposition(signo);
}

void rx_install_guard(int signo)
{
    /* SIGINT must interrupt a blocking call, or a second Ctrl-C could not reach a stuck callback. */
    struct sigaction found, action = {
        .sa_sigaction = guard, .sa_flags = SA_SIGINFO | SA_ONSTACK | (signo == SIGINT ? 0 : SA_RESTART),
    };
    uintptr_t expected = installed[signo];
    installed[signo] = (uintptr_t)guard;
    sigfillset(&action.sa_mask);
    sigaction(signo, &action, &found);
    /* Other code's handler is the one to restore. A SIG_IGN is only `system`'s, for the time being. */
    if ((uintptr_t)found.sa_handler != expected && found.sa_sigaction != guard && found.sa_handler != SIG_IGN)
        earlier[signo] = found;
}

static pid_t first_changed_child(siginfo_t *info)
{
    info->si_pid = 0;
    waitid(P_ALL, 0, info, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
    return info->si_pid;
}

/* SIG_DFL discards a SIGCHLD that arrives just before it. The child that sent it can still be seen. */
static bool remove_sigchld_handler(const sigset_t *sigchld)
{
    siginfo_t child;
    pid_t before = first_changed_child(&child);
    int gathered = rx_gather(sigchld);
    signal(SIGCHLD, SIG_DFL);
    if (first_changed_child(&child) && child.si_pid != before && !gathered && !rx_gather(sigchld))
        rx_enqueue(&child);
    return child.si_pid != 0;
}

int rx_remove_handler(int signo)
{
    /* A blocked signal is queued even if it is ignored. But an ignored SIGCHLD takes the statuses with it. */
    uintptr_t handler = installed[signo];
    if (handler == (uintptr_t)SIG_DFL || (handler == (uintptr_t)SIG_IGN && signo != SIGCHLD))
        return false;
    installed[signo] = (uintptr_t)SIG_DFL;
    if (rx_disposition(signo) != handler)
        return false;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signo);
    if (signo == SIGCHLD)
        return remove_sigchld_handler(&only);
    if (signo == SIGWINCH || signo == SIGURG || signo == SIGCONT)
        rx_gather(&only);
    signal(signo, SIG_DFL); /* Never SIG_IGN, which discards what is pending of any signal. */
    return false;
}

void rx_restore(int signo)
{
    uintptr_t handler = installed[signo];
    if (handler != (uintptr_t)earlier[signo].sa_handler && rx_disposition(signo) == handler)
        sigaction(signo, &earlier[signo], NULL);
    installed[signo] = (uintptr_t)earlier[signo].sa_handler;
}

void rx_in_system(int step)
{
    bool is_first = step > 0 && !in_system, is_last = step < 0 && in_system == 1;
    EACH_SIGNAL(signo) {
        if (!is_swapped_by_system(signo))
            continue;
        if (is_first && !HAS(&rx_held, signo))
            rx_remember(signo); /* In case it is taken while it is hidden behind SIG_IGN. */
        if (is_last && rx_disposition(signo) == (uintptr_t)guard) {
            installed[signo] = (uintptr_t)guard;
            if (!HAS(&rx_held, signo))
                rx_restore(signo);
        }
    }
    in_system += step;
}

/* The window for late in Python's shutdown, when claims.py is gone. The guard stays, as the process is ending. */
void rx_last_window(int step)
{
    sigset_t opened;
    sigemptyset(&opened);
    EACH_SIGNAL(signo) {
        if (!HAS(&rx_blocked, signo) || HAS(&never_guarded, signo))
            continue;
        sigaddset(&opened, signo);
        if (HAS(&watched, signo) || rx_disposition(signo) != (uintptr_t)SIG_IGN)
            rx_install_guard(signo);
    }
    rx_window(&opened, step);
}

/* Under asyncio a watched signal has a handler, so a program gets the default even if the signal was ignored
 * before. A fork inside a window, as for `preexec_fn`, is about to become a program. */
static void give_back_in_child(int signo)
{
    rx_restore(signo);
    if (rx_is_in_window() && HAS(&watched, signo) && earlier[signo].sa_handler == SIG_IGN)
        signal(signo, SIG_DFL);
}

static void after_fork_in_child(void)
{
    EACH_SIGNAL(signo) {
        if (HAS(&rx_held, signo))
            give_back_in_child(signo);
    }
    in_system = 0;
    rx_forget_channels();
    rx_sigint_dispatched();
    process = getpid();
    rx_forks++;
    rx_reset_masks();
}

int rx_setup(void)
{
    process = getpid();
    int error = rx_setup_masks();
    return error ? error : pthread_atfork(NULL, NULL, after_fork_in_child);
}
