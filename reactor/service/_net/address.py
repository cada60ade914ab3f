"""Socket addresses: `(host, port)` for TCP, and a path for a Unix socket."""

import encodings.idna  # noqa: F401  getaddrinfo would import it, perhaps after a chroot.
import operator
import os
import re
import socket
from functools import lru_cache
from typing import Any

Address = tuple[str, int] | tuple[str, int, int, int] | str | bytes | os.PathLike[str]
Endpoint = tuple[socket.AddressFamily, Any]


def endpoints(address: Address, flags: int = 0) -> list[Endpoint]:
    """Blocks while a name is looked up, unless `flags` has AI_NUMERICHOST."""
    is_pair = isinstance(address, tuple) and len(address) >= 2
    if not is_pair and not isinstance(address, str | bytes | os.PathLike):
        raise TypeError(f"an address is a tuple (host, port) or a path, not {address!r}")
    if isinstance(address, str) and re.fullmatch(r"[^/\0]*:\d+", address):
        raise ValueError(
            f"{address!r} would be a socket file: give (host, port), or './{address}' for the file"
        )
    if not isinstance(address, tuple):
        return [(socket.AF_UNIX, os.fsencode(address))]
    host, port = address[:2]
    if not 0 <= operator.index(port) <= 0xFFFF:  # getaddrinfo would take it modulo 65536.
        raise ValueError(f"a port is from 0 to 65535, not {port}")
    found = socket.getaddrinfo(host or None, int(port), type=socket.SOCK_STREAM, flags=flags)
    return [(family, _with_scope(endpoint, address[2:])) for family, _, _, _, endpoint in found]


def _with_scope(endpoint: Any, flow_and_scope: tuple[int, ...]) -> Any:
    """An IPv6 address may have its scope as a fourth part, or after a % in its host."""
    if len(endpoint) == 2 or not flow_and_scope:
        return endpoint
    return *endpoint[:2], flow_and_scope[0], (flow_and_scope[1:] or [0])[0] or endpoint[3]


def about(error: OSError, action: str, address: Address) -> OSError:
    """The same kind of error, saying what was being done."""
    shown = repr(address if isinstance(address, tuple) else os.fsdecode(address))
    message = f"cannot {action} {shown}: {error.strerror or error}"
    return type(error)(message) if error.errno is None else type(error)(error.errno, message)


def disable_nagle(sock: socket.socket) -> None:
    if sock.family in (socket.AF_INET, socket.AF_INET6):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def destination(address: Any) -> Any:
    """For `sendto`, which would look a name up and block the loop, and drops a scope that follows a %."""
    if not isinstance(address, tuple) or len(address) < 2 or not isinstance(address[0], str):
        raise TypeError(f"an address is a tuple (host, port), not {address!r}")
    if not (_is_numeric(address[0]) and 0 <= operator.index(address[1]) <= 0xFFFF):
        raise ValueError(f"cannot send to {address!r}: that needs a numeric host, and a port up to 65535")
    return endpoints(address, socket.AI_NUMERICHOST)[0][1] if "%" in address[0] else address


@lru_cache(maxsize=1024)
def _is_numeric(host: str) -> bool:
    try:
        return host == "<broadcast>" or bool(socket.getaddrinfo(host, 0, flags=socket.AI_NUMERICHOST))
    except socket.gaierror:
        return False
