"""Servers on loopback TCP. The client, a C program or wrk, is another process."""

import asyncio
import importlib.util
import re
import shutil
import socket
import subprocess

import reactor
from reactor.service import Listener
from tests.bench.peers import AIO_TARGETS, ASYNCIO_LOOPS, asyncio_loop, compiled
from tests.bench.registry import MissingPeerError, Workload
from tests.helpers import resident_bytes
from tests.isolation import pidfd_open

CONNECTIONS, ROUNDS, SIZE, IDLE = 50, 300, 1024, 10_000

echo = Workload(
    "echo", "Echo of 1 KiB with callbacks", "ns", [("service.Stream", "uvloop", 1.0), *AIO_TARGETS]
)
streams = Workload("streams", "Echo of 1 KiB with asyncio's streams", "ns", AIO_TARGETS)
http = Workload("http", "An aiohttp request under wrk", "ns", AIO_TARGETS)
idle = Workload(
    "idle", "Memory for one of 10,000 idle connections", "bytes", [("service.Stream", None, 2048)]
)


def listening():
    return socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)


def client(sock, connections=CONNECTIONS, rounds=ROUNDS):
    numbers = sock.getsockname()[1], connections, rounds, SIZE
    command = [compiled("echo_client.c", needs="cc"), *map(str, numbers)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def output_of(process, loop):
    """Runs an asyncio loop until the process ends."""
    loop.add_reader(pidfd_open(process.pid), loop.stop)
    loop.run_forever()
    return process.stdout.read()


def echo_stream(listener, stream):
    stream.read_chunks(echo_chunk)


def echo_chunk(stream, data):
    stream.write(data)


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)


@echo.by("service.Stream")
def _(name):
    loop, sock = reactor.Loop(), listening()
    Listener(loop, sock, echo_stream)
    process = client(sock)
    reactor.Io(loop, pidfd_open(process.pid), lambda *_: loop.stop()).start()
    loop.run()
    return float(process.stdout.read())


@echo.by(*ASYNCIO_LOOPS)
def _(name):
    loop, sock = asyncio_loop(name), listening()
    loop.run_until_complete(loop.create_server(Echo, sock=sock))
    return float(output_of(client(sock), loop))


@streams.by(*ASYNCIO_LOOPS)
def _(name):
    async def serve(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()

    loop, sock = asyncio_loop(name), listening()
    loop.run_until_complete(asyncio.start_server(serve, sock=sock))
    return float(output_of(client(sock), loop))


@http.by(*ASYNCIO_LOOPS)
def _(name):
    if not shutil.which("wrk") or not importlib.util.find_spec("aiohttp"):
        raise MissingPeerError("it needs wrk and aiohttp")
    from aiohttp import web

    async def hello(request):
        return web.Response(text="hello")

    async def start():
        app = web.Application()
        app.router.add_get("/", hello)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.SockSite(runner, sock).start()

    loop, sock = asyncio_loop(name), listening()
    loop.run_until_complete(start())
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", "-d1s", f"http://127.0.0.1:{sock.getsockname()[1]}/"]
    report = output_of(subprocess.Popen(command, stdout=subprocess.PIPE), loop).decode()
    assert "Non-2xx" not in report, report
    return 1e9 / float(re.search(r"Requests/sec: +(\S+)", report)[1])


@idle.by("service.Stream")
def _(name):
    loop, sock = reactor.Loop(), listening()
    listener = Listener(loop, sock, echo_stream)
    process = client(sock, IDLE, 0)
    before = resident_bytes()
    while listener.connections < IDLE and process.poll() is None:
        loop.run_once(1)
    return (resident_bytes() - before) / listener.connections
