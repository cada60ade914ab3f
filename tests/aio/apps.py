"""Web servers for test_frameworks.py. Each sends a first line, and a second once SIGTERM has had its time."""

import asyncio
import os
import socket
import sys

import reactor.aio


def greeting():
    return f"{os.getpid()} {reactor.aio.native_loop().signals}\n".encode()


async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": greeting(), "more_body": True})
    await asyncio.sleep(0.5 if scope["path"] == "/slow" else 0)
    await send({"type": "http.response.body", "body": b"finished\n"})


def serve_with_aiohttp(fd):
    from aiohttp import web

    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(greeting())
        await asyncio.sleep(0.5 if request.path == "/slow" else 0)
        await response.write(await request.read() or b"finished\n")
        return response

    app = web.Application(client_max_size=1 << 24)
    app.router.add_route("*", "/{path:.*}", handle)
    web.run_app(app, sock=socket.socket(fileno=fd), print=None, loop=reactor.aio.new_event_loop())


if __name__ == "__main__":
    serve_with_aiohttp(int(sys.argv[1]))
