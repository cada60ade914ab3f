"""The file of a bound Unix socket."""

import errno
import fcntl
import os
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_LOCK_ATTEMPTS, _LOCK_PAUSE = 200, 0.005


class SocketFile:
    """Binds and listens, replacing a stale socket but nothing else."""

    def __init__(self, sock: socket.socket, path: bytes, backlog: int | None, mode: int | None) -> None:
        self._path, self._maker = os.path.abspath(path), os.getpid()
        # Two starters that both found a stale file would remove each other's.
        with _locked(os.path.dirname(self._path)):
            _remove_if_stale(path, sock.type)
            if mode is not None:
                os.fchmod(sock.fileno(), mode)  # Linux makes the file with no more than this.
            sock.bind(path)
            self._identity = _identity(self._path)
            try:
                if mode is not None:
                    os.chmod(path, mode)  # The umask may have taken some of it.
                if backlog is not None:
                    sock.listen(backlog)
            except BaseException:
                self.remove()
                raise
        self._socket = sock

    def remove(self) -> None:
        """Leaves a file that is another's by now, and in a forked child one that is still being served."""
        with suppress(FileNotFoundError):
            if _identity(self._path) != self._identity:
                return
            if os.getpid() != self._maker:  # A worker, or a daemon whose first process has gone.
                kind = self._socket.type
                self._socket.close()
                if _is_served(self._path, kind):
                    return
            os.unlink(self._path)


def _identity(path: bytes) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_dev, status.st_ino


@contextmanager
def _locked(folder: bytes) -> Iterator[None]:
    """Anyone who can read the folder can hold its lock, so after a second it is done without."""
    with ExitStack() as held:
        with suppress(PermissionError):  # One may bind in a folder that one cannot read.
            held.callback(os.close, fd := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            for _ in range(_LOCK_ATTEMPTS):
                with suppress(BlockingIOError):
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(_LOCK_PAUSE)
        yield


def _is_served(path: bytes, kind: int) -> bool:
    """A socket of the other type is asked, which a live one refuses without seeing a client."""
    other = socket.SOCK_DGRAM if kind == socket.SOCK_STREAM else socket.SOCK_STREAM
    with socket.socket(socket.AF_UNIX, other | socket.SOCK_NONBLOCK) as probe:
        return probe.connect_ex(path) != errno.ECONNREFUSED


def _remove_if_stale(path: bytes, kind: int) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise FileExistsError(errno.EEXIST, "a file that is not a socket is in the way")
    if _is_served(path, kind):
        raise OSError(errno.EADDRINUSE, "another process is listening there")
    os.unlink(path)
