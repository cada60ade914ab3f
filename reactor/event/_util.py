"""evutil's socket pairs. They return the two descriptors, and raise where C returns -1."""

import errno
import socket

from reactor._core.api import loopback_pair


def evutil_socketpair(
    family: int = socket.AF_UNIX, type: int = socket.SOCK_STREAM, protocol: int = 0
) -> tuple[int, int]:
    """The two descriptors of a new socket pair."""
    near, far = socket.socketpair(family, type, protocol)
    return near.detach(), far.detach()


def evutil_ersatz_socketpair(
    family: int = socket.AF_INET, type: int = socket.SOCK_STREAM, protocol: int = 0
) -> tuple[int, int]:
    """A loopback TCP connection, checked to have reached itself."""
    if family not in (socket.AF_INET, socket.AF_UNIX) or type != socket.SOCK_STREAM or protocol:
        cause = "it must be SOCK_STREAM, in AF_INET or AF_UNIX, with protocol 0"
        raise OSError(errno.EAFNOSUPPORT, f"cannot imitate that socket pair: {cause}")
    near, far = loopback_pair()
    return near.detach(), far.detach()
