"""The service of echo_native.py, with libevent's API."""

import signal
import socket

from reactor import event

IDLE_SECONDS = 2


def on_socket(fd: int, what: int, sock: socket.socket) -> None:
    if what & event.EV_READ:
        sock.sendto(*sock.recvfrom(65536))  # Activity restarts a persistent event's timeout.
    else:
        finish(fd, what, "idle")


def finish(fd: int, what: int, reason: str) -> None:
    print(reason)
    event.event_base_loopbreak(base)


with socket.socket(type=socket.SOCK_DGRAM) as sock:
    sock.bind(("127.0.0.1", 0))
    base = event.event_base_new()
    reader = event.event_new(base, sock, event.EV_READ | event.EV_PERSIST, on_socket, sock)
    event.event_add(reader, IDLE_SECONDS)
    event.evsignal_add(event.evsignal_new(base, signal.SIGTERM, finish, "terminated"), None)
    print("port", sock.getsockname()[1], flush=True)
    event.event_base_dispatch(base)
    event.event_base_free(base)
