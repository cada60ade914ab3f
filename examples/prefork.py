"""A pre-fork server: `python prefork.py [PORT]`. It answers each line with its worker's pid.

A worker that dies is replaced. SIGHUP replaces them all with the code that is on disk now, and SIGTERM
stops the server. Either way, a worker serves its clients to the end, and the socket stays open.
"""

import os
import signal
import socket
import sys

import reactor
from reactor.service import PIPE, Listener, Process, Stream, systemd

WORKERS = 2
RESTART_DELAY = 0.2


def work(loop: reactor.Loop, fd: int) -> None:
    def on_line(client: Stream, line: bytes) -> None:
        if not client.write(b"%d %s" % (os.getpid(), line)):
            client.pause_reading()

    def on_connection(listener: Listener, client: Stream) -> None:
        client.idle_timeout, client.on_drain = 60, Stream.resume_reading
        client.read_lines(on_line)

    listener = Listener(loop, fd, on_connection)
    # The end of stdin means "retire". Unlike a signal it cannot come too early, and a dying master sends it.
    master = Stream(loop, sys.stdin.fileno()).read_chunks(lambda *_: None)
    master.on_close = lambda *_: listener.close()
    loop.run()


def lead(loop: reactor.Loop, sock: socket.socket) -> None:
    workers: set[Process] = set()

    def fill() -> None:
        while len(workers) < WORKERS and sock.fileno() >= 0:
            argv = [sys.executable, __file__, "--worker", str(sock.fileno())]
            workers.add(Process(loop, argv, on_exit, stdin=PIPE, pass_fds=[sock.fileno()]))

    def on_exit(worker: Process, returncode: int | None) -> None:
        if worker in workers:
            print(f"worker {worker.pid} exited with {returncode}", flush=True)
            workers.remove(worker)
            loop.call_later(RESTART_DELAY, fill)

    def retire(watcher: reactor.Signal, info: reactor.SignalInfo) -> None:
        if info.signo != signal.SIGHUP:
            systemd.stopping()
            sock.close()
        while workers:  # Meanwhile, new clients wait in the socket's backlog.
            workers.pop().stdin.close()
        fill()

    for signo in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        reactor.Signal(loop, signo, retire).start().keep_alive = False
    systemd.ready()
    fill()
    print(f"listening on port {sock.getsockname()[1]}", flush=True)
    loop.run()


if __name__ == "__main__":
    with reactor.Loop() as loop:
        if sys.argv[1:2] == ["--worker"]:
            work(loop, int(sys.argv[2]))
        else:
            lead(loop, socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000)))
