/* Sockets' addresses, accepting and datagrams. No call blocks. system.pyi says what each is for. */
#ifndef REACTOR_SYSTEM_H
#define REACTOR_SYSTEM_H

#include "transfer.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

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
