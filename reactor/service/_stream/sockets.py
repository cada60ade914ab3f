"""What a Stream needs to know of the file that it is given."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from reactor._core.api import HasFileno, descriptor_of


@contextmanager
def borrowed(fd: int) -> Iterator[socket.socket]:
    """A socket object that neither closes `fd` nor changes its flags, as a default timeout would."""
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, fd)
    try:
        yield sock
    finally:
        sock.detach()


def check_streamable(file: int | HasFileno) -> int:
    """Returns its descriptor."""
    fd = descriptor_of(file)
    if fd < 0:
        raise ValueError(f"cannot stream fd {fd}: it is closed, or was never open")
    if hasattr(file, "do_handshake"):
        raise ValueError("a Stream would bypass the socket's TLS: give ssl= to connect or Listener")
    mode = os.fstat(fd).st_mode
    if stat.S_ISDIR(mode):
        raise ValueError(f"cannot stream fd {fd}: it is a directory")
    if stat.S_ISSOCK(mode) and getattr(file, "type", None) != socket.SOCK_STREAM and _is_nowhere(fd):
        raise ValueError(f"cannot stream fd {fd}: it is a datagram socket with no peer, which needs Datagram")
    return fd


def _is_nowhere(fd: int) -> bool:
    """Whether it is a datagram socket with no peer and no address, which can neither send nor receive."""
    with borrowed(fd) as sock:
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE) != socket.SOCK_DGRAM:
            return False
        with suppress(OSError):
            sock.getpeername()
            return False
        return sock.getsockname() in ("", ("0.0.0.0", 0), ("::", 0, 0, 0))


def is_unix(fd: int) -> bool:
    with borrowed(fd) as sock:
        return sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_UNIX


def path_of(fd: int) -> str:
    try:
        return os.readlink(f"/proc/self/fd/{fd}")
    except OSError:
        return "not a socket"


def close_file(file: Any) -> None:
    if isinstance(file, int):
        os.close(file)
    else:
        file.close()
