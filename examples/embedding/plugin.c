/* A plug-in written for OpenWrt's uloop. It prints what arrives on a descriptor, and at its end, ends the run.
 *
 *   cc -shared -fPIC plugin.c -o plugin.so $(reactor config --cflags --libs)
 *   python plugin_host.py ./plugin.so
 */
#include <libubox/uloop.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void on_readable(struct uloop_fd *input, unsigned int events)
{
    char text[64];
    ssize_t size = read(input->fd, text, sizeof text);
    if (size > 0) {
        printf("C read %.*s\n", (int)size, text);
        fflush(stdout);
        return;
    }
    uloop_fd_delete(input);
    free(input);
    uloop_end();
}

int plugin_start(int fd)
{
    struct uloop_fd *input = calloc(1, sizeof *input);
    if (!input)
        return -1;
    input->fd = fd;
    input->cb = on_readable;
    return uloop_fd_add(input, ULOOP_READ | ULOOP_ERROR_CB);
}
