#ifndef REACTOR_LAUNCH_H
#define REACTOR_LAUNCH_H

#include <stdbool.h>

/* posix_spawn with no signal blocked or ignored. Returns the pid, or -errno.
 * A null cwd, a negative stdio entry and a negative group leave those as they are. */
int rx_launch(const char *path, char *const argv[], char *const env[], const char *cwd, const int stdio[3],
              int group, bool new_session);

#endif
