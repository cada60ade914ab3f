"""Makers for `reactor.service.aio`. Tasks use its objects at random, and are cancelled or just dropped."""

import asyncio
import contextlib
import inspect
import os
import signal
import sys
import time

from reactor.service import aio

# Importing it by name would run it a second time, when it is the main module.
lifetimes = sys.modules.get("tests.random.lifetimes") or sys.modules["__main__"]
maker, calls, SOON = lifetimes.maker, lifetimes.calls, lifetimes.SOON


def start(program, coroutine):
    async def noted():
        with program.faults.noted(), contextlib.suppress(EOFError, StopAsyncIteration):
            await coroutine

    task = program.use_aio().create_task(noted())
    for _ in range(program.pick([0, 0, 1, 2])):
        program.handed_over.append((*calls("cancel"), task))
    if program.chance(0.2):
        program.aio.call_later(program.pick([0, SOON, 5 * SOON]), task.cancel)


async def act(program, subject, actions):
    # In a variable: CPython 3.11 can crash if a `with` that the collector unwinds alone holds its task.
    timeout = asyncio.timeout(program.pick([None, None, 0, SOON]))
    with contextlib.suppress(OSError, EOFError):  # TimeoutError is one.
        async with timeout:
            if inspect.isawaitable(result := program.pick(actions)(program, subject)):
                await result


async def use(program, subject, actions):
    """Some actions get a task of their own, which may outlast the block."""
    async with subject:
        for _ in range(program.rng.randint(0, 8)):
            if program.chance(0.25):
                start(program, act(program, subject, actions))
            else:
                await act(program, subject, actions)
            program.react(None, ())


STREAM = [
    *calls("read_chunk", "read_line") * 3,
    *calls("write_eof", "aclose", "abort"),
    *[lambda program, stream: stream.send(program.payload())] * 5,
    lambda program, stream: stream.read_exactly(program.pick([0, 3, 4096])),
    lambda program, stream: stream.send_fds(b"fd\n", [2]),
    lambda program, stream: [os.close(fd) for fd in stream.take_fds()],
    lambda program, stream: setattr(stream, "idle_timeout", program.pick([None, SOON])),
    lambda program, stream: setattr(stream, "limit", program.pick([100, 1 << 20])),
]
SOURCE = calls("close", *["__anext__"] * 6)


@maker
def awaited_streams(program):
    async def wrap(file):
        await use(program, aio.Stream(file), STREAM)

    for file in lifetimes.connected_pair(program) if program.chance(0.7) else lifetimes.pipe_ends():
        start(program, wrap(file))


@maker
def awaited_listener(program):
    async def accept(program, listener):
        start(program, use(program, await anext(listener), STREAM))

    async def call(address):
        stream = await aio.connect(address, ssl=client, server_hostname=client and "localhost")
        await use(program, stream, STREAM)

    async def listen():
        listener = aio.Listener(program.address(), ssl=server, max_connections=program.pick([None, 1]))
        for _ in range(program.pick([1, 3])):
            start(program, call(listener.address))
        await use(program, listener, [*calls("close"), *[accept] * 6])

    server, client = lifetimes.tls_contexts() if program.chance(0.4) else (None, None)
    start(program, listen())


@maker
def awaited_datagram(program):
    async def send(program, datagram):
        for _ in range(program.pick([1, 15])):  # More than a Unix socket will queue.
            await datagram.send(program.payload(), datagram.address)

    async def bind():
        datagram = aio.Datagram(program.address(), send_limit=program.pick([1, 1 << 20]))
        await use(program, datagram, [*SOURCE, *[send] * 6])

    start(program, bind())


@maker
def awaited_process(program):
    actions = [
        *calls("wait"),
        lambda program, process: process.send_signal(signal.SIGKILL),
        lambda program, process: aio.process_exit(process.pid),
        lambda program, process: aio.sleep_until(time.time() + SOON),
        *[lambda program, process: act(program, program.pick(lifetimes.streams_of(process)), STREAM)] * 6,
    ]

    async def run():
        options = program.pick([{"pty": True}, dict.fromkeys(["stdin", "stdout", "stderr"], aio.PIPE)])
        process = aio.Process(program.pick(lifetimes.COMMANDS), kill_after=program.pick([0, 5]), **options)
        await use(program, process, actions)

    start(program, run())


@maker
def awaited_files(program):
    def append(*_):
        with open(path, "ab") as file:
            file.write(program.pick(lifetimes.PAYLOADS[:-1]))

    async def watch(make):
        await use(program, make(), actions)

    os.mkdir(directory := program.path())
    path = f"{directory}/log"
    actions = [
        *SOURCE,
        *[append] * 4,
        lambda *_: os.rename(path, f"{path}.1"),
        lambda *_: os.truncate(path, 0),
    ]
    makers = [
        lambda: aio.Path(path, settle=0),
        lambda: aio.Directory(directory, completed=True, existing=True),
        lambda: aio.Tail(path, from_start=True),
    ]
    for make in program.rng.choices(makers, k=2):
        start(program, watch(make))
    append()
