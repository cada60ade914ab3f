#ifndef REACTOR_LAUNCH_H
#define REACTOR_LAUNCH_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* How to start a program. A null pointer or a negative number leaves that thing as it is. */
typedef struct {
    char **paths; /* Tried in turn. */
    char **argv, **env;
    const char *cwd;
    int stdio[3];
    int *kept, kept_count; /* In rising order. With a count of 0 or more, all others above 2 are closed. */
    gid_t *groups;
    int group_count, process_group, umask;
    long long uid, gid;
    bool new_session, take_terminal, keep_ignored;
    sigset_t mask, defaulted; /* Even with keep_ignored, `defaulted` are not left ignored. */
} rx_plan;

extern char **environ;

/* Returns the pid, or -errno with `*step` naming what failed. */
int rx_launch(const rx_plan *plan, const char **step);

#endif
