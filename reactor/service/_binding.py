"""Makes the sockets of a Listener or a Datagram."""

import errno
import socket
from contextlib import ExitStack

from reactor.service._address import Address, Endpoint, about, endpoints
from reactor.service._socket_file import SocketFile

_NO_SUCH_FAMILY = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_PORT_ATTEMPTS = 10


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
        for _ in range(_PORT_ATTEMPTS if found[0][1][1] == 0 else 0):
            try:
                return _listen_on_each(found, reuse_port, backlog, undo)
            except OSError as error:  # The port that the first address got may be taken on another.
                if error.errno != errno.EADDRINUSE:
                    raise
        return _listen_on_each(found, reuse_port, backlog, undo)
    except OSError as error:
        raise about(error, "listen on", address) from None


def _listen_on_each(
    found: list[Endpoint], reuse_port: bool, backlog: int, undo: ExitStack
) -> list[socket.socket]:
    socks: list[socket.socket] = []
    with ExitStack() as made:
        for number, (family, (host, port, *scope)) in enumerate(found, start=1):
            endpoint = host, socks[0].getsockname()[1] if socks else port, *scope
            try:
                sock = socket.create_server(endpoint, family=family, backlog=backlog, reuse_port=reuse_port)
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


def datagram_socket(
    address: Address | socket.socket | int, mode: int | None, undo: ExitStack
) -> socket.socket:
    """Binds the first address of the host that this machine has, or takes a socket. `undo` closes it."""
    if mode is not None and isinstance(address, tuple | socket.socket | int):
        raise ValueError("mode is for a socket file that the Datagram makes itself")
    if isinstance(address, socket.socket | int):
        sock = socket.socket(fileno=address) if isinstance(address, int) else address
        if sock.type == socket.SOCK_STREAM:
            fd = sock.detach() if isinstance(address, int) else sock.fileno()
            raise ValueError(f"fd {fd} is a stream socket, which needs Stream or Listener")
        undo.enter_context(sock)
    else:
        try:
            sock = _bind_first(endpoints(address, socket.AI_PASSIVE), mode, undo)
        except OSError as error:
            raise about(error, "bind to", address) from None
    sock.setblocking(False)
    return sock


def _bind_first(found: list[Endpoint], mode: int | None, undo: ExitStack) -> socket.socket:
    (family, endpoint), *others = found
    if family == socket.AF_UNIX:
        return bind_unix(endpoint, socket.SOCK_DGRAM, None, mode, undo)
    try:
        with ExitStack() as made:
            sock = made.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            sock.bind(endpoint)
            undo.push(made.pop_all())
            return sock
    except OSError as error:
        if error.errno not in _NO_SUCH_FAMILY or not others:
            raise
    return _bind_first(others, mode, undo)
