"""Servers on loopback TCP. The client, a C program or wrk, is another process."""

import gc
import re
import shutil
import socket
import subprocess
import time
from functools import partial

import reactor
from reactor.service import Listener
from tests.bench.asyncio_workloads import Echo, echoes
from tests.bench.meter import PROFILES, Meter, scaled
from tests.bench.peers import AIO_TARGETS, ASYNCIO_LOOPS, asyncio_loop, compiled, peer
from tests.bench.registry import MissingPeerError, Workload
from tests.certificates import contexts
from tests.helpers import resident_bytes
from tests.isolation import pidfd_open

CONNECTIONS, ROUNDS, SIZE, IDLE = 50, 300, 1024, 10_000

echo = Workload(
    "echo", "Echo of 1 KiB with callbacks", "ns", [("service.Stream", "uvloop", 1.0)], counted=True
)
idle = Workload(
    "idle", "Memory for one of 10,000 idle connections", "bytes", [("service.Stream", None, 2048)]
)


def listening():
    return socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)


def client(sock, connections, rounds):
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


def serve_echoes(sock, run_until_readable):
    """A time is the client's own, and a count is of the server alone."""
    rounds = scaled(ROUNDS)
    process = client(sock, CONNECTIONS, rounds)
    meter = Meter()
    run_until_readable(process.stdout)
    count = meter.per(CONNECTIONS * rounds)
    nanoseconds = float(process.stdout.read())
    return count if PROFILES else nanoseconds


@echo.by("service.Stream")
def _(name):
    def run(report):
        reactor.Io(loop, report, lambda *_: loop.stop()).start()
        loop.run()

    loop, sock = reactor.Loop(), listening()
    Listener(loop, sock, echo_stream)
    return serve_echoes(sock, run)


@echo.by("uvloop")
def _(name):
    def run(report):
        loop.add_reader(report, loop.stop)
        loop.run_forever()

    loop, sock = asyncio_loop(name), listening()
    loop.run_until_complete(loop.create_server(Echo, sock=sock))
    return serve_echoes(sock, run)


async def start_aiohttp(sock, context):
    web = peer("aiohttp.web")

    async def hello(request):
        return web.Response(text="hello")

    app = web.Application()
    app.router.add_get("/", hello)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.SockSite(runner, sock, ssl_context=context).start()


async def start_uvicorn(sock, context):
    async def hello(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"5")]})
        await send({"type": "http.response.body", "body": b"hello"})

    config = peer("uvicorn").Config(hello, lifespan="off", log_level="error")
    config.load()
    config.ssl, server = context, peer("uvicorn").Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([sock])


def under_wrk(start, scheme, name):
    """The server's CPU time for a request."""
    if not shutil.which("wrk"):
        raise MissingPeerError("wrk is not installed")
    loop, sock = asyncio_loop(name), listening()
    loop.run_until_complete(start(sock, contexts()[0] if scheme == "https" else None))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", "-d1s", f"{scheme}://127.0.0.1:{sock.getsockname()[1]}/"]
    began = time.process_time()
    report = output_of(subprocess.Popen(command, stdout=subprocess.PIPE), loop).decode()
    assert "Non-2xx" not in report, report
    return (time.process_time() - began) * 1e9 / int(re.search(r"(\d+) requests in", report)[1])


for server, start in {"aiohttp": start_aiohttp, "uvicorn": start_uvicorn}.items():
    for scheme in ("http", "https"):
        served = Workload(
            f"{server}-{scheme}", f"A request to {server} under wrk, by {scheme}", "ns", AIO_TARGETS
        )
        served.by(*ASYNCIO_LOOPS)(partial(under_wrk, start, scheme))


def idle_memory(tls, name):
    """Each end has had one message."""

    async def main(count):
        contexts_now = contexts() if tls else (None, None)
        await (await echoes(loop, 10, [b"x"], 10, contexts_now))
        before = resident_bytes()
        await (await echoes(loop, count, [b"x" * 100], count, contexts_now))
        gc.collect()
        return (resident_bytes() - before) / count / 2

    loop = asyncio_loop(name)
    return loop.run_until_complete(main(300 if tls else 3000))


for tls in (False, True):
    title = f"Memory for one end of an idle asyncio connection{' with TLS' * tls}"
    Workload(f"idle-aio{'-tls' * tls}", title, "bytes", AIO_TARGETS[1:]).by(*ASYNCIO_LOOPS)(
        partial(idle_memory, tls)
    )


@idle.by("service.Stream")
def _(name):
    loop, sock = reactor.Loop(), listening()
    listener = Listener(loop, sock, echo_stream)
    process = client(sock, IDLE, 0)
    before = resident_bytes()
    while listener.connections < IDLE and process.poll() is None:
        loop.run_once(1)
    return (resident_bytes() - before) / listener.connections
