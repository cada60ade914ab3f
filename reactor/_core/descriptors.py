"""Makes the loop's own descriptors: all close-on-exec, none blocking, each a plain number.

linuxfd's classes know only two clocks and do not close fd 0, so this calls the functions beneath them.
"""

import _socket
import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from linuxfd import eventfd_c, signalfd_c, timerfd_c

if TYPE_CHECKING:
    import socket

_FLAGS = os.O_CLOEXEC | os.O_NONBLOCK  # EFD_*, TFD_* and SFD_* have these values.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


def failure(code: int | None, action: str, cause: str = "") -> OSError:
    """The OSError for `code`, saying what was being done."""
    return OSError(code, f"cannot {action}: {cause or os.strerror(code or 0)}")


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(error.errno, action, error.strerror or str(error)) from None


def is_refusal(error: OSError) -> bool:
    """Whether the kernel will not make such a descriptor at all, as opposed to having run out."""
    return error.errno not in _SHORTAGES


def _make(kind: str, create: Callable[..., int], *arguments: object) -> int:
    with explained(f"create {kind}"):
        return create(*arguments)


def moved(fd: int, number: int) -> int:
    """Gives a new descriptor the number that the one it replaces had, if there was one.

    Else it would take the lowest free number, which the program may have closed in order to `dup2` onto it.
    """
    if min(fd, number) < 0 or fd == number:
        return fd
    try:
        copy = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, number)
    except OSError:  # The limit on descriptors has been lowered below that number.
        return fd
    os.close(fd)
    return copy


def new_eventfd() -> int:
    return _make("an eventfd", eventfd_c.eventfd, 0, _FLAGS)


def new_timerfd(clock: int) -> int:
    return _make("a timerfd", timerfd_c.timerfd_create, clock, _FLAGS)


def new_signalfd() -> int:
    return _make("a signalfd", signalfd_c.signalfd, -1, (), _FLAGS)


def new_pipe() -> tuple[int, int]:
    with explained("create a pipe"):
        return os.pipe2(_FLAGS)


def new_socketpair() -> tuple[int, int]:
    """Two connected descriptors, neither of which blocks."""
    with explained("create a socket pair"):
        try:
            reader, writer = _socket.socketpair()
        except OSError as error:
            if not is_refusal(error):
                raise
            reader, writer = loopback_pair()
    reader.setblocking(False)
    writer.setblocking(False)
    return reader.detach(), writer.detach()


def loopback_pair() -> "tuple[socket.socket, socket.socket]":
    """Two connected TCP sockets, for where AF_UNIX is not allowed."""
    import socket  # Only now: it is slow to import, and few programs come here.

    with socket.create_server(("127.0.0.1", 0), backlog=1) as listener, ExitStack() as undo:
        near = undo.enter_context(socket.socket())
        near.connect(listener.getsockname())
        far, caller = listener.accept()
        undo.enter_context(far)
        # Any local process could have connected first.
        if caller != near.getsockname():
            raise ConnectionAbortedError(errno.ECONNABORTED, f"{caller} connected in place of our own socket")
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        undo.pop_all()
    return near, far
