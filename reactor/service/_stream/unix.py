"""What only Unix sockets can do: name their peer, and carry descriptors."""

import errno
import os
import socket
import struct
import weakref
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from reactor._core.api import descriptor_of
from reactor.service._stream.sockets import borrowed

_MOST_FDS = 253  # In one message. It is the kernel's SCM_MAX_FD.
_OTHER_EXTRAS = 1024  # Room for credentials, a security label and a pidfd.
_SCM_PIDFD = 4
_UCRED = struct.Struct("iII")


class Credentials(NamedTuple):
    """Who is at the other end of a Unix socket."""

    pid: int
    uid: int
    gid: int


def credentials_of(fd: int) -> Credentials:
    with borrowed(fd) as sock:
        return Credentials(
            *_UCRED.unpack(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))
        )


def _close_all(fds: list[int]) -> None:
    while fds:
        os.close(fds.pop())


class Parcel:
    """Data in a write queue that takes descriptors along. It holds copies, so the caller may close theirs."""

    def __init__(self, fd: int, data: bytes, files: Sequence[Any]) -> None:
        if not data:
            raise ValueError("descriptors need at least one byte of data to travel with")
        if not 0 < len(files) <= _MOST_FDS:
            raise ValueError(f"one message passes from 1 to {_MOST_FDS} descriptors, not {len(files)}")
        self._fd, self._data = fd, data
        self._copies: list[int] = []
        close = weakref.finalize(self, _close_all, self._copies)
        for file in files:
            try:
                self._copies.append(os.dup(descriptor_of(file)))
            except OSError as error:
                close()
                raise OSError(error.errno, f"cannot pass {file!r}: {error.strerror}") from None

    def __len__(self) -> int:
        return len(self._data)

    def __call__(self, skip: int) -> int:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", self._copies))] if self._copies else []
        try:
            with borrowed(self._fd) as sock:
                sent = sock.sendmsg([self._data[skip:]], rights, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
        except OSError as error:
            # The second means that more are in flight than we may have open, until the peer takes some.
            if error.errno in (errno.EAGAIN, errno.ETOOMANYREFS):
                return -1
            raise
        _close_all(self._copies)
        return sent


class DescriptorReader:
    """Reads in place of a connection's own call, which would drop descriptors."""

    def __init__(self, fd: int, callback: Callable[[Any, list[int]], object]) -> None:
        self._fd, self._callback = fd, callback
        self.fds: list[int] = []

    def read(self, most: int) -> bytes | None:
        room, flags = socket.CMSG_SPACE(4 * _MOST_FDS), socket.MSG_DONTWAIT | socket.MSG_CMSG_CLOEXEC
        try:
            with borrowed(self._fd) as sock:
                data, extras, result, _ = sock.recvmsg(most, room + _OTHER_EXTRAS, flags)
        except BlockingIOError:
            return None
        for level, kind, payload in extras:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                self.fds += array("i", payload)
            # With SO_PASSPIDFD. It may be an error code.
            elif (level, kind) == (socket.SOL_SOCKET, _SCM_PIDFD):
                _close_all([fd for fd in array("i", payload) if fd >= 0])
        if result & socket.MSG_CTRUNC:
            _close_all(self.fds)
            raise OSError(errno.EMFILE, "descriptors that the peer passed were lost: too many open files")
        return data

    def hand_over(self, stream: object) -> None:
        fds, self.fds = self.fds, []
        self._callback(stream, fds)
