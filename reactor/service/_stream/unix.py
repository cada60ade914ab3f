"""What only Unix sockets can do: name their peer, and carry descriptors."""

import _socket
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
_ROOM = socket.CMSG_SPACE(4 * _MOST_FDS) + _OTHER_EXTRAS
_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_CMSG_CLOEXEC)
_CHUNK = 65536  # Each call allocates all that it asks for.
_MOST_UNTAKEN = 2 * _MOST_FDS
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


class _KeptOpen(_socket.socket):
    """`borrowed`, for as long as it lives."""

    def __del__(self) -> None:
        self.detach()


class DescriptorReader:
    """Reads in place of a connection's own call, which would drop descriptors."""

    def __init__(self, fd: int, callback: Callable[[Any, list[int]], object] | None) -> None:
        self.fds: list[int] = []
        self._socket = _KeptOpen(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, fd)
        self._is_stream = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE) == socket.SOCK_STREAM
        self._callback = callback

    def read(self, most: int) -> bytes | None:
        try:
            data, extras, result, _ = self._socket.recvmsg(
                min(most, _CHUNK) if self._is_stream else most, _ROOM, _FLAGS
            )
        except BlockingIOError:
            return None
        if extras or result:
            self._keep(extras, bool(result & socket.MSG_CTRUNC))
        return data

    def _keep(self, extras: list[tuple[int, int, bytes]], is_cut_short: bool) -> None:
        for level, kind, payload in extras:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                self.fds += array("i", payload)
            # With SO_PASSPIDFD. It may be an error code.
            elif (level, kind) == (socket.SOL_SOCKET, _SCM_PIDFD):
                _close_all([fd for fd in array("i", payload) if fd >= 0])
        if is_cut_short or len(self.fds) > _MOST_UNTAKEN:
            self.discard()
            cause = "too many open files" if is_cut_short else f"over {_MOST_UNTAKEN} were not taken"
            raise OSError(errno.EMFILE, f"descriptors that the peer passed were lost: {cause}")

    def take(self) -> list[int]:
        fds, self.fds = self.fds, []
        return fds

    def hand_over(self, stream: object) -> None:
        if self._callback is not None:
            self._callback(stream, self.take())

    def discard(self) -> None:
        _close_all(self.fds)

    __del__ = discard
