"""Streams gather their writes, and service objects work in batches. No program may notice."""

import contextlib
import os
import socket
import ssl
import termios
import threading
import time
import tty
from subprocess import PIPE

import pytest

import reactor
from reactor.service import Datagram, Listener, Process, RunQueue, Stream, connect
from tests.certificates import contexts
from tests.helpers import WAIT, await_zombie, exit_code, fork, is_readable, nothing, on_thread, run_until

LOOPBACK = ("127.0.0.1", 0)
MUCH = 1 << 20  # More than a Unix socket holds.


def linked(loop, is_secure):
    """A server's stream and its client's."""
    server, client = contexts() if is_secure else (None, None)
    accepted, connected = [], []
    with Listener(loop, LOOPBACK, lambda _, stream: accepted.append(stream), ssl=server) as listener:
        connect(loop, listener.address, lambda stream, _: connected.append(stream), ssl=client)
        run_until(loop, lambda: accepted and connected)
    return accepted[0], connected[0]


@pytest.fixture(params=["plain", "tls"])
def streams(loop, request):
    pair = linked(loop, request.param == "tls")
    yield pair
    for stream in pair:
        stream.abort()


@pytest.fixture
def closing():
    """Closes what it is given, when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda resource: stack.enter_context(contextlib.closing(resource))


def keep_in(pieces):
    return lambda _, piece: pieces.append(piece)


# Batches. Each of these makes five things ready at once, for which `hear(number)` is to be called in order.


def batch_of_pieces(read, is_secure=False):
    def begin(loop, hear, closing):
        sender, receiver = map(closing, linked(loop, is_secure))
        sender.write(b"0\n1\n2\n3\n4\n")
        read(receiver, lambda _, piece: hear(int(piece)))

    return begin


def read_small_chunks(stream, callback):
    stream.limit = 2
    stream.read_chunks(callback)


def batch_of_packets(loop, hear, closing):
    ours, theirs = map(closing, socket.socketpair(type=socket.SOCK_SEQPACKET))
    for number in range(5):
        theirs.send(b"%d" % number)
    closing(Stream(loop, ours)).read_chunks(lambda _, packet: hear(int(packet)))


def batch_of_clients(loop, hear, closing):
    def greet(_, stream):
        number = ports.index(stream.file.getpeername()[1])
        stream.abort()
        hear(number)

    address = closing(Listener(loop, LOOPBACK, greet)).address
    ports = [closing(socket.create_connection(address)).getsockname()[1] for _ in range(5)]


def batch_of_datagrams(loop, hear, closing):
    address = closing(Datagram(loop, LOOPBACK, lambda _, data, sender: hear(int(data)))).address
    for number in range(5):  # Only new senders make a batch.
        closing(socket.socket(type=socket.SOCK_DGRAM)).sendto(b"%d" % number, address)


def batch_of_tasks(loop, hear, closing):
    queue = RunQueue(loop, 5)
    for number in range(5):
        queue.add(lambda task, number=number: (task.complete(), hear(number)))


def batch_of_last_words(loop, hear, closing):
    process = Process(loop, ["seq", "0", "3"], lambda *_: hear(4), stdout=PIPE)
    closing(process.stdout).read_lines(lambda _, line: hear(int(line)))
    await_zombie(process.pid)


BATCHES = {
    "lines": batch_of_pieces(Stream.read_lines),
    "records": batch_of_pieces(lambda stream, callback: stream.read_exactly(2, callback)),
    "tls lines": batch_of_pieces(Stream.read_lines, is_secure=True),
    "tls chunks": batch_of_pieces(read_small_chunks, is_secure=True),
    "packets": batch_of_packets,
    "clients": batch_of_clients,
    "datagrams": batch_of_datagrams,
    "tasks": batch_of_tasks,
    "a process's last words": batch_of_last_words,
}
any_batch = pytest.mark.parametrize("begin", BATCHES.values(), ids=BATCHES)


@any_batch
def test_a_stop_holds_after_the_current_callback_and_the_next_run_goes_on(loop, closing, begin):
    heard = []
    begin(loop, lambda number: (heard.append(number), loop.stop()), closing)
    for count in range(1, 6):
        loop.run()
        assert heard == list(range(count))


@any_batch
@pytest.mark.parametrize("last", [0, 3])
def test_closing_the_loop_holds_after_the_current_callback(closing, begin, last):
    loop, heard = reactor.Loop(), []
    begin(loop, lambda number: (heard.append(number), number == last and loop.close()), closing)
    loop.run()
    assert heard == list(range(last + 1))


@any_batch
def test_an_exception_in_a_batch_loses_none_of_the_rest(loop, closing, begin):
    def hear(number):
        heard.append(number)
        raise KeyError(number)

    heard = []
    begin(loop, hear, closing)
    for count in range(1, 6):
        with pytest.raises(KeyError):
            loop.run()
        assert heard == list(range(count))


def test_a_stop_at_the_last_line_holds_the_end_of_input_back(loop, streams):
    (sender, receiver), heard = streams, []
    sender.write(b"last\n")
    sender.close()
    receiver.on_eof = lambda stream: (heard.append("the end"), stream.close())
    receiver.read_lines(lambda _, line: (heard.append(line), loop.stop()))
    loop.run()
    assert heard == [b"last\n"]
    loop.run()
    assert heard == [b"last\n", "the end"]


@pytest.mark.parametrize("method", ["pause_reading", "close", "abort"])
def test_a_stream_that_stops_reading_in_a_batch_delivers_no_more(loop, streams, method):
    (sender, receiver), heard = streams, []
    sender.write(b"line\n" * 9)
    receiver.read_lines(lambda stream, line: (heard.append(line), getattr(stream, method)()))
    run_until(loop, lambda: heard)
    for _ in range(5):
        loop.run_once(0)
    assert len(heard) == 1


@pytest.mark.parametrize("method", ["pause", "close"])
def test_a_listener_that_stops_in_a_batch_accepts_no_more(loop, closing, method):
    def greet(listener, stream):
        heard.append(closing(stream))
        getattr(listener, method)()

    heard, listener = [], closing(Listener(loop, LOOPBACK, greet))
    for _ in range(3):
        closing(socket.create_connection(listener.address))
    run_until(loop, lambda: heard)
    loop.run_once(0)
    assert len(heard) == 1


# Gathering


@pytest.mark.parametrize("way_out", ["raise", "close", "abort", "write_eof", "stop"])
def test_every_way_out_of_a_callback_sends_what_it_wrote(loop, streams, way_out):
    def answer():
        for word in (b"one ", b"two ", b"three"):
            sender.write(word)
        if way_out == "raise":
            raise KeyError
        getattr(loop if way_out == "stop" else sender, way_out)()

    (sender, receiver), pieces = streams, []
    loop.call_soon(answer)
    with contextlib.suppress(KeyError):
        loop.run_once(0)
    receiver.read_chunks(keep_in(pieces))
    run_until(loop, lambda: b"".join(pieces) == b"one two three")


def test_closing_the_loop_in_a_callback_sends_what_it_wrote(closing):
    loop, (ours, theirs) = reactor.Loop(), map(closing, socket.socketpair())
    stream = closing(Stream(loop, ours))
    loop.call_soon(lambda: (stream.write(b"a"), stream.write(b"b"), loop.close()))
    loop.run()
    assert theirs.recv(9) == b"ab"


def test_a_forked_child_sends_none_of_its_parents_writes(loop, closing):
    def write_and_fork():
        stream.write(b"a")
        stream.write(b"b")
        assert exit_code(fork(lambda: stream.file and stream.unsent)) == 0

    ours, theirs = map(closing, socket.socketpair())
    stream = closing(Stream(loop, ours))
    loop.call_soon(write_and_fork)
    loop.run()
    assert theirs.recv(9) == b"ab"


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_two_streams_on_one_file_keep_the_order_of_their_writes(loop, kind):
    def write():
        for digit in range(9):
            pair[digit // 3 % 2].write(b"%d" % digit)
        for stream in pair:
            stream.close()

    reader, writer = os.pipe() if kind == "pipe" else (sock.detach() for sock in socket.socketpair())
    pair = Stream(loop, writer), Stream(loop, os.dup(writer))
    loop.call_soon(write)
    loop.run()
    assert os.read(reader, 99) == b"012345678"


def test_nothing_is_gathered_beyond_the_high_watermark(loop, closing):
    def write():
        for word in (b"a", b"b", b"c"):
            assert stream.write(word)
            assert theirs.recv(9, socket.MSG_DONTWAIT) == word

    ours, theirs = map(closing, socket.socketpair())
    stream = closing(Stream(loop, ours))
    stream.set_watermarks(0, 0)
    loop.call_soon(write)
    loop.run()


# Packets

any_packets = pytest.mark.parametrize("kind", [socket.SOCK_SEQPACKET, socket.SOCK_DGRAM])


@any_packets
@pytest.mark.parametrize("count", [4, 2000], ids=["with room", "with a backlog"])
def test_each_write_to_a_packet_socket_is_one_message(loop, closing, kind, count):
    sender, receiver = (closing(Stream(loop, sock)) for sock in socket.socketpair(type=kind))
    sent, got = [b"%d" % number for number in range(count)], []
    loop.call_soon(lambda: [sender.write(message) for message in sent])
    receiver.read_chunks(keep_in(got))
    run_until(loop, lambda: len(b"".join(got)) == len(b"".join(sent)))
    assert got == sent


@any_packets
@pytest.mark.parametrize("read", [Stream.read_chunks, Stream.read_lines])
def test_a_message_beyond_the_limit_loses_no_bytes(loop, closing, kind, read):
    (ours, theirs), message, pieces = map(closing, socket.socketpair(type=kind)), b"a line\n" * 900, []
    stream = closing(Stream(loop, ours))
    stream.limit = 100
    theirs.send(message)
    read(stream, keep_in(pieces))
    run_until(loop, lambda: b"".join(pieces) == message)
    assert pieces == ([message] if read is Stream.read_chunks else message.splitlines(keepends=True))


@any_packets
def test_an_empty_message_is_not_the_end_of_input(loop, closing, kind):
    (ours, theirs), got = map(closing, socket.socketpair(type=kind)), []
    stream = closing(Stream(loop, ours)).read_chunks(keep_in(got))
    for message in (b"", b"after"):
        theirs.send(message)
    run_until(loop, lambda: got)
    assert got == [b"after"]
    assert not stream.at_eof


def test_a_packet_stream_ends_after_its_peers_last_message(loop):
    (ours, theirs), got = socket.socketpair(type=socket.SOCK_SEQPACKET), []
    stream = Stream(loop, ours).read_chunks(keep_in(got))
    with theirs:
        for message in (b"a", b"", b"b"):
            theirs.send(message)
    loop.run()
    assert got == [b"a", b"b"]
    assert stream.closed


def test_a_datagram_on_a_packet_socket_hears_once_that_its_peer_has_closed(loop):
    (ours, theirs), got, errors = socket.socketpair(type=socket.SOCK_SEQPACKET), [], []
    with Datagram(loop, ours, lambda _, data, sender: got.append(data), on_error=keep_in(errors)):
        with theirs:
            theirs.send(b"last")
        loop.run()
    assert got == [b"last"]
    assert [type(error) for error in errors] == [ConnectionResetError]


# Shared descriptors


@pytest.mark.parametrize("kind", ["pipe", "fifo", "terminal"])
def test_a_reader_that_loses_the_race_for_a_byte_neither_blocks_nor_changes_flags(
    loop, closing, kind, tmp_path
):
    if kind == "fifo":
        os.mkfifo(tmp_path / "fifo")
        shared, feed = os.open(tmp_path / "fifo", os.O_RDWR), os.open(tmp_path / "fifo", os.O_WRONLY)
    else:
        shared, feed = os.pipe() if kind == "pipe" else os.openpty()[::-1]
    got = []
    for _ in range(2):
        closing(Stream(loop, os.dup(shared))).read_chunks(keep_in(got))
    for count in range(1, 4):
        os.write(feed, b"\n")  # Both are woken, and one finds nothing.
        run_until(loop, lambda count=count: len(got) == count)
        assert os.get_blocking(shared)


def test_a_full_fifo_neither_blocks_its_writer_nor_changes_flags(loop, closing, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    shared, pieces = os.open(tmp_path / "fifo", os.O_RDWR), []
    assert not closing(Stream(loop, os.dup(shared))).write(bytes(MUCH))
    assert os.get_blocking(shared)
    closing(Stream(loop, shared)).read_chunks(keep_in(pieces))
    run_until(loop, lambda: sum(map(len, pieces)) == MUCH)


def test_a_quiet_terminal_that_never_blocks_has_not_ended(loop, closing):
    (keyboard, terminal), got = os.openpty(), []
    tty.setraw(terminal)
    settings = termios.tcgetattr(terminal)
    settings[tty.CC][termios.VMIN] = settings[tty.CC][termios.VTIME] = 0
    termios.tcsetattr(terminal, termios.TCSANOW, settings)
    stream = closing(Stream(loop, terminal)).read_chunks(keep_in(got))
    stream.drain()
    os.write(keyboard, b"k")
    run_until(loop, lambda: got or stream.closed)
    assert got == [b"k"]


def test_a_client_that_came_before_the_listener_has_no_nagle_delay(loop, closing):
    sock, accepted = socket.create_server(LOOPBACK), []
    closing(socket.create_connection(sock.getsockname()))
    with Listener(loop, sock, keep_in(accepted)):
        run_until(loop, lambda: accepted)
    assert closing(accepted[0]).file.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


# Other threads


@pytest.mark.parametrize("method", ["close", "abort"])
def test_a_close_on_another_thread_takes_effect_on_the_loop(loop, streams, method):
    stream, threads = streams[0], []
    stream.on_close = lambda *_: threads.append(threading.current_thread())
    stream.read_chunks(nothing)
    loop.call_soon(on_thread, getattr(stream, method))
    run_until(loop, lambda: threads)
    assert threads == [threading.current_thread()]


def test_a_pause_that_is_refused_on_another_thread_changes_nothing(loop, streams):
    def try_to_pause():
        with pytest.raises(RuntimeError):
            on_thread(receiver.pause_reading)
        sender.write(b"x")

    (sender, receiver), got = streams, []
    receiver.read_chunks(keep_in(got))
    loop.call_soon(try_to_pause)
    run_until(loop, lambda: got)


# TLS


def test_the_limit_bounds_each_chunk(loop, streams):
    (sender, receiver), pieces = streams, []
    sender.write(bytes(300_000))
    sender.close()
    receiver.limit = 1000
    receiver.read_chunks(keep_in(pieces))
    run_until(loop, lambda: receiver.closed)
    assert sum(map(len, pieces)) == 300_000
    assert max(map(len, pieces)) <= 1000


def test_a_listener_sends_the_alert_of_a_failed_handshake(loop):
    def connected(stream, error):
        stream.on_close = keep_in(errors)
        stream.read_chunks(nothing)

    (server, client), errors = contexts(), []
    server.verify_mode = ssl.CERT_REQUIRED
    with Listener(loop, LOOPBACK, nothing, ssl=server) as listener:
        connect(loop, listener.address, connected, ssl=client)
        run_until(loop, lambda: errors)
    assert "ALERT" in str(errors[0])


def test_connect_sends_the_alert_of_a_failed_handshake(loop, caplog):
    errors = []
    with (
        caplog.at_level("DEBUG", "reactor"),
        Listener(loop, LOOPBACK, nothing, ssl=contexts()[0]) as listener,
    ):
        connect(loop, listener.address, keep_in(errors), ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        run_until(loop, lambda: errors and caplog.messages)
    assert isinstance(errors[0], ssl.SSLCertVerificationError)
    assert "ALERT" in caplog.text


def test_a_closed_stream_does_not_go_on_downloading(loop, streams):
    (sender, receiver), sent = streams, 0
    receiver.close()
    while not receiver.closed:
        assert sent < 32 * MUCH
        if not sender.closed and not sender.unsent:
            sender.write(bytes(65536))
            sent += 65536
        loop.run_once(0.001)


def test_an_answer_survives_a_write_to_a_peer_that_has_closed(loop, streams):
    (server, client), got, errors = streams, [], []
    server.write(b"too large")
    server.abort()
    assert is_readable(client.file, WAIT)
    client.on_close = keep_in(errors)
    client.write(bytes(8 * MUCH))
    client.read_chunks(keep_in(got))
    run_until(loop, lambda: errors)
    assert got == [b"too large"]
    assert isinstance(errors[0], OSError | EOFError)


# Idleness


def test_idle_timeout_spares_a_peer_that_takes_what_the_kernel_holds(loop, closing):
    """All of the output is in the pipe at once, so the stream hears of none of the reads."""
    (reader, writer), errors = os.pipe(), []
    stream = closing(Stream(loop, writer))
    stream.on_close = keep_in(errors)
    stream.write(bytes(60_000))
    stream.idle_timeout = 0.2
    end = time.monotonic() + 0.6
    while time.monotonic() < end:
        os.read(reader, 1)
        loop.run_once(0.02)
    assert not errors
    run_until(loop, lambda: errors)
    assert isinstance(errors[0], TimeoutError)


def test_idle_timeout_ends_a_close_that_the_peer_holds_up(loop, streams):
    stream, errors = streams[0], []
    stream.on_close, stream.idle_timeout = keep_in(errors), 0.05
    while stream.write(bytes(MUCH)):
        pass
    stream.close()
    run_until(loop, lambda: errors)
    assert isinstance(errors[0], TimeoutError)


# Subclasses


def test_a_subclass_may_define_its_callbacks_as_methods(loop, closing):
    class Talks(Stream):
        def on_drain(self):
            heard.append("drain")
            self.write_eof()

        def on_eof(self):
            heard.append("eof")
            self.close()

        def on_close(self, error):
            heard.append(error)

    (ours, theirs), heard = socket.socketpair(), []
    assert not Talks(loop, ours).read_chunks(nothing).write(bytes(MUCH))
    Stream(loop, theirs).read_chunks(nothing)
    loop.run()
    assert heard == ["drain", "eof", None]


@pytest.mark.parametrize("kind", [Stream, Datagram])
def test_the_wires_hooks_do_not_look_public(kind):
    assert {name for name in dir(kind) if name.startswith(("on_", "got_"))} <= {
        "on_eof",
        "on_drain",
        "on_close",
    }


@pytest.mark.parametrize("kind", ["plain", "tls", "unix"])
def test_two_ends_that_both_close_with_output_waiting_do_not_wait_for_each_other(loop, kind):
    if kind == "unix":
        ends = [Stream(loop, each).read_chunks(nothing) for each in socket.socketpair()]
    else:
        ends = linked(loop, kind == "tls")
    for end in ends:
        end.write(bytes(15 * MUCH))
        assert end.unsent
        end.close()
    run_until(loop, lambda: all(end.closed for end in ends))


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
@pytest.mark.parametrize("half_closes", [False, True])
def test_a_peer_that_sends_all_before_it_reads_gets_the_output_of_a_closed_stream(
    loop, tmp_path, family, half_closes
):
    got, errors = [], []

    def refuse(listener, stream):
        stream.on_close = keep_in(errors)
        stream.write(bytes(15 * MUCH))
        stream.close()

    def ask(address):
        with socket.socket(family) as peer:
            peer.settimeout(WAIT)
            peer.connect(address)
            peer.sendall(bytes(15 * MUCH))
            if half_closes:
                peer.shutdown(socket.SHUT_WR)
            got.append(sum(map(len, iter(lambda: peer.recv(MUCH), b""))))

    with Listener(loop, LOOPBACK if family == socket.AF_INET else str(tmp_path / "s"), refuse) as listener:
        (asking := threading.Thread(target=ask, args=[listener.address])).start()
        run_until(loop, lambda: errors)
        asking.join()
    assert (got, errors) == ([15 * MUCH], [None])


def test_closing_a_stream_that_only_wrote_leaves_the_input_to_a_unix_sockets_reader(loop, closing):
    near, far = map(closing, socket.socketpair())
    writer = Stream(loop, near.dup())
    writer.write(bytes(MUCH))
    writer.close()
    far.send(b"request")
    loop.run_once(0)
    assert near.recv(99, socket.MSG_DONTWAIT) == b"request"
    writer.abort()
