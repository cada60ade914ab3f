"""Each object does what docs/coroutines.md says."""

import asyncio
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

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
from reactor.testing import virtual_time
from tests import certificates
from tests.helpers import ROOT, on_thread, open_fds, output_of
from tests.service.aio.helpers import KINDS, LOOPBACK, append, congest, pair, read_all, turns, waiting

# Streams


@pytest.mark.parametrize("kind", KINDS)
async def test_the_three_reads_share_one_input(kind):
    near, far = await pair(kind)
    async with near:
        async with far:
            await far.send(b"one\ntwo\r\nabcdefgh\nrest")
        assert await near.read_line() == b"one\n"
        assert await near.read_line(b"\r\n") == b"two\r\n"
        assert await near.read_exactly(0) == b""
        assert await near.read_exactly(3) == b"abc"
        near.limit = 4
        assert await near.read_line() == b"defg"
        near.limit = 100
        with pytest.raises(EOFError, match="6 of 7"):
            await near.read_exactly(7)
        assert await near.read_chunk() == b"h\nrest"
        assert [await near.read_chunk(), await near.read_line(), await near.read_exactly(1)] == [b""] * 3
    assert near.closed


@pytest.mark.parametrize("kind", ["unix", "tcp", "tls"])
async def test_a_stream_is_answered_after_its_write_eof(kind):
    near, far = await pair(kind)
    async with near:
        await near.send(b"question")
        near.write_eof()
        async with far:
            await far.send((await read_all(far)).upper())
        assert await read_all(near) == b"QUESTION"


async def test_a_packet_socket_keeps_its_messages_apart():
    near, far = map(Stream, socket.socketpair(type=socket.SOCK_SEQPACKET))
    async with near, far:
        for message in (b"a", b"bb", b"ccc"):
            await far.send(message)
        assert [await near.read_chunk() for _ in range(3)] == [b"a", b"bb", b"ccc"]


async def test_descriptors_are_passed_and_those_not_taken_are_closed():
    before = open_fds()
    near, far = await pair("unix")
    async with near, far:
        assert near.peer_credentials.pid == os.getpid()
        await far.send_fds(b"first\n", [2])
        await near.read_line()
        [fd] = near.take_fds()
        assert os.path.sameopenfile(fd, 2)
        os.close(fd)
        await far.send_fds(b"second\n", [2, 2])
        await near.read_line()
    assert open_fds() == before


async def test_an_exception_aborts_a_stream_whose_peer_does_not_read():
    near, far = await pair("unix")
    async with far:
        with pytest.raises(KeyError):
            async with near:
                sent = await congest(near)
                raise KeyError
        assert len(await read_all(far)) < len(sent)


@pytest.mark.parametrize("kind", KINDS)
async def test_sending_to_a_peer_that_has_gone_raises_once(kind):
    near, far = await pair(kind)
    near.abort()
    async with far:
        with pytest.raises(ConnectionError):
            while True:
                await far.send(b"x")


async def test_input_can_be_read_after_a_failed_write():
    near, far = await pair("unix")
    async with near:
        async with far:
            await far.send(b"goodbye\n")
        with pytest.raises(BrokenPipeError):
            while True:
                await near.send(b"x")
        assert await read_all(near) == b"goodbye\n"


async def test_output_lost_to_a_peer_that_goes_is_raised_by_the_end_of_the_block():
    near, far = await pair("unix")
    with pytest.raises(ConnectionError):
        async with near:
            await congest(near)
            far.abort()


async def test_output_lost_to_an_idle_timeout_is_raised_by_the_end_of_the_block():
    near, far = await pair("unix")
    async with far:
        with virtual_time(asyncio.get_running_loop()), pytest.raises(TimeoutError, match="nothing was read"):
            async with near:
                near.idle_timeout = 1
                await congest(near)
                await asyncio.sleep(5)


@pytest.mark.parametrize("kind", ["unix", "tls"])
async def test_a_slow_consumer_does_not_make_its_peer_idle(kind):
    near, far = await pair(kind)
    async with near, far:
        with virtual_time(asyncio.get_running_loop()):
            near.idle_timeout = 0.1
            for _ in range(2):
                await far.send(b"one\ntwo\n")
                for line in (b"one\n", b"two\n"):
                    await asyncio.sleep(0.55)
                    assert await near.read_line() == line
            await far.send(b"unfinished")
            with pytest.raises(TimeoutError):
                await near.read_line()
        far.abort()


async def test_input_that_a_program_never_read_is_raised_by_the_close():
    async with Process(["sleep", "600"], stdin=PIPE) as process:
        await process.stdin.send(bytes(1 << 20))
        process.send_signal(signal.SIGKILL)
        await process.wait()
        with pytest.raises(BrokenPipeError):
            await process.stdin.aclose()


async def test_tls_that_is_cut_short_is_not_an_end_of_input():
    near, far = await pair("tls")
    async with near:
        await far.send(b"line\n")
        far.abort()
        assert await near.read_line() == b"line\n"
        with pytest.raises((EOFError, ConnectionResetError)):
            await near.read_line()


@pytest.mark.parametrize("end", ["abort", "write_eof"])
async def test_a_waiting_send_hears_that_the_output_has_ended(end):
    near, far = await pair("unix")
    await congest(near)
    sending = await waiting(near.send(b"x"))
    getattr(near, end)()
    with pytest.raises(ValueError, match="closed"):
        await sending
    near.abort()
    far.abort()


async def test_connect_raises_its_failures(tmp_path):
    with pytest.raises(FileNotFoundError, match="connect to"):
        await connect(tmp_path / "nothing")
    async with Listener(LOOPBACK, ssl=certificates.contexts()[0]) as listener:
        accepting = await waiting(anext(listener, None))
        with pytest.raises(ssl.SSLCertVerificationError):
            await connect(listener.address, ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert await accepting is None


async def test_a_listener_whose_socket_fails_never_hangs():
    sock = socket.create_server(LOOPBACK)
    async with Listener(sock) as listener:
        sock.shutdown(socket.SHUT_RDWR)
        with pytest.raises(OSError, match="accept on"):
            await anext(listener)
        with pytest.raises(ValueError, match="closed"):
            await anext(listener)


# Datagrams


async def test_datagrams_are_answered():
    async with Datagram(LOOPBACK) as one, Datagram(LOOPBACK) as other:
        await one.send(b"", other.address)
        assert await other.receive() == (b"", one.address)
        await other.send(b"answer", one.address)
        assert await anext(one) == (b"answer", other.address)


async def test_a_datagram_that_cannot_be_sent_raises_at_its_send():
    async with Datagram(LOOPBACK) as datagram:
        with pytest.raises(OSError, match="too long"):
            await datagram.send(bytes(70_000), datagram.address)
        await datagram.send(b"next", datagram.address)
        assert (await datagram.receive())[0] == b"next"


# Files


async def test_a_tail_goes_on_after_the_latest_line_taken(tmp_path):
    (log := tmp_path / "log").write_bytes(b"1\n2\n3\n")
    async with Tail(log, from_start=True) as tail:
        assert await anext(tail) == b"1\n"
        position = tail.position
    assert tail.position == position
    log.rename(tmp_path / "log.1")
    async with Tail(log, position=position) as tail:
        append(log, b"4\n")
        assert [await anext(tail) for _ in range(3)] == [b"2\n", b"3\n", b"4\n"]


async def test_a_slow_consumer_of_a_tail_gets_the_lines_of_a_copy_that_was_removed_meanwhile(tmp_path):
    (log := tmp_path / "log").write_bytes(b"1\n2\n")
    async with Tail(log, from_start=True) as tail:
        assert await anext(tail) == b"1\n"
        append(log, b"3\n")
        (copy := tmp_path / "log.1").write_bytes(log.read_bytes())
        log.write_bytes(b"4\n")
        await turns()
        copy.unlink()
        assert [await anext(tail) for _ in range(3)] == [b"2\n", b"3\n", b"4\n"]


async def test_path_and_directory_report_what_came_while_nobody_waited(tmp_path):
    async with Path(tmp_path / "a", settle=0) as changes, Directory(tmp_path, completed=True) as directory:
        append(tmp_path / "a", b"x")
        await turns()
        assert await anext(changes) == "changed"
        assert await anext(directory) == ("created", "a")
        while await anext(directory) != ("completed", "a"):
            pass


async def test_what_exclude_raises_comes_out_of_the_iteration(tmp_path):
    async with Directory(tmp_path, exclude=lambda name: {"b": False}[name]) as directory:
        os.mkdir(tmp_path / "a")
        with pytest.raises(KeyError):
            async for _ in directory:
                pass
        os.mkdir(tmp_path / "b")
        assert await anext(directory) == ("created", "b")


# Processes


async def test_a_process_is_fed_and_its_output_outlasts_it():
    async with Process(
        ["sh", "-c", "cat; echo oops >&2; exit 3"], stdin=PIPE, stdout=PIPE, stderr=PIPE
    ) as run:
        async with run.stdin:
            await run.stdin.send(b"hello")
        assert await asyncio.gather(run.wait(), run.wait()) == [3, 3]
        assert (await read_all(run.stdout), await read_all(run.stderr)) == (b"hello", b"oops\n")
    assert run.usage is not None


async def test_a_terminal_can_be_read_after_the_exit():
    async with Process(["stty", "size"], pty=True, terminal_size=(7, 9)) as process:
        assert await process.wait() == 0
        assert await read_all(process.terminal) == b"7 9\r\n"


async def test_a_program_that_cannot_start_raises_at_its_block():
    before = open_fds()
    with pytest.raises(FileNotFoundError):
        async with Process(["/missing"], stdout=PIPE):
            pass
    assert open_fds() == before


async def test_process_exit_waits_for_any_process():
    with subprocess.Popen(["cat"], stdin=PIPE) as child:
        exiting = await waiting(process_exit(child.pid))
        child.stdin.close()
        await exiting
    with pytest.raises(ProcessLookupError):
        await process_exit(child.pid)


# Mistakes

SOURCES = {
    "Tail": lambda folder: Tail(folder / "log"),
    "Path": lambda folder: Path(folder / "log"),
    "Directory": Directory,
    "Listener": lambda _: Listener(LOOPBACK),
    "Datagram": lambda _: Datagram(LOOPBACK),
}
each_source = pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)


@each_source
async def test_a_source_refuses_a_second_reader_and_a_use_after_the_close(make, tmp_path):
    async with make(tmp_path) as source:
        first = await waiting(anext(source, "ended"))
        with pytest.raises(RuntimeError, match="another task"):
            await anext(source)
    assert await first == "ended"
    with pytest.raises(ValueError, match="is closed"):
        await anext(source)
    with pytest.raises(ValueError, match="is closed"):
        aiter(source)


async def test_a_close_during_the_body_ends_an_async_for(tmp_path):
    append(tmp_path / "log", b"1\n2\n")
    async with Tail(tmp_path / "log", from_start=True) as tail:
        async for line in tail:
            assert line == b"1\n"
            tail.close()


async def test_a_stream_refuses_a_second_reader_and_a_use_after_the_close():
    near, far = await pair("unix")
    async with near, far:
        first = await waiting(near.read_line())
        with pytest.raises(RuntimeError, match="another task"):
            await near.read_chunk()
        await far.send(b"line\n")
        assert await first == b"line\n"
        last = await waiting(far.read_line())
    for use in (last, near.read_line(), near.read_exactly(0), near.send(b"x"), near.send_fds(b"x", [2])):
        with pytest.raises(ValueError, match="closed"):
            await use


async def test_what_starts_with_its_block_says_so(tmp_path):
    for use in (anext(Tail(tmp_path / "log")), Process(["true"]).wait()):
        with pytest.raises(RuntimeError, match="async with"):
            await use


def test_another_kind_of_loop_is_refused(tmp_path):
    async def main():
        for make in [*SOURCES.values(), lambda _: Stream(0), lambda _: Process(["true"])]:
            with pytest.raises(RuntimeError, match=r"reactor\.aio\.run"):
                make(tmp_path)
        for use in (connect(tmp_path / "socket"), process_exit(os.getpid()), sleep_until(0)):
            with pytest.raises(RuntimeError, match=r"reactor\.aio\.run"):
                await use

    asyncio.run(main())


@pytest.mark.parametrize("run", [asyncio.run, reactor.aio.run])
async def test_an_object_refuses_another_loop_than_its_own(run):
    near, far = await pair("unix")
    async with near, far, Datagram(LOOPBACK) as datagram, Process(["sleep", "600"]) as process:
        for use in (
            near.read_line(),
            near.send(b"x"),
            datagram.receive(),
            datagram.send(b""),
            process.wait(),
        ):
            with pytest.raises(RuntimeError, match=r"another (event loop|thread)"):
                on_thread(lambda use=use: run(use))


def test_a_stream_refuses_a_later_run():
    near, far = reactor.aio.run(pair("unix"))
    for use in (near.read_line(), near.send(b"x")):
        with pytest.raises(RuntimeError, match="loop is closed"):
            reactor.aio.run(use)
    near.abort()
    far.abort()


# Time and types


def test_it_runs_on_virtual_time(tmp_path):
    async def main():
        near, far = await pair("unix")
        async with Listener(LOOPBACK) as silent, Path(tmp_path / "a", settle=3600) as changes:
            began = loop.time()
            await sleep_until(datetime.now(UTC) + timedelta(days=1))
            await sleep_until(time.time() - 1)
            assert loop.time() - began == pytest.approx(86400, abs=60)
            append(tmp_path / "a", b"x")
            assert await anext(changes) == "changed"
            async with near, far:
                near.idle_timeout = 3600
                with pytest.raises(TimeoutError, match="3600"):
                    await near.read_line()
            with pytest.raises(TimeoutError):
                await connect(silent.address, ssl=certificates.contexts()[1], handshake_timeout=None)

    with asyncio.Runner(loop_factory=reactor.aio.new_event_loop) as runner:
        loop = runner.get_loop()
        with virtual_time(loop):
            runner.run(main())


TYPED = """
from typing import Any, Literal, assert_type

from reactor.service import DirectoryChange
from reactor.service.aio import PIPE, Datagram, Directory, Listener, Path, Process, Stream, Tail, connect


async def main() -> None:
    async with Tail("log") as tail, Directory(".") as directory, Path("a") as changes:
        assert_type(tail.position, str)
        async for line in tail:
            assert_type(line, bytes)
        assert_type(await anext(directory), DirectoryChange)
        assert_type(await anext(changes), Literal["changed", "removed", "overflow"])
    async with Listener("socket") as listener, await connect("socket") as stream, Datagram("d") as datagram:
        assert_type(await anext(listener), Stream)
        assert_type(await stream.read_line(), bytes)
        assert_type(stream.take_fds(), list[int])
        assert_type(await datagram.receive(), tuple[bytes, Any])
        await stream.send("text")  # type: ignore[arg-type]
    async with Process(["true"], stdout=PIPE) as process:
        assert_type(await process.wait(), int | None)
        await process.stdout.read_lines()  # type: ignore[union-attr]
    Process(["true"], stdot=PIPE)  # type: ignore[call-arg]
"""


@pytest.mark.time_limit(90)
def test_a_program_passes_strict_mypy_with_precise_types(tmp_path):
    (program := tmp_path / "program.py").write_text(TYPED)
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path / 'cache'}"]
    output_of([sys.executable, "-m", "mypy", *options, program, "examples/shipper.py"], cwd=ROOT)
