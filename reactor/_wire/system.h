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
    /* Which of our addresses a sender wrote to, as the control message that makes a reply leave from there. */
    size_t asked_size;
    _Alignas(struct cmsghdr) char asked[CMSG_SPACE(sizeof(struct in6_pktinfo))];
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

static inline void rx_note_asked(rx_address *sender, struct msghdr *message)
{
    for (struct cmsghdr *found = CMSG_FIRSTHDR(message); found; found = CMSG_NXTHDR(message, found)) {
        bool is_v4 = found->cmsg_level == IPPROTO_IP && found->cmsg_type == IP_PKTINFO;
        bool is_v6 = found->cmsg_level == IPPROTO_IPV6 && found->cmsg_type == IPV6_PKTINFO;
        if ((!is_v4 && !is_v6) || found->cmsg_len > sizeof sender->asked)
            continue;
        struct cmsghdr *reply = memcpy(sender->asked, found, found->cmsg_len);
        sender->asked_size = CMSG_ALIGN(found->cmsg_len);
        /* The way out is left to the routing table, unless the address has a meaning on one link only. */
        struct in6_pktinfo *v6 = (struct in6_pktinfo *)CMSG_DATA(reply);
        if (is_v4)
            ((struct in_pktinfo *)CMSG_DATA(reply))->ipi_ifindex = 0;
        else if (IN6_IS_ADDR_MULTICAST(&v6->ipi6_addr))
            v6->ipi6_addr = in6addr_any;
        else if (!IN6_IS_ADDR_LINKLOCAL(&v6->ipi6_addr))
            v6->ipi6_ifindex = 0;
    }
}

/* `changed` says whether `sender` is another than the last time. */
static inline PyObject *rx_receive_from(int fd, rx_address *sender, int *changed, int with_asked)
{
    rx_address from = {.size = sizeof from.v6};
    Py_ssize_t done;
    if (with_asked) {
        _Alignas(struct cmsghdr) char control[256]; /* The program may have asked for other messages too. */
        struct msghdr message = {
            .msg_name = &from.any, .msg_namelen = from.size, .msg_control = control, .msg_controllen = sizeof control,
            .msg_iov = &(struct iovec){rx_scratch(), RX_MOST_READ}, .msg_iovlen = 1,
        };
        if ((done = rx_checked(recvmsg(fd, &message, MSG_DONTWAIT))) >= 0)
            rx_note_asked(&from, &message);
        from.size = message.msg_namelen;
    } else {
        done = rx_checked(recvfrom(fd, rx_scratch(), RX_MOST_READ, MSG_DONTWAIT, &from.any, &from.size));
    }
    if (done < 0)
        return done == -1 ? Py_NewRef(Py_None) : NULL;
    *changed = from.size != sender->size || memcmp(&from.any, &sender->any, Py_MIN(from.size, sizeof from.v6)) ||
               (with_asked && memcmp(from.asked, sender->asked, sizeof from.asked));
    *sender = from;
    return PyBytes_FromStringAndSize(rx_scratch(), done);
}

static inline PyObject *rx_pack(rx_address *address)
{
    return PyBytes_FromStringAndSize((char *)address, sizeof *address);
}

static inline int rx_unpack(PyObject *packed, rx_address *address)
{
    if (PyBytes_Size(packed) != sizeof *address)
        return PyErr_SetString(PyExc_ValueError, "this sender comes from another kind of machine"), -2;
    memcpy(address, PyBytes_AS_STRING(packed), sizeof *address);
    return 0;
}

static inline Py_ssize_t rx_transmit_to(int fd, PyObject *data, rx_address *to)
{
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE))
        return -2;
    int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    ssize_t done = -1;
    if (to->asked_size) {
        done = sendmsg(fd, &(struct msghdr){
            .msg_name = &to->any, .msg_namelen = to->size, .msg_control = to->asked, .msg_controllen = to->asked_size,
            .msg_iov = &(struct iovec){view.buf, view.len}, .msg_iovlen = 1,
        }, flags);
    }
    /* These two mean that the address has gone since, or was a broadcast one. */
    if (!to->asked_size || (done < 0 && (errno == EINVAL || errno == ENETUNREACH)))
        done = sendto(fd, view.buf, view.len, flags, to->size ? &to->any : NULL, to->size);
    done = rx_checked(done);
    PyBuffer_Release(&view);
    return done;
}

#endif
