"""An aiohttp service with no signal handler: python web_service.py GREETING_FILE [PORT]

SIGHUP reads the file again, SIGUSR2 replaces the program while its socket goes on listening, and SIGTERM
ends it. Requests that have been accepted are answered first.
"""

import signal

import reactor

SIGNALS = (signal.SIGHUP, signal.SIGUSR2, signal.SIGTERM)
if __name__ == "__main__":  # The pool's workers import this file too, and SIGTERM has to kill them.
    reactor.reserve(*SIGNALS)  # Before any thread starts.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # The program that we replace left them blocked.

import asyncio
import math
import multiprocessing
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from aiohttp import web

import reactor.aio

DRAIN_SECONDS = 10


class Service:
    def __init__(self, greeting_file: Path, pool: Executor) -> None:
        self.greeting_file, self.pool = greeting_file, pool
        self.greeting = greeting_file.read_text().strip()
        self.draining = False

    def reload(self) -> None:
        try:
            self.greeting = self.greeting_file.read_text().strip()
        except (OSError, UnicodeError) as error:
            print(f"keeping the old greeting: {error}", file=sys.stderr)

    async def greet(self, request: web.Request) -> web.Response:
        return web.Response(text=self.greeting)

    async def resolve(self, request: web.Request) -> web.Response:
        found = await asyncio.get_running_loop().getaddrinfo("localhost", None, family=socket.AF_INET)
        return web.Response(text=str(found[0][4][0]))

    async def kernel(self, request: web.Request) -> web.Response:
        child = await asyncio.create_subprocess_exec("uname", stdout=asyncio.subprocess.PIPE)
        return web.Response(text=(await child.communicate())[0].decode().strip())

    async def factorial(self, request: web.Request) -> web.Response:
        result = await asyncio.get_running_loop().run_in_executor(self.pool, math.factorial, 10)
        return web.Response(text=str(result))

    def application(self) -> web.Application:
        @web.middleware
        async def hang_up_when_draining(
            request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
        ) -> web.StreamResponse:
            response = await handler(request)
            if self.draining:
                response.force_close()  # So that the client sends no request that we would cut off.
            return response

        app = web.Application(middlewares=[hang_up_when_draining])
        for handler in (self.greet, self.resolve, self.kernel, self.factorial):
            app.router.add_get(f"/{handler.__name__}", handler)
        return app


async def serve(service: Service, listener: socket.socket) -> int:
    """Returns the signal that ended it."""
    runner = web.AppRunner(service.application())
    await runner.setup()
    assert runner.server is not None
    server = await asyncio.get_running_loop().create_server(runner.server, sock=listener.dup(), backlog=1024)
    with reactor.aio.signals(*SIGNALS) as signals:
        print(f"serving on port {listener.getsockname()[1]}", flush=True)
        while (ending := (await anext(signals)).signo) == signal.SIGHUP:
            service.reload()
    server.close()  # New clients wait in the listener's backlog, and new signals in the reservation.
    service.draining = True
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_SECONDS):
            await asyncio.sleep(
                0.05
            )  # A client that has just been accepted is not among the connections yet.
            while runner.server.connections:
                await asyncio.sleep(0.05)
    await runner.cleanup()
    return ending


def main(greeting_file: str, port: str = "0") -> None:
    if inherited := os.environ.pop("LISTENER_FD", None):
        listener = socket.socket(fileno=int(inherited))
        listener.set_inheritable(False)
    else:
        listener = socket.create_server(("127.0.0.1", int(port)), backlog=1024)
    with listener:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            ending = reactor.aio.run(serve(Service(Path(greeting_file), pool), listener))
        if ending == signal.SIGUSR2:
            listener.set_inheritable(True)
            signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # They stay pending for the new program.
            os.execve(sys.executable, sys.orig_argv, {**os.environ, "LISTENER_FD": str(listener.fileno())})


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
