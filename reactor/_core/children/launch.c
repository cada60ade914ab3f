/* Starts a program with the mask that the caller chooses, so that no thread of ours has to unblock anything.
 * posix_spawn could do that, but cannot change the user, and changes directory only from glibc 2.29 on. */
#define _GNU_SOURCE
#include "launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* libc's functions for these would try to change our other threads too, which the child does not have. */
#ifdef SYS_setreuid32
enum { SET_GROUPS = SYS_setgroups32, SET_GID = SYS_setregid32, SET_UID = SYS_setreuid32 };
#else
enum { SET_GROUPS = SYS_setgroups, SET_GID = SYS_setregid, SET_UID = SYS_setreuid };
#endif

typedef struct {
    const rx_plan *plan;
    int highest_fd; /* Or -1, if the kernel can close a range. */
    pid_t parent;
    const char *step;
    int error;
} job;

static int close_range_in_kernel(unsigned first, unsigned last)
{
#ifdef SYS_close_range
    return syscall(SYS_close_range, first, last, 0);
#else
    return -1;
#endif
}

static int find_highest_fd(void)
{
    if (!close_range_in_kernel(~0U, ~0U))
        return -1;
    DIR *fds = opendir("/proc/self/fd");
    if (!fds)
        return sysconf(_SC_OPEN_MAX);
    int highest = 0;
    for (struct dirent *fd; (fd = readdir(fds));)
        highest = atoi(fd->d_name) > highest ? atoi(fd->d_name) : highest;
    closedir(fds);
    return highest;
}

/* From here to `child`, the code runs in the new process, which may share our memory. */

static void close_between(const job *job, unsigned first, unsigned last)
{
    if (job->highest_fd < 0 && first <= last)
        close_range_in_kernel(first, last);
    for (int fd = first; fd <= job->highest_fd && (unsigned)fd <= last; fd++)
        close(fd);
}

static int arrange_descriptors(const job *job)
{
    const rx_plan *plan = job->plan;
    for (int fd = 0; fd < 3; fd++) {
        if (plan->stdio[fd] >= 0 && dup2(plan->stdio[fd], fd) < 0)
            return -1;
    }
    int next = 3;
    for (int i = 0; i < plan->kept_count; i++) {
        if (fcntl(plan->kept[i], F_SETFD, 0))
            return -1;
        if (plan->kept[i] >= next) {
            close_between(job, next, plan->kept[i] - 1);
            next = plan->kept[i] + 1;
        }
    }
    if (plan->kept_count >= 0)
        close_between(job, next, ~0U);
    return 0;
}

static void reset_dispositions(const rx_plan *plan)
{
    for (int signo = 1; signo < NSIG; signo++) {
        struct sigaction found;
        if (plan->keep_ignored && !sigaction(signo, NULL, &found) &&
            (found.sa_handler == SIG_DFL || (found.sa_handler == SIG_IGN && !sigismember(&plan->defaulted, signo))))
            continue;
        /* libc refuses its own two signals. All zeros is SIG_DFL in the kernel's layout on any machine. */
        syscall(SYS_rt_sigaction, signo, &(long[16]){0}, NULL, NSIG / 8);
    }
}

/* Returns the step that failed, with errno set. */
static const char *become_program(const job *job)
{
    const rx_plan *plan = job->plan;
    if (arrange_descriptors(job))
        return "descriptors";
    if (plan->cwd && chdir(plan->cwd))
        return "cwd";
    if (plan->umask >= 0)
        umask(plan->umask);
    if ((plan->new_session && setsid() < 0) || (plan->process_group >= 0 && setpgid(0, plan->process_group)))
        return "process_group";
    if (plan->take_terminal && ioctl(0, TIOCSCTTY, 0))
        return "terminal";
    for (int i = 0; i < plan->limit_count; i++) { /* Before the user changes, who could not raise one. */
        if (syscall(SYS_prlimit64, 0, plan->limits[i].resource, plan->limits[i].soft_and_hard, NULL))
            return "rlimits";
    }
    if (plan->group_count >= 0 && syscall(SET_GROUPS, plan->group_count, plan->groups))
        return "extra_groups";
    if (plan->gid >= 0 && syscall(SET_GID, (gid_t)plan->gid, (gid_t)plan->gid))
        return "group";
    if (plan->uid >= 0 && syscall(SET_UID, (uid_t)plan->uid, (uid_t)plan->uid))
        return "user";
    reset_dispositions(plan);
    if (plan->death_signal > 0) { /* After the user changes, which would clear it. */
        if (prctl(PR_SET_PDEATHSIG, (unsigned long)plan->death_signal))
            return "death_signal";
        if (getppid() != job->parent && getppid()) /* It died a moment ago. In a new pid namespace we cannot tell. */
            kill(syscall(SYS_getpid), plan->death_signal);
    }
    sigprocmask(SIG_SETMASK, &plan->mask, NULL);
    int telling = 0; /* As in a shell, "not here" says less than any other failure. */
    for (char **path = plan->paths; *path; path++) {
        execve(*path, plan->argv, plan->env);
        if (!telling && errno != ENOENT && errno != ENOTDIR)
            telling = errno;
    }
    errno = telling ? telling : errno;
    return "program";
}

static int child(void *argument)
{
    job *job = argument;
    job->step = become_program(job);
    job->error = errno;
    return 127;
}

int rx_launch(const rx_plan *plan, const char **step)
{
    /* Another user's process must not share our memory, so it gets a copy, and one page for its answer. */
    bool copying = plan->uid >= 0 || plan->gid >= 0 || plan->group_count >= 0;
    job on_stack, *job = &on_stack;
    *step = "process";
    if (copying && (job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED)
        return -errno;
    *job = (typeof(*job)){.plan = plan, .parent = getpid(), .highest_fd = plan->kept_count >= 0 ? find_highest_fd() : -1};

    enum { STACK = 1 << 16 };
    char *stack = malloc(STACK);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before); /* Until the child has reset them, its handlers are ours. */
    int pid = stack ? clone(child, stack + STACK, (copying ? 0 : CLONE_VM) | CLONE_VFORK | SIGCHLD, job) : -1;
    int result = pid < 0 ? -errno : job->step ? -job->error : pid;
    if (job->step) {
        *step = job->step;
        waitpid(pid, NULL, 0);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
    if (copying)
        munmap(job, sizeof *job);
    return result;
}
