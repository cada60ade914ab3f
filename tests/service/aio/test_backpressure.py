"""Nothing is read faster than it is consumed, and nothing is lost to that."""

import asyncio
import socket
import tracemalloc
from contextlib import ExitStack, contextmanager

import pytest

from reactor.service.aio import PIPE, Datagram, Listener, Process, Tail
from tests.helpers import open_fds
from tests.service.aio.helpers import KINDS, LOOPBACK, congest, pair, read_all, turns, waiting

LINES = 1250  # They make 10 MB.


def line(number):
    return b"%8191d\n" % number


@contextmanager
def under_five_megabytes():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


async def consume_slowly(read):
    """A reader that ran ahead would get a chunk in each of these turns."""
    for number in range(LINES):
        assert await read() == line(number)
        await turns(500 if number == 0 else 1)


async def test_a_big_log_stays_on_its_disk(tmp_path):
    with open(tmp_path / "log", "wb") as file:
        file.writelines(map(line, range(LINES)))
    with under_five_megabytes():
        async with Tail(tmp_path / "log", from_start=True) as tail:
            await consume_slowly(lambda: anext(tail))


@pytest.mark.parametrize("kind", KINDS)
async def test_a_flooding_peer_is_held_back(kind):
    async def flood():
        async with far:
            for number in range(LINES):
                await far.send(line(number))

    near, far = await pair(kind)
    with under_five_megabytes():
        async with near, asyncio.TaskGroup() as group:
            group.create_task(flood())
            await consume_slowly(near.read_line)
            assert await near.read_line() == b""


async def test_a_child_that_writes_without_end_waits_on_its_pipe():
    with under_five_megabytes():
        async with Process(["seq", "-f", "%8191.0f", "0", "1000000000"], stdout=PIPE) as process:
            await consume_slowly(process.stdout.read_line)


async def test_sends_wait_for_room_and_keep_their_order():
    near, far = await pair("unix")
    async with far:
        async with near:
            sent = await congest(near)
            sends = [await waiting(near.send(data)) for data in (b"1", b"2", b"3")]
            reading = asyncio.create_task(read_all(far))
            await asyncio.gather(*sends)
        assert await reading == sent + b"123"


async def test_sends_that_give_the_loop_a_turn_are_not_overtaken():
    near, far = await pair("unix")
    async with far:
        async with near:
            await asyncio.gather(*(near.send(bytes([number])) for number in range(200)))
        assert await read_all(far) == bytes(range(200))


async def test_a_datagram_waits_for_a_slow_unix_peer(tmp_path):
    async def flood():
        async with Datagram(tmp_path / "sender", send_limit=10_000) as sender:
            for number in range(300):
                await sender.send(line(number), receiver.address)

    async with Datagram(tmp_path / "receiver") as receiver:
        flooding = await waiting(flood())
        for number in range(300):
            assert (await receiver.receive())[0] == line(number)
        await flooding


async def test_a_sender_that_always_has_room_lets_the_loop_run():
    near, far = await pair("unix")
    async with near, far, Datagram(LOOPBACK) as datagram:
        for send in (lambda: near.send(b""), lambda: datagram.send(b"", datagram.address)):
            other = asyncio.create_task(turns(1))
            for _ in range(1000):
                await send()
            assert other.done()


async def test_an_unconsumed_listener_leaves_clients_in_the_backlog():
    async with Listener(LOOPBACK) as listener:
        with ExitStack() as stack:
            clients = [stack.enter_context(socket.create_connection(listener.address)) for _ in range(10)]
            before = open_fds()
            for client in clients:
                await turns()
                assert open_fds() == before
                async with await anext(listener) as stream:
                    assert stream.file.getpeername() == client.getsockname()
