"""Makes the sockets of a Listener or a Datagram."""

from __future__ import annotations

import errno
import ipaddress
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from reactor.service._net.address import Address, Endpoint, about, endpoints
from reactor.service._net.socket_file import SocketFile

_NO_SUCH_FAMILY = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_PORT_ATTEMPTS = 10
_IP_PKTINFO = 8

Bind = Callable[[Endpoint], socket.socket]


def adopt_listening(listening: socket.socket | int) -> socket.socket:
    try:
        sock = socket.socket(fileno=listening) if isinstance(listening, int) else listening
    except OSError as error:
        cause = f"{error.strerror}. For a port, give (host, port)"
        raise OSError(error.errno, f"cannot accept on fd {listening}: {cause}") from None
    if not sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
        fd = sock.detach() if isinstance(listening, int) else sock.fileno()
        raise ValueError(f"cannot accept on fd {fd}: it is not a listening socket")
    return sock


def listen(
    address: Address, reuse_port: bool, backlog: int, mode: int | None, undo: ExitStack
) -> list[socket.socket]:
    """One socket for each address of the host, all on one port. `undo` closes them."""
    try:
        found = list(dict.fromkeys(endpoints(address, socket.AI_PASSIVE)))
        if found[0][0] == socket.AF_UNIX:
            if reuse_port:
                raise ValueError("reuse_port is for TCP, not for Unix sockets")
            return [bind_unix(found[0][1], socket.SOCK_STREAM, backlog, mode, undo)]
        if mode is not None:
            raise ValueError("mode is for the file of a Unix socket, not for TCP")
        return _bind_all(found, partial(_listening, backlog=backlog, reuse_port=reuse_port), undo)
    except OSError as error:
        raise about(error, "listen on", address) from None


def _listening(endpoint: Endpoint, backlog: int, reuse_port: bool) -> socket.socket:
    return socket.create_server(endpoint[1], family=endpoint[0], backlog=backlog, reuse_port=reuse_port)


def _bind_all(found: list[Endpoint], bind: Bind, undo: ExitStack) -> list[socket.socket]:
    for _ in range(_PORT_ATTEMPTS if found[0][1][1] == 0 else 0):
        try:
            return _bind_each(found, bind, undo)
        except OSError as error:  # The port that the first address got may be taken on another.
            if error.errno != errno.EADDRINUSE:
                raise
    return _bind_each(found, bind, undo)


def _bind_each(found: list[Endpoint], bind: Bind, undo: ExitStack) -> list[socket.socket]:
    socks: list[socket.socket] = []
    with ExitStack() as made:
        for number, (family, (host, port, *scope)) in enumerate(found, start=1):
            endpoint = host, socks[0].getsockname()[1] if socks else port, *scope
            try:
                sock = bind((family, endpoint))
            except OSError as error:  # A machine may have IPv6 turned off, and still know its addresses.
                if error.errno not in _NO_SUCH_FAMILY or (number == len(found) and not socks):
                    raise
            else:
                socks.append(made.enter_context(sock))
        undo.push(made.pop_all())
    return socks


def bind_unix(
    path: bytes, kind: int, backlog: int | None, mode: int | None, undo: ExitStack
) -> socket.socket:
    """It listens too, unless `backlog` is None."""
    is_abstract = path.startswith(b"\0")
    if mode is not None and (is_abstract or not 0 <= mode <= 0o777):
        raise ValueError(f"mode must be from 0 to 0o777, and needs a socket file: not {mode:#o} for {path!r}")
    sock = undo.enter_context(socket.socket(socket.AF_UNIX, kind))
    if is_abstract:
        sock.bind(path)
        if backlog is not None:
            sock.listen(backlog)
    else:
        undo.callback(SocketFile(sock, path, backlog, mode).remove)
    return sock


def datagram_sockets(
    address: Address | socket.socket | int, mode: int | None, undo: ExitStack
) -> list[socket.socket]:
    """Binds the first address of the host that this machine has, or both families for "", or takes a socket.

    `undo` closes them.
    """
    if mode is not None and isinstance(address, tuple | socket.socket | int):
        raise ValueError("mode is for a socket file that the Datagram makes itself")
    if isinstance(address, socket.socket | int):
        sock = socket.socket(fileno=address) if isinstance(address, int) else address
        if sock.type == socket.SOCK_STREAM:
            fd = sock.detach() if isinstance(address, int) else sock.fileno()
            raise ValueError(f"fd {fd} is a stream socket, which needs Stream or Listener")
        socks = [undo.enter_context(sock)]
    else:
        try:
            found = endpoints(address, socket.AI_PASSIVE)
            if isinstance(address, tuple) and not address[0]:
                socks = _bind_all(found, partial(_bound_datagram, is_one_family=True), undo)
            else:
                socks = [_bind_first(found, mode, undo)]
        except OSError as error:
            raise about(error, "bind to", address) from None
    for sock in socks:
        sock.setblocking(False)
    return socks


def _bind_first(found: list[Endpoint], mode: int | None, undo: ExitStack) -> socket.socket:
    if found[0][0] == socket.AF_UNIX:
        return bind_unix(found[0][1], socket.SOCK_DGRAM, None, mode, undo)
    try:
        return undo.enter_context(_bound_datagram(found[0]))
    except OSError as error:
        if error.errno not in _NO_SUCH_FAMILY or len(found) == 1:
            raise
    return _bind_first(found[1:], mode, undo)


def _bound_datagram(endpoint: Endpoint, is_one_family: bool = False) -> socket.socket:
    family, address = endpoint
    host = ipaddress.ip_address(address[0].partition("%")[0])
    with ExitStack() as undo:
        sock = undo.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        if is_one_family and family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if host.is_multicast:
            # A group can have several members here.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        note_asked(sock, address[0])  # Before a datagram can arrive.
        sock.bind(address)
        if host.is_multicast and family == socket.AF_INET:
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, host.packed + bytes(4))
        elif host.is_multicast:
            sock.setsockopt(
                socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, host.packed + struct.pack("I", address[3])
            )
        undo.pop_all()
    return sock


def note_asked(sock: socket.socket, host: str) -> bool:
    """On every address, has the kernel tell which one each datagram was sent to. Returns whether it is."""
    if host == "0.0.0.0":
        sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    elif host == "::":
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    return host in ("0.0.0.0", "::")
