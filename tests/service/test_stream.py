import os
import pty
import random
import socket
import time

import pytest

from reactor.service import Stream
from tests.helpers import nothing, resident_bytes, run_until


@pytest.fixture
def pair(loop):
    """A stream that notes how it closed, and its peer."""
    near, far = socket.socketpair()
    stream = Recording(loop, near)
    yield stream, far
    stream.abort()
    far.close()


class Recording(Stream):
    def __init__(self, loop, file):
        super().__init__(loop, file)
        self.pieces, self.endings = [], []
        self.on_close = lambda _, error: self.endings.append(error)

    def keep(self, _, piece):
        self.pieces.append(piece)


@pytest.mark.parametrize("separator", [b"\n", b"\r\n", b"aab"])
@pytest.mark.parametrize("limit", [7, 1000])
def test_lines_are_the_same_however_the_bytes_are_split(loop, pair, separator, limit):
    stream, peer = pair
    rng = random.Random(limit)
    data = b"".join(rng.choices([b"a", b"b", b"\r", b"xyz", separator], k=2000)) + b"end"
    stream.limit = limit
    stream.read_lines(stream.keep, separator)
    for start in (cuts := sorted({0, *rng.sample(range(len(data)), 500)})):
        peer.send(data[start : next((cut for cut in cuts if cut > start), None)])
        loop.run_once(0)
    peer.close()
    loop.run()
    assert b"".join(stream.pieces) == data and max(map(len, stream.pieces)) <= limit
    assert sum(piece.endswith(separator) for piece in stream.pieces) == data.count(separator)
    assert stream.endings == [None]


def test_the_way_of_reading_can_change_between_pieces(loop, pair):
    stream, peer = pair

    def on_header(_, line):
        stream.read_exactly(int(line), on_body) if line != b"rest\n" else stream.read_chunks(stream.keep)

    def on_body(_, body):
        stream.keep(_, body)
        stream.read_lines(on_header)

    stream.read_lines(on_header)
    peer.send(b"3\na\nb5\nhellorest\nx\ny")
    loop.run_once()
    assert stream.pieces == [b"a\nb", b"hello", b"x\ny"]


def test_input_that_ends_within_a_record_is_an_error(loop, pair):
    stream, peer = pair
    stream.read_exactly(4, stream.keep)
    peer.send(b"abcdef")
    peer.close()
    loop.run()
    assert stream.pieces == [b"abcd"] and "after 2 of 4 bytes" in str(stream.endings[0])


@pytest.mark.parametrize("interruption", ["pause", "raise"])
def test_buffered_lines_survive_a_pause_or_an_exception(loop, pair, interruption):
    stream, peer = pair

    def on_line(_, line):
        stream.keep(_, line)
        if line == b"a\n":
            stream.pause_reading() if interruption == "pause" else 1 / 0

    stream.read_lines(on_line)
    peer.send(b"a\nb\n")
    loop.run() if interruption == "pause" else pytest.raises(ZeroDivisionError, loop.run)
    assert stream.pieces == [b"a\n"]
    if interruption == "pause":
        stream.resume_reading()
    run_until(loop, lambda: stream.pieces == [b"a\n", b"b\n"])


def test_a_line_without_end_comes_in_marked_pieces_and_takes_no_memory(loop, pair):
    stream, peer = pair
    sizes, block = [], b"x" * 65536
    stream.read_lines(lambda _, piece: sizes.append(len(piece)))
    before = resident_bytes()
    for _ in range(1600):
        peer.send(block)
        loop.run_once()
    assert sizes == [stream.limit] * 100 and not stream.at_eof
    assert resident_bytes() - before < 20_000_000


def test_a_peer_that_never_reads_stops_the_writer(loop, pair):
    stream, peer = pair
    written, drained = 0, []
    stream.on_drain = lambda _: drained.append(stream.unsent)
    stream.set_watermarks(1000, 50_000)
    stream.write_limit = 100_000
    while stream.write(b"x" * 1000):
        written += 1000
    assert 50_000 < stream.unsent <= 51_000
    with pytest.raises(BufferError, match="on_drain"):
        stream.write(bytes(50_000))
    assert loop.run_once(0) == 0 and not drained
    while written >= 0:
        written -= len(peer.recv(1 << 20))
        loop.run_once(0)
    assert (written, drained, stream.write(b"")) == (-1000, [0], True)


def test_close_flushes_first_and_keeps_the_order(loop, pair):
    stream, peer = pair
    data = random.Random(1).randbytes(3_000_000)
    reader = Recording(loop, peer)
    reader.read_chunks(reader.keep)
    for start in range(0, len(data), 30_000):
        stream.write(memoryview(data)[start : start + 30_000].cast("I"))
    stream.close()
    with pytest.raises(ValueError, match="closed"):
        stream.write(b"late")
    loop.run()
    assert b"".join(reader.pieces) == data and stream.endings == reader.endings == [None]


def test_half_close_works_in_both_directions(loop, pair):
    client, peer = pair
    server = Recording(loop, peer)
    server.read_chunks(server.keep)
    server.on_eof = lambda _: loop.call_soon(
        lambda: (server.write(b"".join(server.pieces).upper()), server.write_eof())
    )
    client.read_chunks(client.keep)
    client.write(b"x" * 1_000_000)
    client.write_eof()
    loop.run()
    assert b"".join(client.pieces) == b"X" * 1_000_000 and client.endings == server.endings == [None]


def test_a_writer_learns_that_the_peer_is_gone(loop, pair):
    stream, peer = pair
    peer.close()
    assert (stream.write(b"x"), stream.write(b"x"), stream.endings) == (False, False, [])
    loop.run()
    assert [type(error) for error in stream.endings] == [BrokenPipeError]


def test_the_idle_timeout_counts_from_the_last_activity(loop, pair):
    stream, _peer = pair
    stream.read_chunks(nothing).idle_timeout = 0.2
    loop.run_once(0.02)
    last = time.monotonic()
    stream.write(b"x")
    loop.run()
    assert time.monotonic() - last >= 0.2 and isinstance(stream.endings[0], TimeoutError)


def test_pipes(loop):
    reader, writer = (Recording(loop, fd) for fd in os.pipe())
    reader.read_lines(reader.keep)
    writer.write(b"x" * 200_000 + b"\nlast")
    writer.write_eof()
    loop.run()
    assert list(map(len, reader.pieces)) == [200_001, 4] and reader.endings == writer.endings == [None]


def test_a_terminal_ends_cleanly_and_is_left_blocking(loop):
    master, slave = pty.openpty()
    shared = os.dup(master)
    stream = Recording(loop, master)
    stream.read_lines(stream.keep)
    os.write(slave, b"hello\n")
    os.close(slave)
    loop.run()
    assert (stream.pieces, stream.endings, os.get_blocking(shared)) == ([b"hello\r\n"], [None], True)


def test_drain_delivers_what_is_there_and_does_not_chase_the_writer(pair):
    stream, peer = pair
    peer.send(b"a\nb")
    assert not stream.drain()
    stream.read_lines(stream.keep)
    assert stream.drain() and stream.pieces == [b"a\n", b"b"]
    stream.read_chunks(lambda _, data: (stream.keep(_, data), peer.send(b"more")))
    peer.send(b"more")
    assert stream.drain() and stream.pieces[2:] == [b"more"] * 2


def test_bad_input_is_named(loop, pair, tmp_path):
    stream, _ = pair
    for misuse, error, cause in [
        (lambda: Stream(loop, os.open(tmp_path, os.O_RDONLY)), ValueError, "directory"),
        (lambda: Stream(loop, socket.socket(type=socket.SOCK_DGRAM).detach()), ValueError, "Datagram"),
        (lambda: stream.write("text"), TypeError, "bytes-like"),
        (lambda: stream.read_exactly(stream.limit + 1, nothing), ValueError, "limit"),
        (lambda: stream.read_exactly(0, nothing), ValueError, "at least 1"),
        (lambda: stream.read_lines(nothing, b""), ValueError, "empty"),
        (lambda: stream.read_lines(None), TypeError, "callable"),
        (lambda: stream.set_watermarks(2, 1), ValueError, "low <= high"),
        (lambda: setattr(stream, "idle_timeout", 0), ValueError, "above 0"),
    ]:
        with pytest.raises(error, match=cause):
            misuse()
    assert loop.describe() == []


def test_what_the_peer_sent_before_it_went_outlives_a_failed_write(loop, pair):
    stream, peer = pair
    peer.send(b"1\n2\n3\n")
    peer.close()
    stream.limit = 2  # So that most of it is still the kernel's.
    stream.read_lines(lambda _, line: (stream.keep(_, line), stream.write(b"ack")))
    loop.run()
    assert stream.pieces == [b"1\n", b"2\n", b"3\n"]
    assert [type(error) for error in stream.endings] == [BrokenPipeError]


@pytest.mark.parametrize("peer_closes", [True, False])
def test_late_input_does_not_cut_short_what_was_written_before_a_close(loop, peer_closes):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = Recording(loop, socket.create_connection(server.getsockname()))
        stream = Recording(loop, server.accept()[0])
    stream.write(bytes(500_000))
    stream.close()
    loop.run_once(0)
    client.write(b"late")
    client.on_eof = None if peer_closes else nothing
    client.read_chunks(client.keep)
    loop.run()
    assert (sum(map(len, client.pieces)), client.at_eof, stream.endings) == (500_000, True, [None])
    client.abort()
