# The C that compiled modules call as `system.name`. system.pyi says the same to mypy.
from posix.stat cimport S_ISBLK, S_ISCHR, S_ISFIFO, S_ISREG, S_ISSOCK
from posix.unistd cimport close

cdef extern from "system.h":
    enum:
        MOST_READ "RX_MOST_READ"
        SOCKET "RX_SOCKET"
        NOWAIT "RX_NOWAIT"
        FILE "RX_FILE"
    ctypedef struct address "rx_address":
        pass

    bytes receive "rx_receive"(int fd, int *how, Py_ssize_t most, bint expect_much)
    Py_ssize_t receive_into "rx_receive_into"(int fd, int *how, buffer) except -2
    Py_ssize_t transmit "rx_transmit"(int fd, int *how, data) except -2
    Py_ssize_t transmit_many "rx_transmit_many"(int fd, int *how, list pieces, Py_ssize_t first, Py_ssize_t skip) except -2
    object decode "rx_decode"(address *raw)
    object name "rx_name"(int fd, bint of_peer)
    int accept "rx_accept"(int listener, address *peer) except -2
    int mode "rx_mode"(int fd) except -2
    bint is_readable "rx_is_readable"(int fd)
    void disable_nagle "rx_disable_nagle"(int fd)
    bytes receive_from "rx_receive_from"(int fd, address *sender, int *changed)
    Py_ssize_t transmit_to "rx_transmit_to"(int fd, data, address *to) except -2
