# Reads and writes that never block, and so keep the GIL. _transfer.pyi says the same to mypy.
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EAGAIN, EINTR, errno
from posix.unistd cimport read, write

cdef extern from "<sys/socket.h>":
    enum: MSG_NOSIGNAL
    ssize_t recv(int fd, void *buffer, size_t size, int flags)
    ssize_t send(int fd, const void *buffer, size_t size, int flags)

cdef extern from *:
    """
    /* One for all streams, since what is read is copied out before any other code runs. */
    static char rx_scratch[262144];
    """
    char[262144] scratch "rx_scratch"

cdef inline bytes receive(int fd, bint is_socket, size_t most):
    cdef size_t size = min(most, sizeof(scratch))
    cdef ssize_t count = recv(fd, scratch, size, 0) if is_socket else read(fd, scratch, size)
    if count >= 0:
        return PyBytes_FromStringAndSize(scratch, count)
    if errno != EAGAIN and errno != EINTR:
        PyErr_SetFromErrno(OSError)
    return None

cdef inline Py_ssize_t transmit(int fd, bint is_socket, data) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    cdef ssize_t count = send(fd, view.buf, view.len, MSG_NOSIGNAL) if is_socket else write(fd, view.buf, view.len)
    try:
        if count < 0 and errno != EAGAIN and errno != EINTR:
            PyErr_SetFromErrno(OSError)
        return max(count, 0)
    finally:
        PyBuffer_Release(&view)
