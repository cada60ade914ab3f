"""systemd's notifications and socket activation, after sd_notify(3) and sd_listen_fds(3).

Outside systemd, each function does nothing.
"""

import logging
import os
import socket
import time

from reactor import Loop, Timer

__all__ = ["listen_fds", "notify", "ready", "reloading", "start_watchdog", "status", "stopping"]

_FIRST_FD = 3
_SEND_TIMEOUT = 1.0


def notify(**fields: str | int) -> bool:
    """Sends `NAME=value` lines, such as `notify(MAINPID=42)`. Returns False if no manager is listening."""
    for name, value in fields.items():
        if not (name.isascii() and name.isidentifier() and name.isupper()):
            raise ValueError(f"{name!r} cannot be the name of a field, which is like READY or X_MINE")
        if type(value) is bool or not isinstance(value, str | int):
            raise TypeError(f"{name} must be text or an integer, not {value!r}")
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return False
    if address[0] not in "/@":
        raise ValueError(f"NOTIFY_SOCKET={address!r} is not a Unix socket's path or abstract name")
    lines = [f"{name}={_one_line(value)}" for name, value in fields.items()]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.settimeout(_SEND_TIMEOUT)
        try:
            sock.sendto(
                "\n".join(lines).encode(errors="replace"), address.replace("@", "\0", address[0] == "@")
            )
        except OSError as error:
            # sd_notify(3) advises going on: a service should not fail because its manager did.
            logging.getLogger("reactor").warning("cannot notify systemd at %r: %s", address, error)
            return False
    return True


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
    return notify(STOPPING=1)


def status(text: str) -> bool:
    """Sets the line that `systemctl status` shows."""
    return notify(STATUS=text)


def start_watchdog(loop: Loop) -> Timer | None:
    """Pings from the loop at half of WatchdogSec, so that a stuck loop is noticed. None if it is unset."""
    microseconds = _number("WATCHDOG_USEC")
    if not microseconds or _number("WATCHDOG_PID") not in (None, os.getpid()):
        return None
    timer = Timer(loop, lambda _: notify(WATCHDOG=1))
    timer.name, timer.keep_alive = "systemd watchdog", False
    return timer.start(0, repeat=microseconds / 2e6)


def listen_fds() -> list[tuple[str, int]]:
    """The (name, descriptor) pairs that systemd passed. A second call, or a child, finds none."""
    if _number("LISTEN_PID") != os.getpid():
        return []
    fds = range(_FIRST_FD, _FIRST_FD + (_number("LISTEN_FDS") or 0))
    names = os.environ["LISTEN_FDNAMES"].split(":") if fds and "LISTEN_FDNAMES" in os.environ else None
    if names is not None and len(names) != len(fds):
        raise ValueError(f"LISTEN_FDNAMES has {len(names)} names for {len(fds)} descriptors")
    for fd in fds:
        try:
            os.set_inheritable(fd, False)
        except OSError as error:
            raise OSError(error.errno, f"LISTEN_FDS promises fd {fd}, which is not open") from None
    for variable in ("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"):
        os.environ.pop(variable, None)
    return list(zip(names or ["unknown"] * len(fds), fds, strict=True))


def _number(variable: str) -> int | None:
    text = os.environ.get(variable)
    if text is not None and not text.isdecimal():
        raise ValueError(f"{variable}={text!r} is not a number")
    return None if text is None else int(text)
