"""How systemd is reached: its environment variables, and its notification socket."""

import json
import os
import re
import socket
from typing import Any

_NAMES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES")
# A child and a re-exec inherit the same environment. So the values travel under this name, which nothing
# else acts on, beside the pid that they are meant for. An exec keeps the pid, and a child has another.
_KEPT = "REACTOR_SYSTEMD"
_SEND_TIMEOUT = 1.0
_VSOCK_KINDS = {
    "": [socket.SOCK_DGRAM, socket.SOCK_SEQPACKET],  # Not every hypervisor has the first.
    "-dgram": [socket.SOCK_DGRAM],
    "-seqpacket": [socket.SOCK_SEQPACKET],
    "-stream": [socket.SOCK_STREAM],
}


def _from_before_exec() -> dict[str, str]:
    pid, _, values = os.environ.get(_KEPT, "").partition(" ")
    pairs = zip(_NAMES, json.loads(values), strict=False) if pid == str(os.getpid()) else []
    return {name: value for name, value in pairs if value is not None}


_variables = _from_before_exec()


def variables() -> dict[str, str]:
    """Takes any that are in the environment out of it."""
    if found := {name: os.environ.pop(name) for name in _NAMES if name in os.environ}:
        _variables.update(found)
        _keep()
    return _variables


def forget(*names: str) -> None:
    for name in names:
        _variables.pop(name, None)
    _keep()


def _keep() -> None:
    os.environ[_KEPT] = f"{os.getpid()} {json.dumps([_variables.get(name) for name in _NAMES])}"


def parse_address(address: str) -> tuple[int, list[socket.SocketKind], Any]:
    """The family, the socket types to try, and the endpoint."""
    if address[0] in "/@":
        return socket.AF_UNIX, [socket.SOCK_DGRAM], address.replace("@", "\0", address[0] == "@")
    vsock = re.fullmatch(r"vsock(|-dgram|-seqpacket|-stream):([0-9]+):([0-9]+)", address)
    if vsock is None or max(int(vsock[2]), int(vsock[3])) >= 0xFFFFFFFF:
        raise ValueError(
            f"NOTIFY_SOCKET={address!r} is not a Unix socket's path or abstract name, or vsock:CID:PORT"
        )
    return socket.AF_VSOCK, _VSOCK_KINDS[vsock[1]], (int(vsock[2]), int(vsock[3]))


def connected(family: int, kinds: list[socket.SocketKind], endpoint: Any) -> socket.socket:
    try:
        sock = socket.socket(family, kinds[0])
    except OSError:
        if len(kinds) == 1:
            raise
        return connected(family, kinds[1:], endpoint)
    try:
        sock.settimeout(_SEND_TIMEOUT)
        sock.connect(endpoint)
    except BaseException:
        sock.close()
        raise
    return sock
