"""The file of a listening Unix socket."""

import errno
import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class SocketFile:
    """Binds and listens, replacing a stale socket but nothing else."""

    def __init__(self, sock: socket.socket, path: bytes, backlog: int) -> None:
        self._path = os.path.abspath(path)
        # Between its bind and its listen, another starter's socket would look stale.
        with _locked(os.path.dirname(self._path)):
            _remove_if_stale(path)
            sock.bind(path)
            self._identity = _identity(self._path)
            sock.listen(backlog)

    def remove(self) -> None:
        """Does nothing if the file is another's by now, or if this is a forked child."""
        with suppress(FileNotFoundError):
            if _identity(self._path) == self._identity:
                os.unlink(self._path)


def _identity(path: bytes) -> tuple[int, int, int]:
    status = os.lstat(path)
    return status.st_dev, status.st_ino, os.getpid()


@contextmanager
def _locked(directory: bytes) -> Iterator[None]:
    fd = None
    try:
        with suppress(PermissionError):  # One may bind in a directory that one cannot read.
            fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        if fd is not None:
            os.close(fd)


def _remove_if_stale(path: bytes) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise FileExistsError(errno.EEXIST, "a file that is not a socket is in the way")
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        if probe.connect_ex(path) != errno.ECONNREFUSED:
            raise OSError(errno.EADDRINUSE, "another process is listening there")
    os.unlink(path)
