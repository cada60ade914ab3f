import asyncio
import os
import socket
from contextlib import suppress
from functools import cache

from reactor.service.aio import Listener, Stream, connect
from tests import certificates

LOOPBACK = ("127.0.0.1", 0)
KINDS = ["unix", "tcp", "tls", "pipe"]
STUBBORN = ["sh", "-c", "trap '' TERM; echo ready; exec sleep 600"]

contexts = cache(certificates.contexts)


async def pair(kind):
    """Two streams. A pipe goes from the second to the first."""
    if kind in ("unix", "pipe"):
        return [Stream(end) for end in (socket.socketpair() if kind == "unix" else os.pipe())]
    server, client = contexts() if kind == "tls" else (None, None)
    async with Listener(LOOPBACK, ssl=server) as listener:
        return await asyncio.gather(anext(listener), connect(listener.address, ssl=client))


async def turns(count=10):
    for _ in range(count):
        await asyncio.sleep(0)


async def waiting(awaitable):
    """A task that has got as far as it can."""
    task = asyncio.ensure_future(awaitable)
    await turns()
    assert not task.done()
    return task


async def read_all(stream):
    return b"".join([chunk async for chunk in chunks(stream)])


async def chunks(stream):
    while chunk := await stream.read_chunk():
        yield chunk


async def congest(stream):
    """Returns what it sent, after which a `send` has to wait."""
    with suppress(OSError), socket.socket(fileno=os.dup(stream.file.fileno())) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    await stream.send(data := b"c" * (1 << 20))
    return data


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)
