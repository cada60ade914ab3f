"""The service layer's datagrams, TLS and file watching. Both ends of an echo are in one process."""

import asyncio
import os
import socket
import tempfile
import time
from pathlib import Path

import reactor
import reactor.aio
from reactor.service import Datagram, Directory, Listener, Stream, aio, connect
from tests.bench.asyncio_workloads import CONNECTIONS, HOST, KIB
from tests.bench.meter import Meter, scaled
from tests.bench.peers import peer
from tests.bench.registry import WORKLOADS, Workload
from tests.certificates import contexts

ROUNDS = 500

udp = Workload(
    "datagram", "UDP echo with callbacks", "ns", [("service.Datagram", "uvloop", 0.8)], counted=True
)
tls = Workload(
    "stream-tls",
    "1 KiB echo over TLS with callbacks",
    "ns",
    [("service.Stream", "uvloop", 0.9)],
    counted=True,
)
udp.by("uvloop")(WORKLOADS["aio-udp"].contenders["uvloop"])
tls.by("uvloop")(WORKLOADS["aio-tls"].contenders["uvloop"])


def time_echoes(loop, ends, send):
    """Returns the callback for the ends' input, and the function that measures."""
    left = {}

    def on_reply(end, data, sender=None):
        assert len(data) == len(KIB)
        left[end] -= 1
        if left[end]:
            send(end, KIB)
        elif not any(left.values()):
            loop.stop()

    def measure():
        rounds = scaled(ROUNDS)
        meter = Meter()
        for end in ends:
            left[end] = rounds
            send(end, KIB)
        loop.run()
        return meter.per(rounds * len(ends))

    return on_reply, measure


@udp.by("service.Datagram")
def _(name):
    loop, ends = reactor.Loop(), []
    server = Datagram(loop, (HOST, 0), lambda server, data, sender: server.send(data, sender))
    on_reply, measure = time_echoes(loop, ends, Datagram.send)
    for _ in range(CONNECTIONS):
        (sock := socket.socket(type=socket.SOCK_DGRAM)).connect(server.address)
        ends.append(Datagram(loop, sock, on_reply))
    return measure()


@tls.by("service.Stream")
def _(name):
    loop, ends, (server, client) = reactor.Loop(), [], contexts()
    listener = Listener(
        loop, (HOST, 0), lambda _, end: end.read_chunks(lambda _, data: end.write(data)), ssl=server
    )
    on_reply, measure = time_echoes(loop, ends, Stream.write)
    for _ in range(CONNECTIONS):
        connect(loop, listener.address, lambda end, _: ends.append(end.read_chunks(on_reply)), ssl=client)
    while len(ends) < CONNECTIONS:
        loop.run_once()
    return measure()


lines = Workload(
    "aio-lines", "Echo of lines with read_line and send", "ns", [("service.aio", "uvloop", 0.8)], counted=True
)
lines.by("uvloop")(WORKLOADS["aio-streams"].contenders["uvloop"])


@lines.by("service.aio")
def _(name):
    async def serve(stream):
        while line := await stream.read_line():
            await stream.send(line)

    async def call(stream, rounds):
        for _ in range(rounds):
            await stream.send(b"a line of about the usual length\n")
            await stream.read_line()

    async def main():
        listener, callers, servers, rounds = aio.Listener((HOST, 0)), [], [], scaled(600)
        for _ in range(CONNECTIONS):
            callers.append(call(await aio.connect(listener.address), rounds))
            servers.append(asyncio.create_task(serve(await anext(listener))))
        meter = Meter()
        await asyncio.gather(*callers)
        return meter.per(rounds * CONNECTIONS)

    return reactor.aio.new_event_loop().run_until_complete(main())


monitored = Workload(
    "monitor", "asyncio's protocol echo under a Monitor", "ns", [("on", "off", 1.05)], counted=True
)


@monitored.by("on", "off")
def _(name):
    os.environ["REACTOR_MONITOR"] = "1" if name == "on" else "0"
    return WORKLOADS["aio-echo"].contenders["reactor.aio"]("reactor.aio")


def start_directory(root):
    return Directory(reactor.Loop(), root, print, recursive=True).start()


def start_watchfiles(root):
    return peer("watchfiles._rust_notify").RustNotify([root], False, False, 300, True, False)


def start_watchdog(root):
    observer = peer("watchdog.observers").Observer()
    observer.schedule(peer("watchdog.events").FileSystemEventHandler(), root, recursive=True)
    observer.start()
    return observer


STARTS = {
    "service.Directory": (start_directory, 100),
    "a tenth of it": (start_directory, 10),
    "watchfiles": (start_watchfiles, 100),
    "watchdog": (start_watchdog, 100),
}
targets = [("service.Directory", name, 15 if "tenth" in name else 1.0) for name in list(STARTS)[1:]]


@Workload("directory", "Starting to watch 100,000 files in 10,000 folders", "µs", targets).by(*STARTS)
def _(name):
    start, branches = STARTS[name]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
        (Path(root) / "warm").mkdir()
        start(f"{root}/warm")  # Imports are not the subject.
        for number in range(100 * branches):
            os.makedirs(folder := f"{root}/tree/{number // 100}/{number}")
            for file in range(10):
                os.mknod(f"{folder}/{file}")
        began = time.perf_counter()
        kept = start(f"{root}/tree")
        took = time.perf_counter() - began
        del kept
    return took * 1e6
