# The C that compiled modules call as `system.name`. system.pyi says the same to mypy.
from posix.stat cimport S_ISCHR, S_ISDIR, S_ISFIFO, S_ISSOCK
from posix.unistd cimport close

cdef extern from "system.h":
    enum:
        MOST_READ "RX_MOST_READ"
        STREAM_SOCKET "RX_STREAM_SOCKET"
        PACKET_SOCKET "RX_PACKET_SOCKET"
        REGULAR "RX_REGULAR"
        PIPE "RX_PIPE"
        TERMINAL "RX_TERMINAL"
        DEVICE "RX_DEVICE"
    ctypedef struct file "rx_file":
        int fd, kind
    ctypedef struct address "rx_address":
        pass

    int kind_of "rx_kind_of"(int fd) except -2
    void close_file "rx_close_file"(file *file, bint may_clear_flag)
    bytes receive "rx_receive"(file *file, Py_ssize_t most, bint expect_much)
    Py_ssize_t receive_into "rx_receive_into"(file *file, buffer) except -2
    Py_ssize_t transmit "rx_transmit"(file *file, data) except -2
    Py_ssize_t transmit_many "rx_transmit_many"(file *file, list pieces, Py_ssize_t first, Py_ssize_t skip) except -2
    Py_ssize_t next_packet "rx_next_packet"(int fd) except -2
    int unread "rx_unread"(int fd)
    int untaken "rx_untaken"(file *file)
    bint has_hung_up "rx_has_hung_up"(int fd)
    bint is_in_flight "rx_is_in_flight"(file *file)
    int shut_down "rx_shut_down"(int fd) except -2
    object decode "rx_decode"(address *raw)
    object name "rx_name"(int fd, bint of_peer)
    int accept "rx_accept"(int listener, address *peer) except -2
    int mode "rx_mode"(int fd) except -2
    bint is_readable "rx_is_readable"(int fd)
    void disable_nagle "rx_disable_nagle"(int fd)
    bytes receive_from "rx_receive_from"(int fd, address *sender, int *changed, bint with_asked)
    bytes pack "rx_pack"(address *raw)
    int unpack "rx_unpack"(bytes packed, address *raw) except -2
    Py_ssize_t transmit_to "rx_transmit_to"(int fd, data, address *to) except -2
