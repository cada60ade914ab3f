"""Real servers on our loop, in processes of their own, and aiohttp's client on it here."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest

from reactor import aio
from tests.helpers import ROOT

AIOHTTP = ["tests.aio.apps"]
UVICORN = ["uvicorn", "tests.aio.apps:asgi", "--lifespan", "off", "--loop", "reactor.aio:new_event_loop"]


@asynccontextmanager
async def serving(*arguments):
    """The last argument is followed by the listening descriptor."""
    with socket.create_server(("127.0.0.1", 0)) as sock:
        command = [sys.executable, "-m", *arguments, str(sock.fileno())]
        server = subprocess.Popen(command, cwd=ROOT, pass_fds=[sock.fileno()])
        url = f"http://localhost:{sock.getsockname()[1]}"
    connector = aiohttp.TCPConnector(force_close=True, family=socket.AF_INET)
    async with aiohttp.ClientSession(url, connector=connector) as client:
        yield server, client


async def assert_graceful(server, client):
    async with client.get("/slow") as response:
        await response.content.readline()
        server.terminate()
        assert await response.read() == b"finished\n"
    return await aio.wait_child(server)


async def test_aiohttp():
    async with serving(*AIOHTTP) as (server, client):

        async def echo(body):
            async with client.post("/", data=body) as response:
                return await response.read()

        bodies = [os.urandom(size) for size in (1, 1000, 1_000_000) for _ in range(10)]
        greeting = f"{server.pid} signalfd\n".encode()
        assert await asyncio.gather(*map(echo, bodies)) == [greeting + body for body in bodies]
        assert await assert_graceful(server, client) == 0


async def test_uvicorn():
    async with serving(*UVICORN, "--fd") as (server, client):
        # uvicorn ends by raising the signal again.
        assert await assert_graceful(server, client) == -signal.SIGTERM


@pytest.mark.time_limit(60)
async def test_uvicorn_with_several_workers():
    async with serving(*UVICORN, "--workers", "2", "--fd") as (server, client):

        async def worker():
            async with client.get("/") as response:
                return (await response.read()).split()[0]

        workers = set()
        while len(workers) < 2:
            workers.update(await asyncio.gather(*[worker() for _ in range(20)]))
        assert await assert_graceful(server, client) == 0
        assert not any(os.path.exists(f"/proc/{int(pid)}") for pid in workers)
