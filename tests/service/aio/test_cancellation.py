"""Every await is cancelled at every turn, in every way. Nothing is lost, and nothing is left.

A scene is an async generator. It sets up, yields the operation and the event that lets it finish, and is sent
what the operation returned, or CANCELLED. Then it checks that nothing was lost, and cleans up.
"""

import asyncio
import gc
import itertools
import os
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import suppress

import pytest

import reactor.aio
from reactor.service.aio import (
    PIPE,
    Datagram,
    Directory,
    Listener,
    Path,
    Process,
    Stream,
    Tail,
    connect,
    process_exit,
    sleep_until,
)
from tests.helpers import await_zombie, nothing, open_fds
from tests.service.aio.helpers import LOOPBACK, STUBBORN, append, contexts, pair, read_all, turns

CANCELLED = object()
SCENES = {}


def scene(*variants):
    def add(function):
        for variant in variants or [None]:
            name = function.__name__ + ("" if variant is None else f"-{variant}")
            SCENES[name] = lambda folder, variant=variant: function(folder, variant)

    return add


async def or_again(outcome, operation):
    return await operation() if outcome is CANCELLED else outcome


def later(coroutine_function):
    """An event that takes a task."""

    def event():
        event.task = asyncio.create_task(coroutine_function())

    return event


@scene("read_chunk", "read_line", "read_exactly", "tls")
async def reading(folder, how):
    near, far = await pair("tls" if how == "tls" else "unix")
    read = {"read_chunk": near.read_chunk, "read_exactly": lambda: near.read_exactly(4)}.get(
        how, near.read_line
    )

    async def write():
        for piece in (b"on", b"e\ntwo\n"):
            await far.send(piece)
            await turns(1)
        far.write_eof()

    outcome = yield read, (event := later(write))
    assert await or_again(outcome, read) + await read_all(near) == b"one\ntwo\n"
    await event.task
    near.abort()  # A close would wait for TCP's delayed acknowledgement.
    far.abort()


@scene("send", "send_fds")
async def sending(folder, how):
    near, far = await pair("unix")
    async with far:
        async with near:
            await near.send(sent := bytes(300_000))
            send = (lambda: near.send(b"x")) if how == "send" else (lambda: near.send_fds(b"x", [2]))
            outcome = yield send, (event := later(lambda: read_all(far)))
        assert await event.task == sent + (b"" if outcome is CANCELLED else b"x")


@scene()
async def leaving_a_stream(folder, _):
    async def use():
        async with Stream(ours) as near:
            await near.send(bytes(300_000))

    ours, theirs = socket.socketpair()
    async with Stream(theirs) as far:
        with ours:
            outcome = yield use, (event := later(lambda: read_all(far)))
        assert len(await event.task) == 300_000 or outcome is CANCELLED


@scene("plain", "tls")
async def accepting(folder, how):
    async def call():
        stream = await connect(listener.address, ssl=client)
        await stream.send(b"hello")
        return stream

    server, client = contexts() if how == "tls" else (None, None)
    async with Listener(LOOPBACK, ssl=server) as listener:
        outcome = yield listener.__anext__, (event := later(call))
        stream = await or_again(outcome, listener.__anext__)
        assert await stream.read_exactly(5) == b"hello"
    for each in (stream, await event.task):
        each.abort()


@scene("plain", "tls")
async def connecting(folder, how):
    async def serve():
        async for stream in listener:
            served.append(stream)

    (server, client), served = contexts() if how == "tls" else (None, None), []
    async with Listener(LOOPBACK, ssl=server) as listener:
        outcome = yield (lambda: connect(listener.address, ssl=client)), (event := later(serve))
        await turns(1)
    await event.task
    for stream in served if outcome is CANCELLED else [*served, outcome]:
        stream.abort()


@scene()
async def receiving(folder, _):
    async with Datagram(LOOPBACK) as datagram:
        with socket.socket(type=socket.SOCK_DGRAM) as peer:
            outcome = yield datagram.receive, lambda: [peer.sendto(n, datagram.address) for n in (b"1", b"2")]
        assert (await or_again(outcome, datagram.receive))[0] == b"1"
        assert (await datagram.receive())[0] == b"2"


@scene("send", "leave")
async def sending_datagrams(folder, how):
    async def receive():
        return b"".join([(await far.receive())[0][:1] for _ in range(count)])

    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    ours.setblocking(False)
    count = 1
    with suppress(BlockingIOError):
        while ours.send(b"c"):
            count += 1
    async with Datagram(theirs) as far, Datagram(ours, send_limit=1) as near:
        await near.send(b"c")  # It has to be queued, and fills the queue.
        operation = (lambda: near.send(b"x")) if how == "send" else (lambda: near.__aexit__(None, None, None))
        outcome = yield operation, (event := later(receive))
        if how == "leave" and outcome is CANCELLED:
            event.task.cancel()
            await asyncio.wait([event.task])
            return
        assert await event.task == b"c" * count
        if how == "send":
            await near.send(b"y")
            assert (await far.receive())[0] == (b"y" if outcome is CANCELLED else b"x")


@scene()
async def tailing(folder, _):
    async with Tail(folder / "log") as tail:
        outcome = yield tail.__anext__, lambda: append(folder / "log", b"one\ntwo\n")
        await turns()
        async with Tail(folder / "log", position=tail.position) as resumed:
            assert await anext(resumed) == (b"one\n" if outcome is CANCELLED else b"two\n")
        assert [await or_again(outcome, tail.__anext__), await anext(tail)] == [b"one\n", b"two\n"]


@scene()
async def watching_a_directory(folder, _):
    async with Directory(folder) as directory:
        outcome = yield directory.__anext__, lambda: [os.mkdir(folder / name) for name in "ab"]
        assert await or_again(outcome, directory.__anext__) == ("created", "a")
        assert await anext(directory) == ("created", "b")


@scene()
async def watching_a_path(folder, _):
    async with Path(folder / "a", settle=0) as changes:
        outcome = yield changes.__anext__, lambda: append(folder / "a", b"x")
        assert await or_again(outcome, changes.__anext__) == "changed"


def kill(pid):
    """Returns once it is dead, so that the turns which follow can be counted."""
    os.kill(pid, signal.SIGKILL)
    await_zombie(pid)


@scene()
async def waiting_for_a_process(folder, _):
    async with Process(["sleep", "600"]) as process:
        outcome = yield process.wait, lambda: kill(process.pid)
        assert await or_again(outcome, process.wait) == -signal.SIGKILL


@scene("pipes", "terminal")
async def leaving_a_process(folder, how):
    async def use():
        async with Process(["sleep", "600"], kill_after=0, **options):
            await turns(1)

    options = {"pty": True} if how == "terminal" else {"stdin": PIPE, "stdout": PIPE}
    yield use, nothing


@scene()
async def waiting_for_an_exit(folder, _):
    with subprocess.Popen(["sleep", "600"]) as child:
        yield lambda: process_exit(child.pid), lambda: kill(child.pid)


@scene()
async def sleeping(folder, _):
    yield lambda: sleep_until(time.time()), nothing


# The ways to cancel. Each runs the operation, and puts a function that cancels it in `triggers`.


async def by_cancel(operation, triggers):
    triggers.append(asyncio.current_task().cancel)
    await operation()


async def by_timeout(operation, triggers):
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            triggers.append(lambda: timeout.reschedule(0))
            try:
                await operation()
            finally:
                triggers.append(nothing)


async def by_failing_group(operation, triggers):
    async def fail():
        await failing.wait()
        raise KeyError

    failing = asyncio.Event()
    triggers.append(failing.set)
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            await operation()
            failing.set()
    except* KeyError:
        pass


async def play(script, way, turn, again):
    """The event comes at turn 1. Returns whether the operation finished."""

    async def recorded():
        outcome[0] = await operation()

    (operation, event), outcome, triggers = await anext(script), [CANCELLED], []
    task = asyncio.create_task(way(recorded, triggers))
    for now in range(turn + 4):
        await turns(1)
        if now == 1:
            event()
        if now == turn:
            triggers[-1]()
        if now > turn and again:
            task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    with pytest.raises(StopAsyncIteration):
        await script.asend(outcome[0])
    return outcome[0] is not CANCELLED


def census():
    """`describe` leaves out the hidden watchers. Garbage is collected only after it has been counted."""
    watchers = [each for each in gc.get_objects() if isinstance(each, reactor.Watcher)]
    active = Counter(type(each) for each in watchers if getattr(each, "active", False))
    found = open_fds(), active, Counter(row.kind for row in reactor.aio.native_loop().describe())
    del watchers
    gc.collect()
    return found


@pytest.mark.time_limit(60)
@pytest.mark.parametrize("name", SCENES)
async def test_cancellation_loses_and_leaks_nothing(name, tmp_path):
    def script():
        (folder := tmp_path / str(next(numbers))).mkdir()
        return SCENES[name](folder)

    numbers = itertools.count()
    gc.disable()  # It must not be what closes things.
    gc.freeze()
    await play(script(), by_cancel, 50, False)  # The loop keeps some descriptors, once it has needed them.
    await turns()
    before = census()
    for way, again in itertools.product([by_cancel, by_timeout, by_failing_group], [False, True]):
        for turn in range(25):  # Only a wait for another process can take more.
            has_finished = await play(script(), way, turn, again)
            await turns(3)
            assert census() == before, (way.__name__, turn, again)
            with pytest.raises(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)
            if has_finished:
                break


@pytest.mark.parametrize("ending", ["returns", "raises", "interrupted"])
def test_a_child_that_ignores_sigterm_does_not_outlive_the_run(ending):
    async def run(started):
        async with Process(STUBBORN, stdout=PIPE, kill_after=0.05) as process:
            await process.stdout.read_line()
            started.set_result(process)
            await process.wait()

    async def main():
        started = asyncio.get_running_loop().create_future()
        kept.append(asyncio.create_task(run(started)))
        kept.append(await started)
        if ending == "raises":
            raise KeyError
        if ending == "interrupted":
            signal.raise_signal(signal.SIGINT)
            await kept[0]

    kept = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyError, KeyboardInterrupt):
        reactor.aio.run(main())
    assert kept[1].returncode == -signal.SIGKILL
