"""asyncio's loops side by side. Both ends of each connection are on the loop, and the figure is CPU time."""

import asyncio
import socket
import threading

from tests.bench.meter import Meter, scaled
from tests.bench.peers import asyncio_loop
from tests.bench.registry import Workload
from tests.certificates import contexts

HOST, CONNECTIONS, KIB = "127.0.0.1", 20, b"x" * 1024
LOOPS = ("reactor.aio", "uvloop", "zuvloop", "aiofastnet", "asyncio")
NAMES = []


def workload(name, title, target, operations, counted=True):
    """The coroutine prepares, and returns a coroutine that does `operations` of the work."""

    def register(prepare):
        async def main():
            count = scaled(operations)
            work = await prepare(asyncio.get_running_loop(), count)
            meter = Meter()
            await work
            return meter.per(count)

        NAMES.append(name)
        Workload(name, title, "ns", [("reactor.aio", "uvloop", target)], counted=counted).by(*LOOPS)(
            lambda contender: asyncio_loop(contender).run_until_complete(main())
        )

    return register


async def together(*jobs):
    await asyncio.gather(*jobs)


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)


class Caller(Echo):
    """Sends a message in pieces, and again each time that all of it has come back."""

    def __init__(self, pieces, rounds):
        self.pieces, self.rounds, self.size = pieces, rounds, sum(map(len, pieces))
        self.done = asyncio.get_running_loop().create_future()

    async def call(self):
        self.send()
        await self.done

    def send(self):
        self.missing = self.size
        for piece in self.pieces:
            self.transport.write(piece)

    def data_received(self, data):
        self.missing -= len(data)
        if not self.missing:
            self.rounds -= 1
            self.send() if self.rounds else self.done.set_result(None)


async def echoes(loop, count, pieces, connections=CONNECTIONS, tls=(None, None)):
    server = await loop.create_server(Echo, HOST, 0, ssl=tls[0])
    port, callers = server.sockets[0].getsockname()[1], []
    for _ in range(connections):
        callers.append(caller := Caller(pieces, count // connections))
        await loop.create_connection(lambda caller=caller: caller, HOST, port, ssl=tls[1])
    return together(*[caller.call() for caller in callers])


workload("aio-echo", "1 KiB protocol echo, 20 connections", 0.8, 20_000)(lambda *both: echoes(*both, [KIB]))
workload("aio-pieces", "The same, each message in 8 writes", 0.4, 8000)(
    lambda *both: echoes(*both, [KIB[:128]] * 8)
)
workload("aio-bulk", "8 MiB messages", 0.85, 30, counted=False)(lambda *both: echoes(*both, [KIB * 8192], 1))
workload("aio-tls", "1 KiB echo over TLS", 0.85, 10_000)(lambda *both: echoes(*both, [KIB], tls=contexts()))


@workload("aio-streams", "readline and drain with streams", 0.8, 12_000)
async def _(loop, count):
    async def serve(reader, writer):
        while line := await reader.readline():
            writer.write(line)
            await writer.drain()

    async def call(reader, writer):
        for _ in range(count // CONNECTIONS):
            writer.write(b"a line of about the usual length\n")
            await writer.drain()
            await reader.readline()

    address = (await asyncio.start_server(serve, HOST, 0)).sockets[0].getsockname()
    return together(*[call(*await asyncio.open_connection(*address)) for _ in range(CONNECTIONS)])


@workload("aio-connect", "Connect, greet, close", 0.8, 2000)
async def _(loop, count):
    class Greeter(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"hello")
            transport.close()

    class Guest(asyncio.Protocol):
        def __init__(self):
            self.lost = loop.create_future()

        def connection_lost(self, error):
            self.lost.set_result(error)

    async def visit():
        for _ in range(count):
            _, guest = await loop.create_connection(Guest, *address)
            assert await guest.lost is None

    address = (await loop.create_server(Greeter, HOST, 0)).sockets[0].getsockname()
    return visit()


@workload("aio-udp", "UDP echo", 0.8, 20_000)
async def _(loop, count):
    class Mirror(Echo):
        def datagram_received(self, data, sender):
            self.transport.sendto(data, sender)

    class Pinger(Caller):
        def send(self):
            self.transport.sendto(KIB)

        def datagram_received(self, data, sender):
            self.rounds -= 1
            self.send() if self.rounds else self.done.set_result(None)

    server, _ = await loop.create_datagram_endpoint(Mirror, (HOST, 0))
    address, pingers = (
        server.get_extra_info("sockname"),
        [Pinger([], count // CONNECTIONS) for _ in range(CONNECTIONS)],
    )
    for pinger in pingers:
        await loop.create_datagram_endpoint(lambda pinger=pinger: pinger, remote_addr=address)
    return together(*[pinger.call() for pinger in pingers])


@workload("aio-sock", "sock_recv and sock_sendall", 0.8, 12_000)
async def _(loop, count):
    async def bounce(sock, starts):
        sock.setblocking(False)
        for _ in range(count // CONNECTIONS):
            if starts:
                await loop.sock_sendall(sock, KIB)
            data = await loop.sock_recv(sock, 65536)
            if not starts:
                await loop.sock_sendall(sock, data)

    with socket.create_server((HOST, 0)) as server:
        pairs = [
            (socket.create_connection(server.getsockname()), server.accept()[0]) for _ in range(CONNECTIONS)
        ]
    return together(*[bounce(sock, sock is pair[0]) for pair in pairs for sock in pair])


@workload("aio-switch", "sleep(0) among 100 tasks", 0.8, 200_000)
async def _(loop, count):
    async def work():
        for _ in range(count // 100):
            await asyncio.sleep(0)

    return together(*[work() for _ in range(100)])


@workload("aio-timeout", "asyncio.timeout around it", 0.6, 40_000)
async def _(loop, count):
    async def work():
        for _ in range(count // 100):
            async with asyncio.timeout(60):
                await asyncio.sleep(0)

    return together(*[work() for _ in range(100)])


@workload("aio-threadsafe", "call_soon_threadsafe", 0.5, 200_000)
async def _(loop, count):
    def feed(done):
        for _ in range(count):
            loop.call_soon_threadsafe(int)
        loop.call_soon_threadsafe(done.set_result, None)

    async def work():
        threading.Thread(target=feed, args=[done := loop.create_future()]).start()
        await done

    return work()


@workload("aio-subprocess", "A subprocess and its output", 0.9, 100, counted=False)
async def _(loop, count):
    async def work():
        for _ in range(count):
            child = await asyncio.create_subprocess_exec("/bin/echo", "hello", stdout=asyncio.subprocess.PIPE)
            assert (await child.communicate())[0] == b"hello\n"

    return work()
