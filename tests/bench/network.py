"""Servers on loopback TCP. The client is a C program in another process."""

import asyncio
import os
import socket
import subprocess

import reactor
from reactor.service import Listener
from tests.bench.peers import asyncio_loop, compiled
from tests.bench.registry import Workload
from tests.helpers import resident_bytes

CONNECTIONS, ROUNDS, SIZE, IDLE = 50, 2000, 1024, 10_000

echo = Workload("echo", "Echo of 1 KiB with callbacks", "ns", [("service.Stream", "uvloop", 1.0)])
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
    loop.add_reader(os.pidfd_open(process.pid), loop.stop)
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
    reactor.Io(loop, os.pidfd_open(process.pid), lambda *_: loop.stop()).start()
    loop.run()
    return float(process.stdout.read())


@echo.by("asyncio", "uvloop")
def _(name):
    loop, sock = asyncio_loop(name), listening()
    loop.run_until_complete(loop.create_server(Echo, sock=sock))
    return float(output_of(client(sock), loop))


@idle.by("service.Stream")
def _(name):
    loop, sock = reactor.Loop(), listening()
    listener = Listener(loop, sock, echo_stream)
    process = client(sock, IDLE, 0)
    before = resident_bytes()
    while listener.connections < IDLE and process.poll() is None:
        loop.run_once(1)
    return (resident_bytes() - before) / listener.connections
