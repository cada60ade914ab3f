"""systemd's notifications and socket activation, after sd_notify(3) and sd_listen_fds(3).

Outside systemd, each function does nothing. The first call takes systemd's variables out of the
environment, so that children do not get them.
"""

import logging
import os
import socket
import time
from array import array
from collections.abc import Sequence
from typing import Any

from reactor import Loop, Timer
from reactor._core.api import descriptor_of
from reactor.service.systemd import _notify_socket

__all__ = [
    "listen_fds",
    "notify",
    "ready",
    "reloading",
    "remove_fds",
    "start_watchdog",
    "status",
    "stopping",
    "store_fds",
]

_FIRST_FD = 3
_LONGEST_MESSAGE = 4096
_MOST_FDS = 253  # SCM_MAX_FD.


def notify(**fields: str | int) -> bool:
    """Sends `NAME=value` lines, such as `notify(MAINPID=42)`. Returns False if no manager is listening."""
    return _send(fields, [])


def _send(fields: dict[str, str | int], fds: list[int]) -> bool:
    for name, value in fields.items():
        if not (name.isascii() and name.isidentifier() and name.isupper()):
            raise ValueError(f"{name!r} cannot be the name of a field, which is like READY or X_MINE")
        if type(value) is bool or not isinstance(value, str | int):
            raise TypeError(f"{name} must be text or an integer, not {value!r}")
    address = _notify_socket.variables().get("NOTIFY_SOCKET")
    if not address:
        return False
    family, kinds, endpoint = _notify_socket.parse_address(address)
    message = _message(fields)
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds))] if fds else []
    try:
        if fds and family != socket.AF_UNIX:
            raise OSError("only a Unix socket can carry descriptors")
        with _notify_socket.connected(family, kinds, endpoint) as sock:
            sock.sendmsg([message], rights, socket.MSG_NOSIGNAL)
    except OSError as error:
        # sd_notify(3) advises going on: a service should not fail because its manager did.
        logging.getLogger("reactor").warning("cannot notify systemd at %r: %s", address, error)
        return False
    return True


def _message(fields: dict[str, str | int]) -> bytes:
    """systemd ignores the whole of one that is too long, so a status is shortened to fit."""
    lines = {name: f"{name}={_one_line(value)}".encode(errors="replace") for name, value in fields.items()}
    excess = len(b"\n".join(lines.values())) - _LONGEST_MESSAGE
    if excess > max(len(lines.get("STATUS", b"")) - len("STATUS="), 0):
        raise ValueError(
            f"systemd ignores a notification of over {_LONGEST_MESSAGE} bytes, and this is {excess} over"
        )
    if excess > 0:
        lines["STATUS"] = lines["STATUS"][:-excess].decode(errors="ignore").encode()
    return b"\n".join(lines.values())


def _one_line(value: str | int) -> str:
    """A line break in a value would start another field."""
    return " ".join(str(value).replace("\0", " ").splitlines())


def ready() -> bool:
    """Start-up, or a reload, is complete."""
    return notify(READY=1)


def reloading() -> bool:
    """A reload begins. Call `ready` when it is over, even if it failed."""
    return notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)


def stopping() -> bool:
    """The service has begun to shut down."""
    return notify(STOPPING=1)


def status(text: str) -> bool:
    """Sets the line that `systemctl status` shows."""
    return notify(STATUS=text)


def store_fds(name: str, files: Sequence[Any]) -> bool:
    """Gives systemd copies of these descriptors. After a restart, `listen_fds` returns them under `name`.

    The unit needs `FileDescriptorStoreMax=`.
    """
    fds = [descriptor_of(file) for file in files]
    if not 0 < len(fds) <= _MOST_FDS:
        raise ValueError(f"one call stores from 1 to {_MOST_FDS} descriptors, not {len(fds)}")
    for fd in fds:
        os.fstat(fd)
    return _send({"FDSTORE": 1, "FDNAME": _checked_name(name)}, fds)


def remove_fds(name: str) -> bool:
    """Has systemd close the descriptors that were stored under `name`."""
    return notify(FDSTOREREMOVE=1, FDNAME=_checked_name(name))


def _checked_name(name: str) -> str:
    if not (0 < len(name) <= 255 and name.isascii() and name.isprintable() and ":" not in name):
        raise ValueError(
            f"a descriptor's name is 1 to 255 printable ASCII characters with no colon: {name!r}"
        )
    return name


def start_watchdog(loop: Loop) -> Timer | None:
    """Pings from the loop at half of WatchdogSec, so that a stuck loop is noticed. None if it is unset."""
    microseconds = _number("WATCHDOG_USEC")
    if not microseconds or _number("WATCHDOG_PID") not in (None, os.getpid()):
        return None
    if address := _notify_socket.variables().get("NOTIFY_SOCKET"):
        _notify_socket.parse_address(address)  # A bad one raises now, and not out of the loop.
    timer = Timer(loop, lambda _: notify(WATCHDOG=1))
    timer.name, timer.keep_alive = "systemd watchdog", False
    return timer.start(0, repeat=microseconds / 2e6)


def listen_fds() -> list[tuple[str, int]]:
    """The (name, descriptor) pairs that systemd passed. A second call, or a child, finds none."""
    if _number("LISTEN_PID") != os.getpid():
        return []
    fds = range(_FIRST_FD, _FIRST_FD + (_number("LISTEN_FDS") or 0))
    joined = _notify_socket.variables().get("LISTEN_FDNAMES")
    names = joined.split(":") if fds and joined is not None else None
    if names is not None and len(names) != len(fds):
        raise ValueError(f"LISTEN_FDNAMES has {len(names)} names for {len(fds)} descriptors")
    for fd in fds:
        try:
            os.set_inheritable(fd, False)
        except OSError as error:
            raise OSError(error.errno, f"LISTEN_FDS promises fd {fd}, which is not open") from None
    _notify_socket.forget("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES")
    return list(zip(names or ["unknown"] * len(fds), fds, strict=True))


def _number(variable: str) -> int | None:
    text = _notify_socket.variables().get(variable)
    if text is not None and not text.isdecimal():
        raise ValueError(f"{variable}={text!r} is not a number")
    return None if text is None else int(text)
