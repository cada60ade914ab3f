"""The service of echo_native.py, with uloop's API."""

import socket

from reactor import uloop

IDLE_MSECS = 2000


def on_datagram(u: uloop.UloopFd, events: int) -> None:
    sock.sendto(*sock.recvfrom(65536))
    uloop.uloop_timeout_set(idle, IDLE_MSECS)


idle = uloop.UloopTimeout(cb=lambda timeout: uloop.uloop_end())

with socket.socket(type=socket.SOCK_DGRAM) as sock:
    sock.bind(("127.0.0.1", 0))
    uloop.uloop_init()
    uloop.uloop_fd_add(uloop.UloopFd(fd=sock.fileno(), cb=on_datagram), uloop.ULOOP_READ)
    uloop.uloop_timeout_set(idle, IDLE_MSECS)
    print("port", sock.getsockname()[1], flush=True)
    signo = uloop.uloop_run()  # SIGTERM ends it by default.
    print("terminated" if signo else "idle")
    uloop.uloop_done()
