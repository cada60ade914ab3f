from reactor._transfer cimport receive, transmit

cdef Py_ssize_t _SOCKET_READ
