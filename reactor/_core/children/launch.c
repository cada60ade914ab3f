#define _GNU_SOURCE
#include "launch.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>

int rx_launch(const char *path, char *const argv[], char *const env[], const char *cwd, const int stdio[3],
              int group, bool new_session)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid = 0;
    int error = 0;

    sigemptyset(&none);
    memset(&all, 0xff, sizeof all); /* sigfillset omits glibc's own two, which the child would then ignore. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setpgroup(&attributes, group);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                             (group >= 0 ? POSIX_SPAWN_SETPGROUP : 0) | (new_session ? POSIX_SPAWN_SETSID : 0));

    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3 && !error; fd++) {
        if (stdio[fd] >= 0)
            error = posix_spawn_file_actions_adddup2(&actions, stdio[fd], fd);
    }
    if (cwd && !error)
        error = posix_spawn_file_actions_addchdir_np(&actions, cwd);
    if (!error)
        error = posix_spawn(&pid, path, &actions, &attributes, argv, env);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error ? -error : pid;
}
