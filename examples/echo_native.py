"""A UDP echo service that ends on SIGTERM, or after two idle seconds. With the native API."""

import signal
import socket

import reactor

IDLE_SECONDS = 2


def on_datagram(io: reactor.Io, events: int) -> None:
    sock.sendto(*sock.recvfrom(65536))
    idle.start(IDLE_SECONDS)


def finish(reason: str) -> None:
    print(reason)
    loop.stop()


with reactor.Loop() as loop, socket.socket(type=socket.SOCK_DGRAM) as sock:
    sock.bind(("127.0.0.1", 0))
    reactor.Io(loop, sock, on_datagram).start(reactor.READ)
    reactor.Signal(loop, signal.SIGTERM, lambda watcher, info: finish("terminated")).start()
    idle = reactor.Timer(loop, lambda timer: finish("idle")).start(IDLE_SECONDS)
    print("port", sock.getsockname()[1], flush=True)
    loop.run()
