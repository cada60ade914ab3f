/* Reads and writes that never block, and so keep the GIL. system.pyi says what each is for. */
#ifndef REACTOR_SYSTEM_H
#define REACTOR_SYSTEM_H

#include <Python.h>

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define RX_MOST_READ 262144
#define RX_RWF_NOWAIT 8 /* Older headers lack it. */

/* How a call is kept from blocking. O_NONBLOCK belongs to every process that shares the file, so it is
 * the last resort, and is then set only for the length of the call. */
enum { RX_SOCKET, RX_NOWAIT, RX_TOGGLE, RX_FILE };

static inline ssize_t rx_transfer(int fd, int *how, bool writing, struct iovec *pieces, int count)
{
    int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (*how == RX_SOCKET && !writing)
        return recv(fd, pieces->iov_base, pieces->iov_len, MSG_DONTWAIT);
    if (*how == RX_SOCKET && count == 1)
        return send(fd, pieces->iov_base, pieces->iov_len, flags);
    if (*how == RX_SOCKET)
        return sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = count}, flags);
    if (*how == RX_NOWAIT) {
        ssize_t done = syscall(writing ? SYS_pwritev2 : SYS_preadv2, fd, pieces, count, -1L, -1L, RX_RWF_NOWAIT);
        if (done >= 0 || (errno != EOPNOTSUPP && errno != ENOSYS && errno != EPERM))
            return done;
        *how = RX_TOGGLE;
    }
    flags = *how == RX_FILE ? O_NONBLOCK : fcntl(fd, F_GETFL);
    if (!(flags & O_NONBLOCK))
        fcntl(fd, F_SETFL, flags | O_NONBLOCK);
    ssize_t done = writing ? writev(fd, pieces, count) : readv(fd, pieces, count);
    int error = errno;
    if (!(flags & O_NONBLOCK))
        fcntl(fd, F_SETFL, flags);
    errno = error;
    return done;
}

/* Turns a failed call's result into -1 if it would block, and otherwise into -2 with an exception. */
static inline Py_ssize_t rx_checked(ssize_t done)
{
    if (done >= 0 || errno == EAGAIN || errno == EINTR)
        return done;
    PyErr_SetFromErrno(PyExc_OSError);
    return -2;
}

/* One for all connections, since what is read is copied out before any other code runs. */
static inline char *rx_scratch(void)
{
    static char scratch[RX_MOST_READ];
    return scratch;
}

/* A small read is copied, because allocating for the largest one each time costs more than that. */
static inline PyObject *rx_receive(int fd, int *how, Py_ssize_t most, int expect_much)
{
    most = Py_MIN(most, RX_MOST_READ);
    PyObject *data = expect_much ? PyBytes_FromStringAndSize(NULL, most) : NULL;
    if (expect_much && !data)
        return NULL;
    struct iovec piece = {data ? PyBytes_AS_STRING(data) : rx_scratch(), most};
    Py_ssize_t done = rx_checked(rx_transfer(fd, how, false, &piece, 1));
    if (done == most && data)
        return data;
    PyObject *result = done >= 0 ? PyBytes_FromStringAndSize(piece.iov_base, done) : done == -1 ? Py_NewRef(Py_None) : NULL;
    Py_XDECREF(data);
    return result;
}

static inline Py_ssize_t rx_receive_into(int fd, int *how, PyObject *buffer)
{
    Py_buffer view;
    if (PyObject_GetBuffer(buffer, &view, PyBUF_WRITABLE))
        return -2;
    Py_ssize_t done = rx_checked(rx_transfer(fd, how, false, &(struct iovec){view.buf, view.len}, 1));
    PyBuffer_Release(&view);
    return done;
}

static inline Py_ssize_t rx_transmit(int fd, int *how, PyObject *data)
{
    if (PyBytes_CheckExact(data))
        return rx_checked(rx_transfer(fd, how, true, &(struct iovec){PyBytes_AS_STRING(data), Py_SIZE(data)}, 1));
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE))
        return -2;
    Py_ssize_t done = rx_checked(rx_transfer(fd, how, true, &(struct iovec){view.buf, view.len}, 1));
    PyBuffer_Release(&view);
    return done;
}

static inline Py_ssize_t rx_transmit_many(int fd, int *how, PyObject *list, Py_ssize_t first, Py_ssize_t skip)
{
    enum { MOST = 128 };
    Py_buffer views[MOST];
    struct iovec pieces[MOST];
    int count = 0;
    for (; count < MOST && first + count < PyList_GET_SIZE(list); count++, skip = 0) {
        PyObject *item = PyList_GET_ITEM(list, first + count);
        if (!PyObject_CheckBuffer(item) || PyObject_GetBuffer(item, &views[count], PyBUF_SIMPLE))
            break;
        pieces[count] = (struct iovec){(char *)views[count].buf + skip, views[count].len - skip};
    }
    Py_ssize_t done = PyErr_Occurred() ? -2 : rx_checked(rx_transfer(fd, how, true, pieces, count));
    while (count)
        PyBuffer_Release(&views[--count]);
    return done;
}

/* Addresses of the Internet's two families, as the socket module gives them. Any other is None. */

typedef struct {
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
} rx_address;

static inline PyObject *rx_decode(rx_address *address)
{
    char text[INET6_ADDRSTRLEN], *end = text;
    if (address->size && address->any.sa_family == AF_INET6) {
        struct sockaddr_in6 *v6 = &address->v6;
        inet_ntop(AF_INET6, &v6->sin6_addr, text, sizeof text);
        return Py_BuildValue("siII", text, ntohs(v6->sin6_port), ntohl(v6->sin6_flowinfo), v6->sin6_scope_id);
    }
    if (!address->size || address->any.sa_family != AF_INET)
        Py_RETURN_NONE;
    for (int i = 0; i < 4; i++) { /* inet_ntop would go through sprintf. */
        unsigned number = ((unsigned char *)&address->v4.sin_addr)[i];
        for (unsigned place = number >= 100 ? 100 : number >= 10 ? 10 : 1; place; place /= 10)
            *end++ = '0' + number / place % 10;
        *end++ = '.';
    }
    PyObject *host = PyUnicode_DecodeASCII(text, end - text - 1, NULL);
    PyObject *port = host ? PyLong_FromLong(ntohs(address->v4.sin_port)) : NULL;
    PyObject *pair = port ? PyTuple_Pack(2, host, port) : NULL;
    Py_XDECREF(host);
    Py_XDECREF(port);
    return pair;
}

static inline PyObject *rx_name(int fd, int of_peer)
{
    rx_address address = {.size = sizeof address.v6};
    if ((of_peer ? getpeername : getsockname)(fd, &address.any, &address.size))
        address.size = 0;
    return rx_decode(&address);
}

static inline int rx_accept(int listener, rx_address *peer)
{
    peer->size = sizeof peer->v6;
    return rx_checked(accept4(listener, &peer->any, &peer->size, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

static inline int rx_mode(int fd)
{
    struct stat status;
    if (!fstat(fd, &status))
        return status.st_mode;
    PyErr_SetFromErrno(PyExc_OSError);
    return -2;
}

static inline int rx_is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) != 0;
}

static inline void rx_disable_nagle(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* `changed` says whether `sender` is another than the last time. */
static inline PyObject *rx_receive_from(int fd, rx_address *sender, int *changed)
{
    rx_address from = {.size = sizeof from.v6};
    Py_ssize_t done = rx_checked(recvfrom(fd, rx_scratch(), RX_MOST_READ, MSG_DONTWAIT, &from.any, &from.size));
    if (done < 0)
        return done == -1 ? Py_NewRef(Py_None) : NULL;
    *changed = from.size != sender->size || memcmp(&from.any, &sender->any, Py_MIN(from.size, sizeof from.v6));
    *sender = from;
    return PyBytes_FromStringAndSize(rx_scratch(), done);
}

static inline Py_ssize_t rx_transmit_to(int fd, PyObject *data, rx_address *to)
{
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE))
        return -2;
    int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    Py_ssize_t done = rx_checked(sendto(fd, view.buf, view.len, flags, to->size ? &to->any : NULL, to->size));
    PyBuffer_Release(&view);
    return done;
}

#endif
