#ifndef REACTOR_LAUNCH_H
#define REACTOR_LAUNCH_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int resource;
    uint64_t soft_and_hard[2];
} rx_limit;

/* How to start a program. A null pointer or a negative number leaves that thing as it is. */
typedef struct {
    char **paths; /* Tried in turn. */
    char **argv, **env;
    const char *cwd;
    int stdio[3];
    int *kept, kept_count; /* In rising order. With a count of 0 or more, all others above 2 are closed. */
    gid_t *groups;
    int group_count, process_group, umask;
    rx_limit *limits;
    int limit_count, death_signal;
    long long uid, gid;
    bool new_session, take_terminal, keep_ignored;
    sigset_t mask, defaulted; /* Even with keep_ignored, `defaulted` are not left ignored. */
} rx_plan;

extern char **environ;

/* Returns the pid, or -errno with `*step` naming what failed. */
int rx_launch(const rx_plan *plan, const char **step);

#endif
