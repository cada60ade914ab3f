"""The transports take shortcuts, such as gathering writes and sharing one wire. No program may notice."""

import asyncio
import contextlib
import gc
import io
import os
import select
import socket
import ssl
import sys

import pytest

from reactor import aio
from tests.certificates import contexts
from tests.helpers import WAIT, exit_code, fork, is_readable, on_thread, open_fds

MUCH = 1 << 20  # More than a Unix socket holds.
LOCALHOST = {"server_hostname": "localhost"}


class Notes(asyncio.Protocol):
    """Keeps what it hears. A keyword names a callback, and gives what to do with the transport there."""

    def __init__(self, **acts):
        self.acts, self.calls, self.got = acts, [], bytearray()
        self.lost = asyncio.get_running_loop().create_future()

    def hear(self, name):
        self.calls.append(name)
        return self.acts[name](self.transport) if name in self.acts else None

    def connection_made(self, transport):
        self.transport = transport
        self.hear("connection_made")

    def data_received(self, data):
        self.got += data
        self.hear("data_received")

    def datagram_received(self, data, sender):
        self.data_received(data)

    def eof_received(self):
        return self.hear("eof_received")

    def pause_writing(self):
        self.hear("pause_writing")

    def resume_writing(self):
        self.hear("resume_writing")

    def connection_lost(self, error):
        self.lost.set_result(error)
        self.hear("connection_lost")


class NotesInBuffer(Notes, asyncio.BufferedProtocol):
    def get_buffer(self, hint):
        self.hear("get_buffer")
        self.buffer = bytearray(1000)
        return self.buffer

    def buffer_updated(self, count):
        self.data_received(self.buffer[:count])


def fail(*_):
    raise ValueError("as planned")


async def until(done):
    while not done():
        await asyncio.sleep(0.001)


async def turns(count=10):
    for _ in range(count):
        await asyncio.sleep(0)


async def attach(protocol, sock, **options):
    await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, sock, **options)
    return protocol


async def read_to_end(sock):
    got = bytearray()
    with sock:
        sock.setblocking(False)
        while data := await asyncio.get_running_loop().sock_recv(sock, MUCH):
            got += data
    return got


async def abort(*protocols):
    for protocol in protocols:
        protocol.transport.abort()
        await protocol.lost


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        theirs = socket.create_connection(listener.getsockname(), WAIT)
        return listener.accept()[0], theirs


def await_hang_up(sock):
    poll = select.poll()
    poll.register(sock, select.POLLRDHUP)
    assert poll.poll(WAIT * 1000)


async def secure_pair(server, client, pair=socket.socketpair):
    loop, (ours, theirs), (server_context, client_context) = asyncio.get_running_loop(), pair(), contexts()
    await asyncio.gather(
        attach(server, ours, ssl=server_context),
        loop.create_connection(lambda: client, sock=theirs, ssl=client_context, **LOCALHOST),
    )
    await turns()  # The client takes its session tickets.
    return server, client


async def upgrade(server, client):
    loop, (server_context, client_context) = asyncio.get_running_loop(), contexts()
    server.transport, client.transport = await asyncio.gather(
        loop.start_tls(server.transport, server, server_context, server_side=True),
        loop.start_tls(client.transport, client, client_context, **LOCALHOST),
    )
    await turns()


async def linked(layers, server, client):
    """Two protocols that talk through so many layers of TLS."""
    if layers:
        await secure_pair(server, client)
    else:
        await asyncio.gather(*map(attach, (server, client), socket.socketpair()))
    if layers == 2:
        await upgrade(server, client)
    return server, client


any_layers = pytest.mark.parametrize("layers", [0, 1, 2], ids=["plain", "tls", "tls in tls"])


# Gathering


@any_layers
@pytest.mark.parametrize("way_out", ["raise", "close", "abort"])
async def test_every_way_out_of_a_callback_sends_what_it_wrote(reports, layers, way_out):
    def answer(transport):
        for word in (b"one ", b"two ", b"three"):
            transport.write(word)
        fail() if way_out == "raise" else getattr(transport, way_out)()

    server, client = await linked(layers, Notes(data_received=answer), Notes())
    client.transport.write(b"?")
    await asyncio.gather(server.lost, client.lost)
    assert client.got == b"one two three"
    assert len(reports) == (way_out == "raise")
    reports.clear()


async def test_a_drain_with_no_buffer_allowed_leaves_nothing_behind():
    ours, theirs = socket.socketpair()
    _, writer = await asyncio.open_connection(sock=ours)
    writer.transport.set_write_buffer_limits(0)
    with theirs:
        for word in (b"a", b"b", b"c"):
            writer.write(word)
            await writer.drain()
            assert theirs.recv(9, socket.MSG_DONTWAIT) == word
        writer.close()
        await writer.wait_closed()


@pytest.mark.parametrize("method", ["get_write_buffer_size", "close", "abort"])
async def test_a_forked_child_sends_none_of_its_parents_writes(method):
    ours, theirs = socket.socketpair()
    transport = (await attach(Notes(), ours)).transport

    def in_child():
        transport.get_extra_info("socket")
        with contextlib.suppress(RuntimeError):
            getattr(transport, method)()

    transport.write(b"a")
    transport.write(b"b")
    assert exit_code(fork(in_child)) == 0
    transport.close()
    assert await read_to_end(theirs) == b"ab"


async def test_writes_to_two_transports_of_one_socket_keep_their_order():
    ours, theirs = socket.socketpair()
    protocols = [await attach(Notes(), sock) for sock in (ours, ours.dup())]
    for digit in range(9):
        protocols[digit // 3 % 2].transport.write(b"%d" % digit)
    await abort(*protocols)
    assert await read_to_end(theirs) == b"012345678"


@any_layers
@pytest.mark.parametrize("size", [10, MUCH])
async def test_a_buffer_may_be_used_again_as_soon_as_write_returns(layers, size):
    server, client = await linked(layers, Notes(), Notes())
    buffer = bytearray(size)
    for letter in (b"a", b"b", b"c"):
        buffer[:] = letter * size
        server.transport.write(memoryview(buffer))
    buffer.clear()
    server.transport.close()
    await asyncio.gather(server.lost, client.lost)
    assert client.got == b"a" * size + b"b" * size + b"c" * size


@pytest.mark.parametrize("count", [3, 3000], ids=["with room", "with a backlog"])
async def test_a_write_pipe_keeps_packets_apart(count):
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair(type=socket.SOCK_SEQPACKET)
    transport, _ = await loop.connect_write_pipe(asyncio.Protocol, ours)
    packets = [b"%d" % number for number in range(count)]
    for packet in packets:
        transport.write(packet)
    transport.close()
    with theirs:
        theirs.setblocking(False)
        assert [await loop.sock_recv(theirs, 99) for _ in range(count + 1)] == [*packets, b""]


async def test_a_close_waits_for_what_resume_writing_adds():
    def fill_up(transport):
        while not transport.get_write_buffer_size() and len(added) < 40:
            transport.write(b"x" * 4000)
            added.append(4000)
        transport.write(b"y")

    (ours, theirs), added = socket.socketpair(), []
    protocol = await attach(Notes(resume_writing=fill_up), ours)
    protocol.transport.write(bytes(MUCH))
    protocol.transport.close()
    assert len(await read_to_end(theirs)) == MUCH + sum(added) + protocol.calls.count("resume_writing")


# One call at a time


@any_layers
async def test_pause_writing_comes_after_the_whole_of_writelines(layers):
    server = Notes(pause_writing=lambda transport: (transport.write(b"later"), transport.close()))
    server, client = await linked(layers, server, Notes())
    server.transport.writelines([b"a" * MUCH, b"", b"b" * MUCH])
    await asyncio.gather(server.lost, client.lost)
    assert client.got == b"a" * MUCH + b"b" * MUCH + b"later"


@any_layers
async def test_a_close_in_pause_writing_cuts_no_write_short(layers):
    server, client = await linked(layers, Notes(pause_writing=lambda transport: transport.close()), Notes())
    server.transport.write(bytes(2 * MUCH))
    await asyncio.gather(server.lost, client.lost)
    assert len(client.got) == 2 * MUCH


@any_layers
@pytest.mark.parametrize("kind", [Notes, NotesInBuffer])
async def test_a_scheduled_call_comes_before_the_next_read(layers, kind):
    def schedule(_):
        asyncio.get_running_loop().call_soon(client.calls.append, "scheduled")

    server, client = await linked(layers, Notes(), kind(data_received=schedule))
    server.transport.write(bytes(MUCH // 2))
    await until(lambda: len(client.got) == MUCH // 2)
    await abort(server, client)
    calls = [call for call in client.calls if call in ("data_received", "scheduled")]
    assert calls == ["data_received", "scheduled"] * (len(calls) // 2)


async def test_a_call_that_the_factory_schedules_comes_before_connection_made():
    def factory():
        made.append(Notes(connection_made=lambda transport: transport.close()))
        loop.call_soon(made[0].calls.append, "scheduled")
        return made[0]

    loop, made = asyncio.get_running_loop(), []
    async with await loop.create_server(factory, "127.0.0.1", 0) as server:
        await read_to_end(socket.create_connection(server.sockets[0].getsockname()))
    assert made[0].calls == ["scheduled", "connection_made", "connection_lost"]


@any_layers
@pytest.mark.parametrize("method", ["pause_reading", "close"])
async def test_no_data_follows_a_get_buffer_that_stops_the_reading(layers, method):
    client = NotesInBuffer(get_buffer=lambda transport: getattr(transport, method)())
    server, client = await linked(layers, Notes(), client)
    server.transport.write(b"unwanted")
    await until(lambda: "get_buffer" in client.calls)
    await turns()
    assert not client.got
    await abort(server, client)


@any_layers
@pytest.mark.parametrize("callback", ["get_buffer", "data_received", "eof_received"])
async def test_a_protocol_that_raises_is_reported_and_hears_only_of_the_loss(reports, layers, callback):
    server, client = await linked(layers, Notes(), NotesInBuffer(**{callback: fail}))
    server.transport.write(bytes(5000))
    server.transport.close()
    assert await client.lost is reports.pop()["exception"]
    assert client.calls[-2:] == [callback, "connection_lost"]
    await server.lost


@any_layers
@pytest.mark.parametrize("buffer", [bytearray(), b"read only"])
async def test_a_buffer_that_cannot_be_filled_ends_the_connection(reports, layers, buffer):
    client = NotesInBuffer()
    client.get_buffer = lambda _: buffer
    server, client = await linked(layers, Notes(), client)
    server.transport.write(b"x")
    assert await client.lost is reports.pop()["exception"]
    await server.lost


@any_layers
async def test_get_buffer_may_resize_the_buffer_that_it_lent_before(layers):
    class Grows(NotesInBuffer):
        used = 0

        def get_buffer(self, hint):
            self.got.extend(bytes(self.used + 3000 - len(self.got)))
            return memoryview(self.got)[self.used :]

        def buffer_updated(self, count):
            self.used += count

    server, client = await linked(layers, Notes(), Grows())
    server.transport.write(b"x" * 50_000)
    server.transport.close()
    assert await asyncio.gather(server.lost, client.lost) == [None, None]
    assert client.got[: client.used] == b"x" * 50_000


async def test_a_failure_in_pause_writing_is_reported_and_loses_nothing(reports):
    ours, theirs = socket.socketpair()
    protocol = await attach(Notes(pause_writing=fail), ours)
    protocol.transport.write(bytes(MUCH))
    protocol.transport.close()
    assert len(await read_to_end(theirs)) == MUCH
    assert reports.pop()["message"] == "protocol.pause_writing() failed"


# Beginnings and ends


async def test_a_connect_that_is_cancelled_in_its_first_turn_makes_no_protocol():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        made, loop = [], asyncio.get_running_loop()
        task = asyncio.create_task(loop.create_connection(lambda: made.append(1), *listener.getsockname()))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()
    assert not made


async def test_a_client_that_came_before_the_server_has_no_nagle_delay():
    listener, protocol = socket.create_server(("127.0.0.1", 0)), Notes()
    with socket.create_connection(listener.getsockname()):
        async with await asyncio.get_running_loop().create_server(lambda: protocol, sock=listener):
            await until(lambda: protocol.calls)
            assert protocol.transport.get_extra_info("socket").getsockopt(
                socket.IPPROTO_TCP, socket.TCP_NODELAY
            )
            await abort(protocol)


async def test_an_answer_survives_write_eof_to_a_peer_that_has_reset():
    ours, theirs = tcp_pair()
    protocol = await attach(Notes(), ours)
    protocol.transport.write(b"never read")
    assert is_readable(theirs, WAIT)
    theirs.send(b"the answer")
    theirs.close()
    await_hang_up(ours)
    with contextlib.suppress(OSError):
        protocol.transport.write_eof()
    await protocol.lost
    assert protocol.got == b"the answer"


@pytest.mark.parametrize("is_secure", [False, True], ids=["writelines", "tls"])
async def test_an_answer_survives_one_large_write_to_a_peer_that_has_closed(is_secure):
    """The write goes in pieces, and the first draws a reset."""
    server, client = Notes(), Notes()
    if is_secure:
        await secure_pair(server, client, tcp_pair)
    else:
        await asyncio.gather(*map(attach, (server, client), tcp_pair()))
    client.transport.pause_reading()
    server.transport.write(b"too large")
    await abort(server)
    await_hang_up(client.transport.get_extra_info("socket"))
    client.transport.resume_reading()
    client.transport.writelines([bytes(40_000)] * 9 if not is_secure else [bytes(MUCH)])
    await client.lost
    assert client.got == b"too large"


async def test_the_end_of_input_is_told_once():
    ours, theirs = socket.socketpair()
    protocol = await attach(Notes(eof_received=lambda _: True), ours)
    theirs.close()
    await until(lambda: "eof_received" in protocol.calls)
    protocol.transport.pause_reading()
    protocol.transport.resume_reading()
    await turns()
    await abort(protocol)
    assert protocol.calls == ["connection_made", "eof_received", "connection_lost"]


@any_layers
@pytest.mark.parametrize("method", ["close", "abort"])
async def test_a_close_on_another_thread_takes_effect_on_the_loop(layers, method):
    """A StreamWriter's finaliser does that, wherever the collector runs."""
    server, client = await linked(layers, Notes(), Notes())
    on_thread(getattr(server.transport, method))
    assert await asyncio.gather(server.lost, client.lost) == [None, None]


@any_layers
async def test_a_closed_transport_ignores_what_it_is_asked(layers, caplog):
    server, client = await linked(layers, Notes(), Notes())
    await abort(server, client)
    transport = server.transport
    for method in (transport.pause_reading, transport.resume_reading, transport.close, transport.abort):
        method()
    for _ in range(5):
        transport.writelines([bytes(MUCH)])
    await turns()
    assert not transport.is_reading()
    assert transport.get_write_buffer_size() == 0
    assert "closed" in repr(transport)
    assert server.calls.count("connection_lost") == 1
    assert caplog.messages == ["socket.send() raised exception."]


async def test_a_datagram_sent_just_after_close_still_leaves():
    with socket.socket(type=socket.SOCK_DGRAM) as theirs:
        theirs.bind(("127.0.0.1", 0))
        theirs.settimeout(WAIT)
        transport, protocol = await asyncio.get_running_loop().create_datagram_endpoint(
            Notes, ("127.0.0.1", 0)
        )
        transport.close()
        transport.sendto(bytearray(b"goodbye"), theirs.getsockname())
        await protocol.lost
        transport.sendto(b"too late", theirs.getsockname())
        assert theirs.recv(99) == b"goodbye"
        assert not is_readable(theirs)


def test_a_spawning_task_that_is_collected_ends_quietly(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", (complaints := []).append)
    with contextlib.closing(aio.new_event_loop()) as loop:
        spawning = loop.subprocess_exec(asyncio.SubprocessProtocol, "sleep", "60")

        async def begin_and_drop():
            spawning.send(None)
            spawning.close()  # As the collector does.
            await turns()

        before = open_fds()
        loop.run_until_complete(begin_and_drop())
    gc.collect()
    assert not complaints
    assert open_fds() <= before


# Shared descriptors


@pytest.mark.parametrize("kind", ["pipe", "fifo", "terminal"])
async def test_a_reader_that_loses_the_race_for_a_byte_neither_blocks_nor_changes_flags(kind, tmp_path):
    if kind == "fifo":
        os.mkfifo(tmp_path / "fifo")
        shared, feed = os.open(tmp_path / "fifo", os.O_RDWR), os.open(tmp_path / "fifo", os.O_WRONLY)
    else:
        shared, feed = os.pipe() if kind == "pipe" else os.openpty()[::-1]
    loop, readers = asyncio.get_running_loop(), [Notes(), Notes()]
    for reader in readers:
        await loop.connect_read_pipe(lambda reader=reader: reader, io.FileIO(os.dup(shared)))
    for count in range(1, 4):
        os.write(feed, b"\n")  # Both are woken, and one finds nothing.
        await until(lambda count=count: sum(len(reader.got) for reader in readers) == count)
        assert os.get_blocking(shared)
    await abort(*readers)


async def test_a_device_that_cannot_be_reopened_gets_its_flags_back():
    master, terminal = os.openpty()
    _, protocol = await asyncio.get_running_loop().connect_read_pipe(Notes, io.FileIO(os.dup(master)))
    os.write(terminal, b"x")
    await until(lambda: protocol.got)
    await abort(protocol)
    assert os.get_blocking(master)


# TLS


def refusing_contexts(refuser):
    server, client = contexts()
    if refuser == "server":
        server.verify_mode = ssl.CERT_REQUIRED
        return server, client
    return server, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.mark.parametrize("refuser", ["server", "client"])
@pytest.mark.parametrize("is_upgrade", [False, True], ids=["from the start", "start_tls"])
async def test_a_failed_handshake_sends_its_alert(refuser, is_upgrade):
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
    server, client = refusing_contexts(refuser)
    is_server = refuser == "server"
    context, name = (server, {}) if is_server else (client, LOCALHOST)

    def be_refused():
        theirs.settimeout(WAIT)
        options = LOCALHOST if is_server else {"server_side": True}
        with theirs, (client if is_server else server).wrap_socket(theirs, **options) as sock:
            sock.recv(1)

    refused = loop.run_in_executor(None, be_refused) if not is_upgrade else None
    with pytest.raises(ssl.SSLError):
        if is_upgrade:
            protocol = await attach(Notes(), ours)
            refused = loop.run_in_executor(None, be_refused)
            await loop.start_tls(protocol.transport, protocol, context, server_side=is_server, **name)
        elif is_server:
            await attach(Notes(), ours, ssl=context)
        else:
            await loop.create_connection(Notes, sock=ours, ssl=context, **name)
    with pytest.raises(ssl.SSLError, match="ALERT"):
        await refused


async def test_a_server_sends_the_alert_of_a_failed_handshake_and_reports_it_in_debug_mode(reports):
    loop, (server_context, client_context) = asyncio.get_running_loop(), refusing_contexts("server")
    loop.set_debug(True)
    async with await loop.create_server(Notes, "127.0.0.1", 0, ssl=server_context) as server:
        _, client = await loop.create_connection(Notes, *server.sockets[0].getsockname(), ssl=client_context)
        assert "ALERT" in str(await client.lost)
        await until(lambda: reports)
    assert isinstance(reports.pop()["exception"], ssl.SSLError)


async def test_a_flood_that_comes_with_the_end_of_a_start_tls_handshake_is_held_back():
    loop, (ours, theirs), (server_context, client_context) = (
        asyncio.get_running_loop(),
        socket.socketpair(),
        contexts(),
    )
    reader, writer = await asyncio.open_connection(sock=ours, limit=1000)
    protocol = writer.transport.get_protocol()
    upgrading = asyncio.create_task(
        loop.start_tls(writer.transport, protocol, server_context, server_side=True)
    )
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = client_context.wrap_bio(incoming, outgoing, **LOCALHOST)
    theirs.setblocking(False)
    with pytest.raises(ssl.SSLWantReadError):
        session.do_handshake()
    theirs.send(outgoing.read())
    incoming.write(await loop.sock_recv(theirs, MUCH))
    session.do_handshake()
    session.write(bytes(4 * MUCH))
    flooding = asyncio.create_task(loop.sock_sendall(theirs, outgoing.read()))
    secured = await upgrading
    await turns(200)
    assert not flooding.done()
    assert await reader.readexactly(4 * MUCH) == bytes(4 * MUCH)
    await flooding
    secured.abort()
    await writer.wait_closed()
    theirs.close()


@pytest.mark.parametrize("pair", [socket.socketpair, tcp_pair])
async def test_a_closed_tls_transport_does_not_go_on_downloading(pair):
    server, client = await secure_pair(Notes(), Notes(), pair)
    server.transport.pause_reading()
    client.transport.close()
    sent = 0
    while not client.lost.done():
        assert sent < 32 * MUCH
        if not server.transport.is_closing() and not server.transport.get_write_buffer_size():
            server.transport.write(bytes(65536))
            sent += 65536
        await asyncio.sleep(0.001)
    assert client.lost.result() is None
    assert not client.got
    await abort(server)


@pytest.mark.parametrize("layers", [0, 1])
async def test_closing_the_transport_beneath_ends_a_tls_close_without_the_peer(layers):
    server, client = await linked(layers, Notes(), Notes())
    beneath = client.transport
    await upgrade(server, client)
    server.transport.pause_reading()
    client.transport.close()
    beneath.close()
    assert await client.lost is None
    await abort(server)


async def test_the_transport_beneath_tls_still_pauses_resumes_and_aborts():
    server, client = await linked(0, Notes(), Notes())
    beneath = client.transport
    await upgrade(server, client)
    beneath.pause_reading()
    server.transport.write(b"x")
    await turns()
    assert not beneath.is_reading()
    assert not client.got
    beneath.resume_reading()
    await until(lambda: client.got)
    beneath.abort()
    assert await asyncio.gather(server.lost, client.lost) == [None, None]


@pytest.mark.parametrize("layers", [1, 2])
async def test_tls_ends_without_an_error_when_the_peer_just_closes(layers):
    server, client = await linked(layers, Notes(), Notes())
    await abort(server)
    assert await client.lost is None


@pytest.mark.parametrize("layers", [1, 2])
async def test_tls_input_and_its_end_wait_for_the_end_of_a_pause(layers):
    server, client = await linked(layers, Notes(), NotesInBuffer())
    client.transport.pause_reading()
    server.transport.write(bytes(9000))
    await abort(server)
    await turns()
    assert client.calls == ["connection_made"]
    client.transport.resume_reading()
    assert await client.lost is None
    assert len(client.got) == 9000


async def test_a_tls_client_that_pauses_at_once_still_completes_the_handshake():
    client = Notes(connection_made=lambda transport: transport.pause_reading())
    await abort(*await secure_pair(Notes(), client))


async def test_a_damaged_tls_record_is_an_error_after_the_data_before_it():
    server, client = await secure_pair(Notes(), Notes())
    server.transport.write(b"sound")
    os.write(server.transport.get_extra_info("socket").fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
    assert isinstance(await client.lost, ssl.SSLError)
    assert client.got == b"sound"
    assert "ALERT" in str(await server.lost)


async def test_a_start_tls_that_is_refused_leaves_the_connection_as_it_was():
    loop = asyncio.get_running_loop()
    server, client = await linked(0, Notes(), Notes())
    with pytest.raises(ValueError, match="positive"):
        await loop.start_tls(client.transport, client, contexts()[1], ssl_handshake_timeout=0, **LOCALHOST)
    client.transport.write(b"plain")
    client.transport.close()
    with pytest.raises(ConnectionResetError):
        await loop.start_tls(client.transport, client, contexts()[1], **LOCALHOST)
    await server.lost
    assert server.got == b"plain"


# sendfile


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(b"f" * MUCH)
    with open(tmp_path / "file", "rb") as opened:
        yield opened


@any_layers
async def test_what_is_refused_during_a_sendfile_does_not_disturb_it(layers, file):
    loop = asyncio.get_running_loop()
    server, client = await linked(layers, Notes(), Notes())
    client.transport.pause_reading()
    server.transport.write(bytes(MUCH))
    sending = asyncio.create_task(loop.sendfile(server.transport, file))
    await turns()
    with pytest.raises(RuntimeError):
        await loop.sendfile(server.transport, file)
    with pytest.raises(RuntimeError):
        server.transport.write(b"x")
    client.transport.resume_reading()
    assert await sending == MUCH
    server.transport.close()
    await asyncio.gather(server.lost, client.lost)
    assert client.got == bytes(MUCH) + b"f" * MUCH


@pytest.mark.parametrize("method", ["close", "abort"])
async def test_a_tls_sendfile_that_is_cut_short_raises(method, file):
    server, client = await secure_pair(Notes(), Notes())
    client.acts["data_received"] = lambda _: getattr(server.transport, method)()
    with pytest.raises(ConnectionError):
        await asyncio.get_running_loop().sendfile(server.transport, file)
    await asyncio.gather(server.lost, client.lost)


@pytest.mark.parametrize("method", ["close", "abort"])
async def test_a_sendfile_that_waits_for_room_ends_with_its_transport(method, file):
    server, client = await linked(0, Notes(), Notes())
    client.transport.pause_reading()
    sending = asyncio.create_task(asyncio.get_running_loop().sendfile(server.transport, file))
    await turns()
    getattr(server.transport, method)()
    with pytest.raises(ConnectionError):
        await sending
    await abort(server, client)


async def test_a_sendfile_after_write_eof_is_refused_and_the_input_goes_on(file):
    server, client = await linked(0, Notes(), Notes(eof_received=lambda _: True))
    server.transport.write_eof()
    with pytest.raises(RuntimeError, match="write_eof"):
        await asyncio.get_running_loop().sendfile(server.transport, file)
    client.transport.write(b"still heard")
    client.transport.close()
    assert await server.lost is None
    assert server.got == b"still heard"
