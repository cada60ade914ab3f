"""Our transports: whole bytes and legal callbacks under any schedule, hostile peers, and asyncio's faults."""

import _thread
import asyncio
import contextlib
import errno
import gc
import os
import random
import re
import signal
import socket
import ssl
import subprocess
import threading
import time

import pytest

import reactor
from reactor import aio
from tests.certificates import contexts
from tests.helpers import WAIT, exit_code, fork, nothing, open_fds, resident_bytes, signal_set
from tests.seccomp import refuse

running = asyncio.get_running_loop
HOST = "127.0.0.1"
with_and_without_tls = pytest.mark.parametrize("tls", [False, True])


class Recorder(asyncio.Protocol):
    """`log` has a letter for each callback: made, data, eof, pause, resume and lost."""

    def __init__(self):
        self.log, self.data = "", bytearray()
        self.made, self.lost = running().create_future(), running().create_future()

    def connection_made(self, transport):
        self.log += "m"
        self.transport = transport
        self.made.set_result(None)

    def data_received(self, data):
        assert self.transport.is_reading()
        self.log += "d"
        self.data += data

    def eof_received(self):
        self.log += "e"

    def pause_writing(self):
        self.log += "p"

    def resume_writing(self):
        self.log += "r"

    def connection_lost(self, error):
        self.log += "l"
        self.lost.set_result(error)


class BufferedRecorder(Recorder, asyncio.BufferedProtocol):
    def get_buffer(self, hint):
        self.buffer = bytearray(random.choice([1000, 20_000, 300_000]))
        return self.buffer

    def buffer_updated(self, count):
        self.data_received(self.buffer[:count])


async def connected(tls, kinds=(Recorder, Recorder), **options):
    server_context, client_context = contexts() if tls else (None, None)
    far = kinds[1]()
    server = await running().create_server(lambda: far, HOST, 0, ssl=server_context)
    address = server.sockets[0].getsockname()
    _, near = await running().create_connection(kinds[0], *address, ssl=client_context, **options)
    await far.made
    server.close()
    return near, far


async def meddle(rng, end, sent):
    """Writes in every way, with pauses of reading and changes of limits between."""
    for _ in range(rng.randrange(40)):
        step, data = rng.random(), rng.randbytes(rng.choice([0, 1, 100, 3000, 5000, 70_000, 600_000]))
        if end.transport.is_closing():
            break
        if step < 0.45:
            mutable = bytearray(data)
            end.transport.write(rng.choice([data, mutable, memoryview(mutable), memoryview(data)]))
            mutable[:] = bytes(len(data))
            sent += data
        elif step < 0.55:
            end.transport.writelines([data[:7], b"", bytearray(data[7:])])
            sent += data
        elif step < 0.7:
            rng.choice([end.transport.pause_reading, end.transport.resume_reading])()
        elif step < 0.75:
            end.transport.set_write_buffer_limits(rng.choice([0, 1000, 1_000_000]))
        else:
            await asyncio.sleep(0)
    end.transport.resume_reading()


@with_and_without_tls
@pytest.mark.parametrize("seed", range(4))
async def test_bytes_arrive_whole_and_callbacks_come_in_a_legal_order(tls, seed):
    random.seed(seed)
    rng, before = random.Random(seed), open_fds()
    for _ in range(15):
        ends = await connected(tls, rng.choices([Recorder, BufferedRecorder], k=2))
        for end in ends:
            end.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 70_000)
        sent = bytearray(), bytearray()
        await asyncio.gather(*[meddle(rng, *both) for both in zip(ends, sent, strict=True)])
        ending = rng.choice(["close", "abort"])
        while ending == "close" and len(ends[0].data) < len(sent[1]):  # Input after a close resets TCP.
            await asyncio.sleep(0)
        getattr(ends[0].transport, ending)()
        errors = [await end.lost for end in ends]
        for end, expected in zip(ends, reversed(sent), strict=True):
            assert end.data == (expected if ending == "close" else expected[: len(end.data)])
            assert re.fullmatch("md*e?l", re.sub("[pr]", "", end.log)) and end.log[-1] == "l"
            assert re.fullmatch("(pr)*p?", re.sub("[^pr]", "", end.log))
        assert errors == [None, None] or ending == "abort"
    assert open_fds() == before


async def test_later_small_writes_of_a_callback_leave_together_when_it_ends_or_raises(reports):
    near, far = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    transport, _ = await running().create_connection(asyncio.Protocol, sock=near)
    seen = []

    def write():
        for piece in (b"a", b"b", b"c"):
            transport.write(piece)
        seen.append(far.recv(10))
        raise KeyError

    with far:
        running().call_soon(write)
        running().call_soon(lambda: seen.append(far.recv(10)))
        await asyncio.sleep(0)
        transport.write(b"d"), transport.write(b"e")
        assert exit_code(fork(aio.native_loop().close)) == 0
        transport.abort()
        assert [*seen, far.recv(10)] == [b"a", b"bc", b"de"] and reports.pop()


@with_and_without_tls
async def test_a_peer_that_never_reads_pauses_the_writer_and_holds_no_copy(tls):
    near, far = await connected(tls, **{"ssl_shutdown_timeout": 0.05} if tls else {})
    far.transport.pause_reading()
    before, block = resident_bytes(), bytes(100_000)
    while "p" not in near.log:
        near.transport.write(block)
        await asyncio.sleep(0)
    assert near.transport.get_write_buffer_size() < 700_000 and resident_bytes() - before < 8 << 20
    near.transport.close() if tls else near.transport.abort()
    assert isinstance(await near.lost, TimeoutError if tls else type(None))
    far.transport.abort()


async def against(peer):
    """What a TLS client gets from a server that does `peer(socket)` on a thread."""
    with socket.create_server((HOST, 0)) as server:

        def serve():
            with contextlib.suppress(OSError), server.accept()[0] as sock:
                peer(sock)

        (thread := threading.Thread(target=serve)).start()
        options = {"ssl": contexts()[1], "ssl_handshake_timeout": 0.5}
        try:
            _, protocol = await running().create_connection(Recorder, *server.getsockname(), **options)
            outcome = type(await protocol.lost), protocol.log, bytes(protocol.data)
        except OSError as error:
            outcome = type(error)
        await asyncio.to_thread(thread.join)
        return outcome


def trickle(sock):
    for byte in b"\x16\x03\x03\x10\x00" + bytes(4000):
        sock.send(bytes([byte]))
        time.sleep(0.01)


def after_the_handshake(raw):
    def peer(sock):
        with contexts()[0].wrap_socket(sock, server_side=True) as secured:
            secured.send(b"hello")
            time.sleep(0.05)  # asyncio drops what it has decrypted in the read that fails.
            os.write(secured.fileno(), raw)
            socket.socket.shutdown(secured, socket.SHUT_WR)
            os.read(secured.fileno(), 1000)

    return peer


PEERS = {
    "trickles": trickle,
    "garbage": lambda sock: (sock.recv(9999), sock.send(b"HTTP/1.1 400 What?\r\n\r\n"), sock.recv(1)),
    "hangs up": lambda sock: sock.recv(9999),
    "cuts it short": after_the_handshake(b""),
    "cuts a record short": after_the_handshake(b"\x17\x03\x03\x00\x40half"),
    "garbles a record": after_the_handshake(b"\x17\x03\x03\x00\x40" + bytes(64)),
}


@pytest.mark.parametrize("peer", PEERS)
def test_a_bad_tls_peer_gives_what_asyncio_gives(peer):
    contexts()
    assert aio.run(against(PEERS[peer])) == asyncio.run(against(PEERS[peer]))


async def test_a_server_forgets_clients_that_trickle_or_send_garbage():
    before = open_fds()
    options = {"ssl": contexts()[0], "ssl_handshake_timeout": 0.05}
    async with await running().create_server(Recorder, HOST, 0, **options) as server:
        for opening in (b"", b"\x16\x03", b"GET / HTTP/1.1\r\n\r\n"):
            transport, client = await running().create_connection(Recorder, *server.sockets[0].getsockname())
            transport.write(opening)
            await client.lost
    await asyncio.sleep(0)
    assert open_fds() == before


async def test_tls_inside_tls_with_output_that_waits_at_the_close():
    ends, (server_context, client_context) = await connected(True), contexts()
    ends[0].transport, ends[1].transport = await asyncio.gather(
        running().start_tls(ends[0].transport, ends[0], client_context, server_hostname="localhost"),
        running().start_tls(ends[1].transport, ends[1], server_context, server_side=True),
    )
    ends[1].transport.pause_reading()
    ends[0].transport.write(data := os.urandom(20_000_000))
    ends[0].transport.close()
    ends[1].transport.resume_reading()
    assert [await end.lost for end in ends] == [None, None] and ends[1].data == data


async def test_a_contexts_own_kind_of_ssl_object_does_the_writing():
    class Shouting(ssl.SSLObject):
        def write(self, data):
            return super().write(bytes(data).upper())

    (server_context, context), heard = contexts(), Recorder()
    context.sslobject_class = Shouting
    async with await running().create_server(lambda: heard, HOST, 0, ssl=server_context) as server:
        client, _ = await running().create_connection(Recorder, *server.sockets[0].getsockname(), ssl=context)
        client.write(b"quiet")
        client.close()
        await heard.lost
    assert heard.data == b"QUIET"


async def test_a_wrong_certificate_is_refused():
    async with await running().create_server(Recorder, HOST, 0, ssl=contexts()[0]) as server:
        address = server.sockets[0].getsockname()
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            await asyncio.open_connection(*address, ssl=contexts()[1], server_hostname="other.test")


@with_and_without_tls
async def test_a_native_run_holds_a_transports_callbacks_back(tls):
    near, far = await connected(tls)
    near.transport.write(b"x")
    reactor.Timer(aio.native_loop(), nothing).start(0.01)
    aio.native_loop().run()
    assert not far.data
    near.transport.close()
    assert await far.lost is await near.lost is None and far.data == b"x"


async def test_an_accept_that_keeps_failing_is_reported_once_and_does_not_spin(reports):
    async with await running().create_server(Recorder, HOST, 0) as server:
        with socket.create_connection(server.sockets[0].getsockname()):
            refuse("accept4", code=errno.EACCES)
            await asyncio.sleep(0.25)
    assert reports.pop()["exception"].errno == errno.EACCES and aio.native_loop().stats.turns < 30


@pytest.mark.parametrize("turns", range(4))
async def test_closing_a_server_during_an_accept_strands_nothing(turns):
    before = open_fds()
    server = await asyncio.start_server(lambda _, writer: writer.close(), HOST, 0)
    with socket.create_connection(server.sockets[0].getsockname()):
        for _ in range(turns):
            await asyncio.sleep(0)
        server.close()
        await asyncio.sleep(0.01)
    assert open_fds() == before


@pytest.mark.parametrize("turns", range(3))
@pytest.mark.parametrize("call", ["sock_recv", "sock_recvfrom", "sock_accept"])
async def test_a_cancelled_sock_call_has_taken_nothing(call, turns):
    with socket.create_server((HOST, 0)) as listener, socket.socket() as far, contextlib.ExitStack() as socks:
        if call != "sock_accept":
            far.connect(listener.getsockname())
        sock = listener if call == "sock_accept" else socks.enter_context(listener.accept()[0])
        sock.setblocking(False)
        arguments = [sock] if call == "sock_accept" else [sock, 9]
        first = asyncio.create_task(getattr(running(), call)(*arguments))
        await asyncio.sleep(0)
        far.connect(listener.getsockname()) if call == "sock_accept" else far.send(b"x")
        for _ in range(turns):
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        result = await getattr(running(), call)(*arguments) if first.cancelled() else first.result()
        assert socks.enter_context(result[0]) if call == "sock_accept" else b"x" in (result, result[0])


@pytest.mark.parametrize("busy", ["sock_recv", "sock_recv_into", "sock_sendall"])
async def test_a_socket_that_is_always_ready_starves_no_timer(busy):
    near, far = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    fired = asyncio.Event()
    running().call_later(0.002, fired.set)
    with near, far:
        while not fired.is_set():
            if busy == "sock_sendall":
                await running().sock_sendall(near, b"x"), far.recv(1)
            else:
                (
                    far.send(b"x"),
                    await getattr(running(), busy)(near, 1 if busy == "sock_recv" else bytearray(1)),
                )


async def test_a_socket_may_be_closed_and_its_number_reused_right_after_a_wait():
    for _ in range(3):
        near, far = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        with near, far:
            running().call_soon(far.send, b"x")
            assert await running().sock_recv(near, 9) == b"x"


async def test_a_connect_to_a_full_unix_backlog_waits(tmp_path):
    with socket.create_server(f"{tmp_path}/s", family=socket.AF_UNIX, backlog=0) as listener:
        first, _ = await running().create_unix_connection(Recorder, tmp_path / "s")
        second = asyncio.create_task(running().create_unix_connection(Recorder, tmp_path / "s"))
        assert not (await asyncio.wait([second], timeout=0.03))[0]
        listener.accept()[0].close()
        assert (await second)[0].get_extra_info("peername") == f"{tmp_path}/s"
        first.close(), second.result()[0].close()


@pytest.mark.parametrize("make", [os.pipe, os.openpty])
async def test_a_shared_pipe_is_never_left_non_blocking(make):
    reader, writer = make()
    files = open(os.dup(reader), "rb", 0), open(os.dup(writer), "wb", 0)  # noqa: SIM115
    incoming, heard = await running().connect_read_pipe(Recorder, files[0])
    outgoing, _ = await running().connect_write_pipe(Recorder, files[1])
    outgoing.write(b"x" * 300_000)
    while len(heard.data) < 300_000:
        assert os.get_blocking(writer)
        assert os.get_blocking(reader) or make is os.openpty  # A master cannot be opened again.
        await asyncio.sleep(0)
    incoming.close(), outgoing.close()
    assert os.get_blocking(reader)
    await heard.lost


async def test_dev_null_ends_at_once_and_takes_anything():
    _, heard = await running().connect_read_pipe(Recorder, open(os.devnull, "rb"))  # noqa: SIM115
    outgoing, writer = await running().connect_write_pipe(Recorder, open(os.devnull, "wb"))  # noqa: SIM115
    outgoing.write(b"x"), outgoing.close()
    assert await heard.lost is await writer.lost is None and heard.log == "mel"


async def test_an_unclosed_transport_is_closed_by_the_collector_with_a_warning():
    before = open_fds()
    for end in await connected(False):
        end.transport.pause_reading()
    with pytest.warns(ResourceWarning) as warned:
        del end
        await asyncio.sleep(0)
        gc.collect()
    assert open_fds() == before and "unclosed transport" in " ".join(str(each.message) for each in warned)


@pytest.mark.parametrize("interrupt", [_thread.interrupt_main, lambda: signal.raise_signal(signal.SIGINT)])
def test_an_interrupt_from_a_thread_wakes_the_loop(interrupt):
    async def main():
        threading.Timer(0.02, interrupt).start()
        await asyncio.sleep(10 * WAIT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    pytest.raises(KeyboardInterrupt, aio.run, main())


def test_timers_follow_a_replaced_clock():
    async def main():
        loop, real = running(), running().time
        hour = asyncio.create_task(asyncio.sleep(3600))
        await asyncio.sleep(0)
        loop.time = lambda: real() + 3600
        await hour
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await asyncio.sleep(WAIT)

    aio.run(main())


def test_nest_asyncio_is_refused_and_the_loop_still_works():
    def run_forever(self): ...

    run_forever.__module__ = "nest_asyncio"
    pytest.raises(RuntimeError, setattr, aio.EventLoop, "run_forever", run_forever).match("nest_asyncio")
    assert aio.run(asyncio.sleep(0, "works")) == "works"


async def outcome_of(*argv, **options):
    try:
        child = await asyncio.create_subprocess_exec(*argv, stdout=subprocess.PIPE, **options)
    except (OSError, ValueError, KeyError) as error:
        return type(error), getattr(error, "filename", None)
    return (await child.communicate())[0], child.returncode


@pytest.mark.parametrize(
    ("argv", "options"),
    [
        (["ls", "/proc/self/fd"], {}),
        (["ls", "/proc/self/fd"], {"close_fds": False}),
        (["ls", "/proc/self/fd"], {"pass_fds": [41]}),
        (["grep", "Sig[BI]", "/proc/self/status"], {}),
        (["grep", "Sig[BI]", "/proc/self/status"], {"restore_signals": False}),
        (
            ["named", "-c", "echo $0 $A; umask; pwd"],
            {"executable": "sh", "env": {"A": "b"}, "umask": 0o27, "cwd": "/"},
        ),
        (["sh", "-c", "echo oops >&2"], {"stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}),
        (["id"], {"user": "nobody", "group": 65534, "extra_groups": [1]}),
        (["no-such-program"], {}),
        (["/etc/passwd"], {}),
        (["true"], {"cwd": "/no/such"}),
        (["true", "\0"], {}),
    ],
)
def test_a_subprocess_starts_as_under_asyncio(argv, options):
    os.dup2(0, 40), os.dup2(0, 41, inheritable=False)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    strategy = "signalfd" if "\0" in argv else "signalfd-only"  # A real Popen is asked to refuse that one.
    ours = aio.run(outcome_of(*argv, **options), signals=strategy)  # Before asyncio starts a thread.
    theirs = asyncio.run(outcome_of(*argv, **options))
    libcs_own = re.compile(r"(?<=SigIgn:\\t0000000)[0-3][08]")  # It may leave signals 32 to 34 ignored.
    assert repr(ours) == libcs_own.sub("00", repr(theirs))
    assert signal.SIGCHLD not in signal_set("SigCgt")
