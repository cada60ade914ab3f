"""Descriptors: the epoll set, the eventfd that wakes it, and `Io`."""
