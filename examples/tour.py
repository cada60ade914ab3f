"""A small service that ends by itself: one socket, timer, signal and child, all on one epoll set."""

import os
import signal
import socket
import sys
from pathlib import Path

import reactor

CLIENT = """
import os, signal, socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    server.sendall(b"hello")
    server.recv(100)
os.kill(os.getppid(), signal.SIGHUP)
"""


def main() -> None:
    with reactor.Loop() as loop, socket.create_server(("127.0.0.1", 0)) as listener:

        def on_tick(timer: reactor.Timer) -> None:
            port = str(listener.getsockname()[1])
            child = reactor.spawn(loop, [sys.executable, "-c", CLIENT, port], on_exit)
            print(f"timer:  started a client, pid {child.pid}")

        def on_connection(io: reactor.Io, events: int) -> None:
            connection, (host, port) = listener.accept()
            print(f"socket: connection from {host}:{port}")
            reactor.Io(loop, connection, on_data).start(reactor.READ)

        def on_data(io: reactor.Io, events: int) -> None:
            data = io.file.recv(100)
            print(f"socket: echoing {data!r}")
            io.file.sendall(data)
            io.stop()
            io.file.close()

        def on_hup(watcher: reactor.Signal, info: reactor.SignalInfo) -> None:
            print(f"signal: SIGHUP from pid {info.pid}")

        def on_exit(child: reactor.Child, returncode: int | None) -> None:
            print(f"child:  pid {child.pid} exited with {returncode}")
            loop.stop()

        reactor.Io(loop, listener, on_connection).start(reactor.READ)
        reactor.Timer(loop, on_tick).start(0.1)
        reactor.Signal(loop, signal.SIGHUP, on_hup).start()
        loop.run()

        show_epoll_set()
        show_signals(loop, [signal.SIGHUP, signal.SIGCHLD])


def show_epoll_set() -> None:
    print("\nOn the epoll set:")
    for info in Path("/proc/self/fdinfo").iterdir():
        lines = info.read_text().splitlines() if info.exists() else []
        for fd in sorted(int(line.split()[1]) for line in lines if line.startswith("tfd:")):
            print(f"  fd {fd}: {os.readlink(f'/proc/self/fd/{fd}')}")


def show_signals(loop: reactor.Loop, signals: list[signal.Signals]) -> None:
    print(f"\nIn /proc/self/status, with signals={loop.signals!r}:")
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    for signo in signals:
        blocked, caught = (int(status[field], 16) >> signo - 1 & 1 for field in ("SigBlk", "SigCgt"))
        print(f"  {signo.name}: {'blocked' if blocked else 'not blocked'}, {'a' if caught else 'no'} handler")


if __name__ == "__main__":
    main()
