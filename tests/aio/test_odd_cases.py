"""Mistakes, failures and unusual sockets: each gives asyncio's error, and leaves nothing behind."""

import asyncio
import errno
import io
import logging
import os
import signal
import socket
import ssl
import tempfile
from subprocess import PIPE
from unittest.mock import Mock

import pytest

from reactor import aio
from tests.aio.test_shortcuts import MUCH, Notes
from tests.certificates import contexts
from tests.helpers import nothing, on_thread, open_fds


class Counting(socket.socket):
    """Has methods of its own, which the loop must not go around."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.calls, self.failures = set(), []

    def recv(self, size):
        self.calls.add("recv")
        return super().recv(size)

    def send(self, data):
        self.calls.add("send")
        return super().send(data)

    def connect(self, address):
        self.calls.add("connect")
        super().connect(address)

    def accept(self):
        if self.failures:
            raise self.failures.pop()
        return super().accept()


async def connected(protocol=Notes, kind=socket.socket):
    near, far = socket.socketpair()
    far.setblocking(False)
    near = kind(fileno=near.detach())
    return *await asyncio.get_running_loop().create_connection(protocol, sock=near), near, far


async def read_all(sock):
    got = bytearray()
    while data := await asyncio.get_running_loop().sock_recv(sock, MUCH):
        got += data
    sock.close()
    return got


async def test_a_socket_with_methods_of_its_own_has_them_called():
    class InBuffer(asyncio.BufferedProtocol):
        buffer, filled = bytearray(9), asyncio.Queue()

        def get_buffer(self, hint):
            return self.buffer

        def buffer_updated(self, count):
            self.filled.put_nowait(bytes(self.buffer[:count]))

    transport, protocol, near, far = await connected(InBuffer, Counting)
    far.send(b"in")
    assert await protocol.filled.get() == b"in"
    transport.write(data := os.urandom(MUCH))
    transport.close()
    assert await read_all(far) == data
    assert near.calls == {"recv", "send"}


async def test_a_server_outlives_clients_that_vanish_before_they_are_accepted():
    loop, listener, greeted = asyncio.get_running_loop(), Counting(), asyncio.Queue()
    listener.bind(("127.0.0.1", 0))
    listener.failures = [ConnectionAbortedError(), BlockingIOError()]
    async with await asyncio.start_server(lambda _, writer: greeted.put_nowait(writer), sock=listener):
        with Counting(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
            await loop.sock_connect(client, ("localhost", listener.getsockname()[1]))
            (await greeted.get()).close()
    assert (listener.failures, client.calls) == ([], {"connect"})


async def test_a_factory_that_fails_closes_its_client_and_is_reported_in_debug_mode(reports):
    loop = asyncio.get_running_loop()
    loop.set_debug(True)
    async with await loop.create_server(lambda: 1 / 0, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        assert await reader.read() == b""
        writer.close()
    assert isinstance(reports.pop()["exception"], ZeroDivisionError)


async def test_a_servers_connection_made_that_raises_is_reported_and_keeps_the_connection(reports):
    loop, notes = asyncio.get_running_loop(), Notes(connection_made=lambda _: 1 / 0)
    async with await loop.create_server(lambda: notes, "127.0.0.1", 0) as server:
        with socket.create_connection(server.sockets[0].getsockname()) as client:
            client.send(b"still")
        await notes.lost
    assert notes.got == b"still" and isinstance(reports.pop()["exception"], ZeroDivisionError)


async def test_a_connection_that_is_cancelled_as_it_is_made_is_closed():
    loop, notes = asyncio.get_running_loop(), Notes(connection_made=lambda _: making.cancel())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        before = open_fds()
        making = asyncio.create_task(loop.create_connection(lambda: notes, *listener.getsockname()))
        await notes.lost
        assert making.cancelled() and open_fds() == before


async def test_a_transport_names_each_mistake():
    loop, (transport, notes, near, far) = asyncio.get_running_loop(), await connected()
    with pytest.raises(TypeError, match="not 'str'"):
        transport.write("text")
    with pytest.raises(ValueError, match=r"high \(1\) must be >= low \(2\)"):
        transport.set_write_buffer_limits(1, 2)
    with pytest.raises(RuntimeError, match="is used by transport"):
        loop.add_reader(near, nothing)
    with pytest.raises(ValueError, match="Invalid file object"):
        loop.add_reader("text", nothing)
    transport.set_write_buffer_limits(low=10)
    assert transport.get_write_buffer_limits() == (10, 40) and transport.can_write_eof()
    far.close()
    await notes.lost


async def test_the_loop_names_each_mistake():
    loop = asyncio.get_running_loop()
    with pytest.raises(TypeError, match="coroutines cannot"):
        loop.add_signal_handler(signal.SIGUSR1, asyncio.sleep)
    with pytest.raises(RuntimeError, match="only once"):
        loop.__init__()
    with tempfile.TemporaryFile() as file, pytest.raises(ValueError, match="only for pipes"):
        await loop.connect_read_pipe(Notes, file)
    with contexts()[1].wrap_socket(socket.socket(), server_hostname="localhost") as secure:
        assert isinstance(secure, ssl.SSLSocket)
        with pytest.raises(TypeError, match="SSLSocket"):
            await loop.sock_recv(secure, 1)
    with pytest.raises(ValueError, match="cannot watch SIGKILL"):
        aio.signals(signal.SIGUSR1, signal.SIGKILL)
    assert not [row for row in aio.native_loop().describe() if row.subject == "SIGUSR1"]


async def test_each_end_of_a_pipe_refuses_the_others_calls_and_debug_mode_tells_its_life(caplog):
    loop, (reader, writer) = asyncio.get_running_loop(), os.pipe()
    loop.set_debug(True)
    caplog.set_level(logging.DEBUG, "asyncio")
    reading, notes = await loop.connect_read_pipe(Notes, io.FileIO(reader))
    writing, _ = await loop.connect_write_pipe(Notes, io.FileIO(writer, "w"))
    with pytest.raises(NotImplementedError, match="only reads"):
        reading.write(b"x")
    with pytest.raises(NotImplementedError, match="only writes"):
        writing.pause_reading()
    reading.pause_reading()
    reading.resume_reading()
    writing.close()
    await notes.lost
    for words in ("Read pipe", "Write pipe", "pauses reading", "resumes reading", "closed by peer"):
        assert words in caplog.text


async def test_a_terminal_whose_other_side_closes_ends_with_its_error_and_no_report():
    master, slave = os.openpty()
    _, notes = await asyncio.get_running_loop().connect_read_pipe(Notes, io.FileIO(master))
    os.close(slave)
    assert (await notes.lost).errno == errno.EIO


async def test_a_wait_for_a_socket_ends_when_its_number_is_given_to_another():
    loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
    near.setblocking(False)
    waiting = asyncio.create_task(loop.sock_recv(near, 1))
    await asyncio.sleep(0)
    os.dup2(far.fileno(), near.fileno())
    loop.add_writer(near, nothing)
    with pytest.raises(OSError, match="closed while being waited for"):
        await waiting
    loop.remove_writer(near)
    near.close(), far.close()


async def test_a_transport_can_be_paused_and_resumed_from_another_thread():
    transport, notes, _, far = await connected(lambda: Notes(data_received=lambda it: it.close()))
    transport.pause_reading()
    far.send(b"x")
    on_thread(transport.resume_reading)
    await notes.lost
    far.close()
    assert notes.got == b"x"


async def test_a_datagram_transport_names_each_mistake(reports):
    loop = asyncio.get_running_loop()
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        fixed, _ = await loop.create_datagram_endpoint(Notes, remote_addr=peer.getsockname())
    with pytest.raises(ValueError, match="Invalid address"):
        fixed.sendto(b"x", ("127.0.0.1", 1))
    with pytest.raises(AttributeError, match="has sendto"):
        fixed.write(b"x")
    fixed.close()
    free, notes = await loop.create_datagram_endpoint(Notes, local_addr=("127.0.0.1", 0))
    free.sendto(b"x", "no address")
    assert isinstance(await notes.lost, TypeError) and "Fatal write error" in reports.pop()["message"]


async def test_a_packet_socket_ends_with_its_peer():
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    near.setblocking(False)
    notes, made = Notes(), asyncio.get_running_loop().create_future()
    asyncio.get_running_loop()._make_datagram_transport(near, notes, None, made)
    far.send(b"last")
    far.close()
    assert await notes.lost is None and notes.got == b"last"


async def test_debug_mode_tells_a_subprocesss_life_and_closing_kills_it(caplog):
    loop = asyncio.get_running_loop()
    loop.set_debug(True)
    caplog.set_level(logging.DEBUG, "asyncio")
    exited, first, second = asyncio.Event(), Mock(), Mock()
    transport, _ = await loop.subprocess_exec(lambda: first, "sleep", "60", stdin=PIPE)
    second.process_exited = exited.set
    transport.set_protocol(second)
    assert transport.get_protocol() is second and not transport.is_closing()
    transport.close()
    await exited.wait()
    assert transport.get_returncode() == -signal.SIGKILL
    for words in ("'sleep' created", "kill <SubprocessTransport", "exited with return code -9"):
        assert words in caplog.text


async def test_a_numeric_name_is_looked_up():
    flags = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    assert await asyncio.get_running_loop().getnameinfo(("127.0.0.1", 80), flags) == ("127.0.0.1", "80")


def test_timers_follow_the_clock_of_a_subclass():
    class Skipping(aio.EventLoop):
        ahead = 0

        def time(self):
            return super().time() + self.ahead

    async def main():
        asyncio.get_running_loop().call_soon(setattr, asyncio.get_running_loop(), "ahead", 3600)
        return await asyncio.sleep(3600, "woken")

    with asyncio.Runner(loop_factory=Skipping) as runner:
        assert runner.run(main()) == "woken"
