/* Reads and writes that never block, and so keep the GIL. system.pyi says what each is for.
 *
 * O_NONBLOCK belongs to every process that shares an open file, so setting it around a call races: another
 * process fails with EAGAIN, or clears it and we block. The first of these ways that works is used instead:
 *
 *   Sockets              MSG_DONTWAIT
 *   Regular files        Nothing. They never say that they would block.
 *   Pipes, some devices  RWF_NOWAIT
 *   FIFOs, terminals     A description of our own, opened through /proc. It is not the one that is polled,
 *                        since a FIFO that was opened after its writer left reports no hang-up.
 *   Anything else        O_NONBLOCK, from the first call until rx_close_file. */
#ifndef REACTOR_TRANSFER_H
#define REACTOR_TRANSFER_H

#include <Python.h>

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>

#define RX_MOST_READ 262144
#define RX_RWF_NOWAIT 8 /* Older headers lack it. */

enum { RX_STREAM_SOCKET, RX_PACKET_SOCKET, RX_REGULAR, RX_PIPE, RX_TERMINAL, RX_DEVICE };
enum { RX_NOWAIT, RX_REOPENED, RX_FLAGGED };

typedef struct {
    int fd, kind;
    int way;          /* For all but sockets and regular files. */
    int reopened;     /* If that is the way. */
    bool has_flagged; /* Whether O_NONBLOCK is ours to clear. */
} rx_file;

/* Turns a failed call's result into -1 if it would block, and otherwise into -2 with an exception. */
static inline Py_ssize_t rx_checked(ssize_t done)
{
    if (done >= 0 || errno == EAGAIN || errno == EINTR)
        return done;
    PyErr_SetFromErrno(PyExc_OSError);
    return -2;
}

static inline int rx_socket_option(int fd, int option)
{
    int value = -1;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

static inline int rx_kind_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status))
        return PyErr_SetFromErrno(PyExc_OSError), -2;
    if (S_ISSOCK(status.st_mode))
        return rx_socket_option(fd, SO_TYPE) == SOCK_STREAM ? RX_STREAM_SOCKET : RX_PACKET_SOCKET;
    if (S_ISFIFO(status.st_mode)) /* With O_DIRECT, each write to a pipe is a packet. */
        return fcntl(fd, F_GETFL) & O_DIRECT ? RX_DEVICE : RX_PIPE;
    if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode))
        return RX_REGULAR;
    return isatty(fd) ? RX_TERMINAL : RX_DEVICE;
}

static inline int rx_reopen(const rx_file *file)
{
    unsigned wanted = 0, found = 0;
    /* Opening a pty's master again would make a new terminal, and /dev/tty may mean another by now. */
    bool is_terminal = file->kind == RX_TERMINAL && ioctl(file->fd, TIOCGPTN, &found) && !ioctl(file->fd, TIOCGDEV, &wanted);
    if (file->kind != RX_PIPE && !is_terminal)
        return -1;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file->fd);
    int fd = open(path, (fcntl(file->fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && is_terminal && (ioctl(fd, TIOCGDEV, &found) || found != wanted))
        return close(fd), -1;
    return fd;
}

static inline void rx_close_file(rx_file *file, int may_clear_flag)
{
    if (file->way == RX_REOPENED)
        close(file->reopened);
    if (file->has_flagged && may_clear_flag)
        fcntl(file->fd, F_SETFL, fcntl(file->fd, F_GETFL) & ~O_NONBLOCK);
    file->way = RX_NOWAIT;
    file->has_flagged = false;
}

/* A raw terminal with VMIN at 0 returns no bytes where anything else would block. One that has hung up has no settings. */
static inline bool rx_is_only_quiet(int terminal)
{
    struct termios settings;
    return !tcgetattr(terminal, &settings) && !(settings.c_lflag & ICANON) && !settings.c_cc[VMIN];
}

static __attribute__((unused)) ssize_t rx_transfer_file(rx_file *file, bool writing, struct iovec *pieces, int count)
{
    if (file->kind != RX_REGULAR && file->way == RX_NOWAIT) {
        ssize_t done = syscall(writing ? SYS_pwritev2 : SYS_preadv2, file->fd, pieces, count, -1L, -1L, RX_RWF_NOWAIT);
        if (done >= 0 || (errno != EOPNOTSUPP && errno != ENOSYS && errno != EPERM))
            return done;
        file->reopened = rx_reopen(file);
        file->way = file->reopened < 0 ? RX_FLAGGED : RX_REOPENED;
    }
    if (file->way == RX_FLAGGED) { /* Asked each time, since whoever else set the flag may have cleared it. */
        int flags = fcntl(file->fd, F_GETFL);
        if (!(flags & O_NONBLOCK))
            file->has_flagged = !fcntl(file->fd, F_SETFL, flags | O_NONBLOCK);
    }
    int fd = file->way == RX_REOPENED ? file->reopened : file->fd;
    ssize_t done = writing ? writev(fd, pieces, count) : readv(fd, pieces, count);
    if (!done && !writing && file->kind == RX_TERMINAL && rx_is_only_quiet(fd))
        return errno = EAGAIN, -1;
    return done;
}

static inline Py_ssize_t rx_transfer(rx_file *file, bool writing, struct iovec *pieces, int count)
{
    int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (file->kind > RX_PACKET_SOCKET)
        return rx_checked(rx_transfer_file(file, writing, pieces, count));
    if (!writing)
        return rx_checked(recv(file->fd, pieces->iov_base, pieces->iov_len, MSG_DONTWAIT));
    if (count == 1)
        return rx_checked(send(file->fd, pieces->iov_base, pieces->iov_len, flags));
    return rx_checked(sendmsg(file->fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = count}, flags));
}

/* One for all connections, since what is read is copied out before any other code runs. */
static inline char *rx_scratch(void)
{
    static char scratch[RX_MOST_READ];
    return scratch;
}

/* A small read is copied, because allocating for the largest one each time costs more than that. */
static inline PyObject *rx_receive(rx_file *file, Py_ssize_t most, int expect_much)
{
    bool directly = expect_much || most > RX_MOST_READ;
    PyObject *data = directly ? PyBytes_FromStringAndSize(NULL, most) : NULL;
    if (directly && !data)
        return NULL;
    struct iovec piece = {data ? PyBytes_AS_STRING(data) : rx_scratch(), most};
    Py_ssize_t done = rx_transfer(file, false, &piece, 1);
    if (done == most && data)
        return data;
    PyObject *result = done >= 0 ? PyBytes_FromStringAndSize(piece.iov_base, done) : done == -1 ? Py_NewRef(Py_None) : NULL;
    Py_XDECREF(data);
    return result;
}

static inline Py_ssize_t rx_transfer_buffer(rx_file *file, bool writing, PyObject *buffer)
{
    Py_buffer view;
    if (PyObject_GetBuffer(buffer, &view, writing ? PyBUF_SIMPLE : PyBUF_WRITABLE))
        return -2;
    Py_ssize_t done = rx_transfer(file, writing, &(struct iovec){view.buf, view.len}, 1);
    PyBuffer_Release(&view);
    return done;
}

static inline Py_ssize_t rx_receive_into(rx_file *file, PyObject *buffer)
{
    return rx_transfer_buffer(file, false, buffer);
}

static inline Py_ssize_t rx_transmit(rx_file *file, PyObject *data)
{
    if (PyBytes_CheckExact(data))
        return rx_transfer(file, true, &(struct iovec){PyBytes_AS_STRING(data), Py_SIZE(data)}, 1);
    return rx_transfer_buffer(file, true, data);
}

static inline Py_ssize_t rx_transmit_many(rx_file *file, PyObject *list, Py_ssize_t first, Py_ssize_t skip)
{
    enum { MOST = 128 };
    Py_buffer views[MOST];
    struct iovec pieces[MOST];
    int count = 0, most = file->kind == RX_STREAM_SOCKET || file->kind == RX_REGULAR ? MOST : 1;
    for (; count < most && first + count < PyList_GET_SIZE(list); count++, skip = 0) {
        PyObject *item = PyList_GET_ITEM(list, first + count);
        if (!PyObject_CheckBuffer(item) || PyObject_GetBuffer(item, &views[count], PyBUF_SIMPLE))
            break;
        pieces[count] = (struct iovec){(char *)views[count].buf + skip, views[count].len - skip};
    }
    Py_ssize_t done = PyErr_Occurred() ? -2 : rx_transfer(file, true, pieces, count);
    while (count)
        PyBuffer_Release(&views[--count]);
    return done;
}

static inline Py_ssize_t rx_next_packet(int fd)
{
    return rx_checked(recv(fd, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC));
}

static inline int rx_unread(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) ? 0 : count;
}

static inline int rx_has_hung_up(int fd)
{
    struct pollfd asked = {fd, POLLRDHUP, 0};
    return poll(&asked, 1, 0) > 0 && asked.revents & (POLLRDHUP | POLLHUP) && !rx_unread(fd);
}

static inline int rx_untaken(rx_file *file)
{
    int count = 0;
    return ioctl(file->fd, file->kind == RX_PIPE ? FIONREAD : TIOCOUTQ, &count) ? 0 : count;
}

static inline int rx_is_in_flight(rx_file *file)
{
    return file->kind == RX_STREAM_SOCKET && rx_socket_option(file->fd, SO_DOMAIN) != AF_UNIX && rx_untaken(file);
}

static inline int rx_shut_down(int fd)
{
    return rx_checked(shutdown(fd, SHUT_WR));
}

#endif
