"""Runs one script on asyncio's own loop and on ours, and compares what the protocol and its peer saw.

A script is a link, a list of steps, and the acts for each of the protocol's callbacks. The peer is a bare
descriptor that moves only while the loop is quiet, so nothing depends on time. Nor does anything depend on
how much the kernel buffers, since a write is either far smaller than that or far larger.

The first difference has to be a row of the table in docs/asyncio.md. Whatever follows it, the run on our loop
has to keep the promises in `check_promises`.
"""

import asyncio
import atexit
import collections
import concurrent.futures
import contextlib
import enum
import functools
import itertools
import logging
import mmap
import os
import random
import socket
import ssl
import struct
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass

from reactor import aio
from tests import certificates
from tests.helpers import WAIT, exit_code, fork
from tests.random import driver

NOISE = random.Random(0).randbytes(1 << 21)
LARGE, FLOOD = 330_000, 1_000_000
TCP_INFO, TCP_CLOSE = struct.Struct("=B127xQ64xQQ"), 7

STREAMS = ["connected", "accepted", "unix"]
DATAGRAMS = ["udp", "unix datagrams"]
READERS = ["read pipe", "read packets"]
WRITERS = ["write pipe", "write packets"]

READING = {"pause": 3, "resume": 4}
ANYWHERE = {"close": 1.5, "raise": 1, "soon": 3, "fork": 0.1, "state": 1}
SENDING = {"small": 8, "medium": 2, "large": 2, "limits": 1.5, "abort": 0.7}
WRITING = SENDING | {"mutable": 2, "lines": 2, "large lines": 0.7, "write_eof": 1}
WRITES = ["small", "medium", "large", "mutable", "lines", "large lines"]
INPUT, FLOW = ["data", "eof_received"], ["pause_writing", "resume_writing"]
CALLBACKS = ["connection_made", "get_buffer", *INPUT, *FLOW, "error_received", "connection_lost"]


@dataclass
class Script:
    link: str
    is_secure: bool  # From the start.
    is_server: bool
    buffer_size: int  # Of a BufferedProtocol, or 0.
    keeps_open: bool  # What eof_received returns.
    peer_answers: bool  # A close_notify with its own.
    acts: dict  # For each callback, what it does in each of its first calls.
    steps: list


def pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def make_script(rng):
    link = rng.choice(STREAMS * 5 + DATAGRAMS + READERS + WRITERS)
    can = ANYWHERE | (READING if link in READERS else SENDING if link in DATAGRAMS else WRITING)
    steps = {"acts": 6, "peer closes": 0.5}
    if link not in WRITERS:
        steps |= {"peer sends": 6}
    if link not in READERS:
        steps |= {"peer stalls": 2, "peer reads": 1.5}
    if link in STREAMS:
        can |= READING
        steps |= {"peer resets": 0.5, "peer half-closes": 0.7, "peer says goodbye": 0.7, "peer floods": 0.3}
        steps |= {"start_tls": 1.5, "sendfile": 1}

    def some_acts():
        names = [pick(rng, can) for _ in range(rng.choice([0, 1, 1, 2, 3, 4]))]
        return [(name, some_acts()[:2] if name == "soon" else rng.randrange(1, 300)) for name in names]

    def step(name):
        if name == "peer sends":
            return name, [rng.choice([1, 90, 700, 9000]) for _ in range(rng.randint(1, 3))]
        if name == "sendfile":
            return name, (rng.choice([0, 100, 20_000, LARGE, LARGE]), some_acts())
        if name in ("acts", "peer closes", "peer resets", "peer half-closes", "peer says goodbye"):
            return name, some_acts()
        return name, None

    names = [pick(rng, steps) for _ in range(rng.randint(2, 9))]
    if link in STREAMS and rng.random() < 0.2:
        names.insert(0, "start_tls")
    return Script(
        link=link,
        is_secure=link in STREAMS and rng.random() < 0.3,
        is_server=link == "accepted" or (link == "unix" and rng.random() < 0.5),
        buffer_size=rng.choice([0, 0, 0, 2000, 100_000]) if link in STREAMS else 0,
        keeps_open=rng.random() < 0.5,
        peer_answers=rng.random() < 0.7,
        acts={name: [some_acts() for _ in range(rng.choice([0, 0, 1, 3]))] for name in CALLBACKS},
        steps=[step(name) for name in names],
    )


contexts = functools.cache(certificates.contexts)


class Layer:
    """One layer of the peer's TLS."""

    def __init__(self, is_server):
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        name = None if is_server else "localhost"
        self.session = contexts()[not is_server].wrap_bio(self.incoming, self.outgoing, is_server, name)
        self.is_secure = self.has_ended = self.said_goodbye = False

    def decrypt(self, data):
        self.incoming.write(data)
        plain = []
        try:
            if not self.is_secure:
                self.session.do_handshake()
                self.is_secure = True
            while chunk := self.session.read(1 << 16):
                plain.append(chunk)
            self.has_ended = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.has_ended = True
        return b"".join(plain)

    def say_goodbye(self):
        if self.is_secure and not self.said_goodbye:
            self.said_goodbye = True
            with contextlib.suppress(ssl.SSLWantReadError):
                self.session.unwrap()


class Peer:
    """The other end. It does nothing between two calls of `move`."""

    def __init__(self, file, script):
        self.file, self.script, self.layers = file, script, []
        self.keeps_messages = "packets" in script.link or script.link in DATAGRAMS
        self.outbox, self.sent, self.got, self.sizes = collections.deque(), bytearray(), bytearray(), []
        self.is_stalled = self.is_closed = self.is_mute = self.has_heard_end = False
        os.set_blocking(file.fileno(), False)

    def send(self, size):
        if not (
            self.is_mute
            or self.is_closed
            or any(each.said_goodbye or not each.is_secure for each in self.layers)
        ):
            data = NOISE[len(self.sent) % 9973 :][:size]
            self.sent += data
            self.encrypt(data)

    def encrypt(self, data):
        for layer in reversed(self.layers):
            if data and not layer.said_goodbye:
                layer.session.write(data)
            data = layer.outgoing.read()
        if data:
            self.outbox.append(memoryview(data))

    def say_goodbye(self):
        if self.layers:
            self.layers[-1].say_goodbye()
            self.encrypt(b"")

    def move(self):
        """Returns whether any bytes did."""
        if self.is_closed:
            return False
        has_read = not self.is_stalled and self.script.link not in READERS and self.read()
        return self.write() or has_read

    def read(self):
        has_moved = False
        while not self.has_heard_end:
            try:
                data = os.read(self.file.fileno(), 1 << 17)
            except (BlockingIOError, ConnectionRefusedError):
                break
            except ConnectionResetError:
                data = b""
            has_moved, self.has_heard_end = True, not data
            self.take(data)
        return has_moved

    def take(self, data):
        for layer in self.layers:
            data = layer.decrypt(data)
        self.encrypt(b"")
        for layer in reversed(self.layers):
            if layer.has_ended and self.script.peer_answers:
                layer.say_goodbye()
                self.encrypt(b"")
        self.got += data
        if data and self.keeps_messages:
            self.sizes.append(len(data))

    def write(self):
        has_moved = False
        while self.outbox and not self.is_closed:
            try:
                count = os.write(self.file.fileno(), self.outbox[0])
            except BlockingIOError:
                break
            except OSError:
                self.outbox.clear()
                break
            has_moved, rest = True, self.outbox.popleft()[count:]
            if rest:
                self.outbox.appendleft(rest)
        return has_moved

    def close(self):
        self.is_closed = True
        self.file.close()


class InlineExecutor(concurrent.futures.ThreadPoolExecutor):
    """`sendfile` reads its file here, where a thread would bring its own timing."""

    def submit(self, function, *arguments):
        future = concurrent.futures.Future()
        future.set_result(function(*arguments))
        return future


class Planned(Exception):
    pass


class Hears(asyncio.Protocol):
    def __init__(self, run):
        self.run = run

    def connection_made(self, transport):
        self.run.adopt(transport)
        self.run.hear("connection_made")

    def data_received(self, data):
        self.run.hear_data(data)

    def datagram_received(self, data, sender):
        self.run.hear_data(data)

    def error_received(self, error):
        self.run.hear("error_received", type(error).__name__)

    def eof_received(self):
        self.run.hear("eof_received")
        return self.run.script.keeps_open

    def pause_writing(self):
        self.run.hear("pause_writing")

    def resume_writing(self):
        self.run.hear("resume_writing")

    def connection_lost(self, error):
        self.run.hear("connection_lost", error and type(error).__name__)


class HearsInBuffer(Hears, asyncio.BufferedProtocol):
    def get_buffer(self, hint):
        run = self.run
        if not run.peer.layers and not run.is_flooded:  # See Row.TLS_BUFFER.
            run.hear("get_buffer")
        self.buffer = bytearray(1 << 17 if run.is_flooded else run.script.buffer_size)
        return memoryview(self.buffer)

    def buffer_updated(self, count):
        self.run.hear_data(self.buffer[:count])


def tune(sock):
    """Fixed sizes, so that the kernel does not grow them."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 40_000)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
    if sock.family == socket.AF_INET and sock.type == socket.SOCK_STREAM:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def tcp_socket():
    sock = tune(socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 16000)  # Or one segment could fill the window.
    sock.settimeout(WAIT)
    return sock


def progress(sock):
    """A TCP socket's state, and how many bytes it has received and sent. It acknowledges them first."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
    state, received, sent, sent_again = TCP_INFO.unpack(info)
    return state, received, sent - sent_again


class Run:
    """One script on one loop. `events` is what is compared, and `facts` says what came before each."""

    def __init__(self, script):
        self.script, self.events, self.facts, self.known = script, [], [], frozenset()
        self.acts = {name: collections.deque(calls) for name, calls in script.acts.items()}
        self.transport = self.socket = self.peer = self.server = None
        self.protocol = (HearsInBuffer if script.buffer_size else Hears)(self)
        self.got, self.written, self.owed = bytearray(), bytearray(), 0
        self.is_flooded = self.is_paused = self.is_ours = self.is_complete = False
        self.facts_at_end = frozenset()
        self.tasks, self.broken = [], []

    def note(self, *event):
        if event[-1] == "AttributeError" and not self.is_ours:
            return self.learn("stumbled")  # See Row.CLOSED.
        self.events.append(event)
        self.look_for_waiting_input()
        self.facts.append(self.known)

    def look_for_waiting_input(self):
        unread = len(self.peer.sent) - len(self.got)
        is_held = self.is_paused or "sending file" in self.known
        if (is_held and (unread or "peer ends" in self.known)) or 0 < self.script.buffer_size < unread:
            self.learn("input waited")

    def learn(self, *facts):
        self.known = self.known.union(facts)

    def expect(self, holds, promise):
        if not holds:
            self.broken.append(f"{promise}, before event {len(self.events)}")

    # The protocol's side

    def adopt(self, transport):
        self.transport = transport
        if self.script.link in STREAMS:
            self.socket = tune(transport.get_extra_info("socket"))
        if self.acts["resume_writing"] and self.script.link not in READERS:
            # What is left at a low-water mark above 0 is the kernel's choice.
            transport.set_write_buffer_limits(transport.get_write_buffer_limits()[1], 0)

    def hear(self, name, *details):
        self.note(name, *details)
        self.learn(name)
        if name == "resume_writing" and not self.peer.is_closed:
            self.peer.read()  # And so is how much room there is.
        if self.acts[name]:
            self.perform(self.acts[name].popleft(), name)
        if name == "get_buffer" and self.is_ours and not self.transport.is_reading():
            self.learn("stopped in get_buffer")

    def hear_data(self, data):
        self.expect(not self.is_paused, "no data comes during a pause")
        self.got += data
        if not self.is_flooded:
            self.hear("data", len(data))

    def perform(self, acts, place):
        self.known -= {"second write"}
        for count, (name, argument) in enumerate(acts):
            if name in WRITES and any(earlier in WRITES for earlier, _ in acts[:count]):
                self.learn("second write")
            if name == "close" and "close begun" in self.known:
                self.learn("closed twice")
            self.learn(f"{name} in {place}", f"{name} begun")
            if name == "raise":
                self.learn("raise")
                raise Planned
            try:
                self.act(name, argument, place)
            except Exception as error:
                self.note("raised", name, type(error).__name__)
            self.learn(name)

    def act(self, name, number, place):
        transport = self.transport
        match name:
            case "small":
                self.write([number])
            case "medium":
                self.write([4000 + number])
            case "mutable":
                self.write([number], bytearray)
            case "large" if self.peer.keeps_messages:
                for _ in range(2 if self.script.link == "udp" else 8):
                    self.write([25_000])
            case "large":
                self.learn("backlog")
                self.write([LARGE + number], bytearray if number % 2 else bytes)
                if self.peer.layers:  # Both loops pause at the second of these.
                    self.write([530_000])
            case "lines":
                self.learn(*["lines behind"] * ("backlog" in self.known))
                self.write([number, 0, 7])
            case "large lines" if not self.peer.keeps_messages:
                self.learn("backlog", *["lines behind"] * ("backlog" in self.known))
                self.write([number, LARGE, 0, 9])
            case "limits":
                transport.set_write_buffer_limits([0, 1000, 55_000][number % 3], 0)
            case "pause":
                transport.pause_reading()
                self.is_paused = True
                if place == "connection_made" and self.script.is_secure and not self.script.is_server:
                    self.learn("handshake held back")
            case "resume":
                self.look_for_waiting_input()
                self.is_paused = False
                transport.resume_reading()
            case "close" | "abort" | "write_eof":
                getattr(transport, name)()
            case "state":
                self.note("is_closing", transport.is_closing())
            case "soon":
                asyncio.get_running_loop().call_soon(self.scheduled, number)
            case "fork":
                exit_code(fork(self.look_from_child))

    def scheduled(self, acts):
        self.note("scheduled")
        self.perform(acts, "scheduled")

    def look_from_child(self):
        with contextlib.suppress(AttributeError):  # See Row.CLOSED.
            self.transport.get_extra_info("socket")
            self.transport.get_write_buffer_size()

    @contextlib.contextmanager
    def writing(self, size):
        """Counts it first, since a callback may write before the call returns."""
        start, owed = len(self.written), self.owed
        self.written += (data := NOISE[start % 9973 : start % 9973 + size])
        if not self.transport.is_closing():
            self.owed = len(self.written)
        try:
            yield data
        except RuntimeError:
            del self.written[start : start + size]
            self.owed = owed
            raise

    def write(self, sizes, kind=bytes):
        with self.writing(sum(sizes)) as data:
            if self.script.link in DATAGRAMS:
                self.transport.sendto(data)
            elif len(sizes) == 1:
                data = kind(data)
                self.transport.write(data)
                if kind is bytearray and self.is_ours:
                    data.clear()  # Only ours lets go of it: see Row.MUTABLE.
            else:
                ends = [sum(sizes[: count + 1]) for count in range(len(sizes))]
                self.transport.writelines(
                    [data[end - size : end] for end, size in zip(ends, sizes, strict=True)]
                )

    def start(self, name, coroutine):
        async def report():
            try:
                outcome = await coroutine
            except Exception as error:
                outcome = type(error).__name__
            if name != "open":
                self.note(name, outcome)

        self.tasks.append(asyncio.create_task(report()))

    async def start_tls(self):
        is_server = self.script.is_server
        self.is_paused = False
        self.transport = await asyncio.get_running_loop().start_tls(
            self.transport,
            self.protocol,
            contexts()[not is_server],
            server_side=is_server,
            server_hostname=None if is_server else "localhost",
        )
        self.adopt(self.transport)

    async def sendfile(self, size):
        with tempfile.TemporaryFile() as file, self.writing(size) as data:
            file.write(data)
            file.seek(0)
            self.learn("sendfile", "sending file", *["backlog"] * (size == LARGE))
            was_paused = self.is_paused
            try:
                return await asyncio.get_running_loop().sendfile(self.transport, file)
            finally:
                self.is_paused &= was_paused  # Both loops resume what they paused.
                self.known -= {"sending file"}

    # Time, in turns

    async def settle(self):
        """Lets the loop and the peer move in turn, until neither does."""
        turns = 0
        while True:
            quiet = 0
            while quiet < 4 + 4 * len(self.peer.layers):
                before, turns = (len(self.events), len(self.got)), turns + 1
                assert turns < 5000, f"the loop never rests: {self.events[-9:]}"
                self.await_kernel()
                await asyncio.sleep(0)
                quiet = quiet + 1 if before == (len(self.events), len(self.got)) else 0
            if not self.peer.move():
                return

    def await_kernel(self):
        """TCP may have segments on their way, or be holding an acknowledgement back."""
        if self.script.link not in ("connected", "accepted") or self.socket is None:
            return
        ours, theirs = self.socket, self.peer.file
        for _ in range(int(WAIT * 1000)):
            if ours.fileno() < 0 or theirs.fileno() < 0:
                return
            (state, got, sent), (their_state, they_got, they_sent) = progress(ours), progress(theirs)
            if TCP_CLOSE in (state, their_state) or (got >= they_sent and they_got >= sent):
                return
            time.sleep(0.001)

    # The script

    async def open(self):
        loop, script, link = asyncio.get_running_loop(), self.script, self.script.link
        tls = {"ssl": contexts()[not script.is_server]} if script.is_secure else {}
        if script.is_secure and not script.is_server:
            tls["server_hostname"] = "localhost"

        def factory():
            return self.protocol

        if link in ("connected", "accepted"):
            listener = tcp_socket()
            listener.bind(("127.0.0.1", 0))
            listener.listen()
        if link == "connected":
            self.start("open", loop.create_connection(factory, *listener.getsockname(), **tls))
            await asyncio.sleep(0)
            with listener:
                theirs = listener.accept()[0]
        elif link == "accepted":
            self.server = await loop.create_server(factory, sock=listener, **tls)
            (theirs := tcp_socket()).connect(listener.getsockname())
        elif link == "unix":
            ours, theirs = map(tune, socket.socketpair())
            connect = loop.connect_accepted_socket if script.is_server else loop.create_connection
            self.start("open", connect(factory, sock=ours, **tls))
        elif link in DATAGRAMS:
            ours, theirs = datagram_pair(socket.AF_INET if link == "udp" else socket.AF_UNIX)
            self.start("open", loop.create_datagram_endpoint(factory, sock=tune(ours)))
        else:
            if "packets" in link:
                reader, writer = map(tune, socket.socketpair(type=socket.SOCK_SEQPACKET))
            else:
                reader, writer = map(open, os.pipe(), ("rb", "wb"), (0, 0))
            ours, theirs = (reader, writer) if link in READERS else (writer, reader)
            connect = loop.connect_read_pipe if link in READERS else loop.connect_write_pipe
            self.start("open", connect(factory, ours))
        self.peer = Peer(theirs, script)
        if script.is_secure:
            self.add_layer()
        await self.settle()
        assert self.transport is not None, "no connection was made"

    def add_layer(self):
        self.peer.layers.append(Layer(not self.script.is_server))
        self.peer.take(b"")  # A client begins.
        self.learn("tls", *["tls in tls"] * (len(self.peer.layers) > 1))

    def may_start_tls(self):
        """Both sides have to agree on where the handshake begins."""
        peer, ends = (
            self.peer,
            {"close", "abort", "write_eof", "connection_lost", "eof_received", "peer ends"},
        )
        is_level = self.got == peer.sent and peer.got == self.written
        return is_level and len(peer.layers) < 2 and not peer.is_stalled and not self.known & ends

    def step(self, name, argument):
        peer = self.peer
        match name:
            case "peer sends":
                for size in argument:
                    if len(peer.sent) - len(self.got) < 20_000:
                        peer.send(size)
                peer.write()
            case "peer stalls" | "peer reads":
                peer.is_stalled = name == "peer stalls"
            case "start_tls" if self.may_start_tls():
                self.add_layer()
                self.start(name, self.start_tls())
            case "sendfile" if "sending file" not in self.known:
                self.start(name, self.sendfile(argument[0]))
                asyncio.get_running_loop().call_soon(self.scheduled, argument[1])  # Just after it has begun.
            case "peer closes" | "peer resets" | "peer half-closes" | "peer says goodbye" if (
                not peer.is_closed
            ):
                self.end_peer(name)
        if isinstance(argument, list) and name != "peer sends":
            with contextlib.suppress(Planned):
                self.perform(argument, name)

    def end_peer(self, name):
        peer = self.peer
        if name == "peer says goodbye":
            if not peer.layers:
                return
            peer.say_goodbye()
            peer.write()
        elif name == "peer half-closes":
            peer.is_mute = True
            with contextlib.suppress(OSError):
                peer.file.shutdown(socket.SHUT_WR)
        else:
            if name == "peer resets":
                peer.file.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, (1).to_bytes(8, sys.byteorder))
            peer.close()
            self.learn("peer gone")
        self.learn("peer ends", *["cut"] * (name != "peer says goodbye"))
        self.await_kernel()

    async def flood(self):
        if self.known & {"peer ends", "sending file", "close", "abort", "connection_lost"}:
            return
        self.perform([("pause", 0)], "flood")
        self.is_flooded, was_stalled, self.peer.is_stalled = True, self.peer.is_stalled, True
        self.peer.send(FLOOD)
        await self.settle()
        self.expect(self.peer.outbox, "a pause holds the peer back")
        self.perform([("resume", 0)], "flood")
        await self.settle()
        self.is_flooded, self.peer.is_stalled = False, was_stalled

    def take_stock(self):
        peer = self.peer
        owed = len(self.written) if "abort" in self.known else self.owed
        is_cut = self.known & {"abort", "raise", "connection_lost", "peer gone"}
        is_cut = is_cut or ("sendfile", "BrokenPipeError") in self.events  # By its own write_eof.
        if "backlog" in self.known and (peer.is_stalled or (is_cut and len(peer.got) < owed)):
            self.note("totals", len(self.got), "as much as the kernel took")
        else:
            self.note("totals", len(self.got), len(peer.got), peer.has_heard_end, *peer.sizes)
            if len(peer.got) == len(self.written):
                self.known -= {"backlog"}
        peer.sizes.clear()
        if "connection_lost" not in self.known and self.script.link in STREAMS:
            with contextlib.suppress(AttributeError):  # asyncio's TLS, after a second close.
                is_over = self.transport.get_write_buffer_size() > self.transport.get_write_buffer_limits()[1]
                flow = [event[0] for event in self.events if event[0].endswith("_writing")]
                self.expect(
                    not is_over or flow[-1:] == ["pause_writing"], "a full buffer pauses the protocol"
                )

    async def play(self):
        await self.open()
        for name, argument in [*self.script.steps, ("peer reads", 0), ("acts", [("close", 0)])]:
            self.note("step", name)
            if name == "peer floods":
                await self.flood()
            else:
                self.step(name, argument)
            await self.settle()
            self.take_stock()
        self.note("step", "the end")
        self.is_complete = len(self.peer.got) >= self.owed
        self.facts_at_end = self.known
        self.peer.close()
        self.learn("peer gone", "peer ends", "cut")
        await self.settle()
        self.expect(all(task.done() for task in self.tasks), "every operation ends")
        self.note("over")

    def run_on(self, loop):
        self.is_ours = isinstance(loop, aio.EventLoop)
        loop.set_default_executor(InlineExecutor())
        loop.set_exception_handler(
            lambda _, context: self.note("report", type(context["exception"]).__name__)
        )
        try:
            loop.run_until_complete(self.play())
        finally:
            loop.set_exception_handler(lambda *_: None)
            if self.server is not None:
                self.server.close()
            loop.close()
        return self


def datagram_pair(family):
    ends = [socket.socket(family, socket.SOCK_DGRAM) for _ in range(2)]
    for end in ends:
        end.bind(("127.0.0.1", 0) if family == socket.AF_INET else "")
    for end, other in (ends, ends[::-1]):
        end.connect(other.getsockname())
    return ends


def check_promises(run):
    """What holds on our loop, whatever asyncio's does."""
    names = [event[0] for event in run.events if event[0] in CALLBACKS]
    flow = [name for name in names if name.endswith("_writing")]
    assert not run.broken, run.broken
    assert names[0] == "connection_made"
    assert names.index("connection_lost") == len(names) - 1
    assert names.count("eof_received") <= 1
    assert flow == (["pause_writing", "resume_writing"] * len(flow))[: len(flow)]
    assert all(event[1] == "Planned" for event in run.events if event[0] == "report")
    if run.script.link not in DATAGRAMS:
        assert run.peer.sent.startswith(run.got), "the input was changed"
        assert run.written.startswith(run.peer.got), "the output was changed"
        is_reset = run.script.link != "unix" and len(run.got) < len(run.peer.sent)
        if not run.facts_at_end & {"abort", "raise", "peer gone"} and not is_reset:
            assert run.is_complete or "sendfile" in run.known, "close() lost output"


class Row(enum.Enum):
    """The first cells of those rows in docs/asyncio.md that a script can meet."""

    GATHERING = "A callback's second and later writes of up to 4 KiB to a stream socket"
    MUTABLE = "A `bytearray` that is changed after `write`"
    LINES = "`writelines` while output is waiting"
    ERRORS = "Several waiting datagrams fail"
    PACKETS = "Writes that wait for room on a packet socket given to `connect_write_pipe`"
    LOSS = "`connection_lost` after a flush, or under TLS"
    CLOSED = "A call on a transport that has closed"
    END_AGAIN = "`resume_reading` after `eof_received`"
    EOF_TWICE = "`write_eof` in `resume_writing`"
    BUFFER = "`get_buffer` pauses or closes its transport"
    SENDFILE_CUT = "The connection closes during `sendfile`"
    SENDFILE_READ = "`resume_reading` during `sendfile`"
    SENDFILE_TLS = "`sendfile` under TLS"
    TLS_FLOW = "The write buffer's limits under TLS"
    TLS_BUFFER = "`get_buffer` under TLS"
    TLS_WAITING = "TLS input that waits for a pause to end, or for room in a protocol's buffer"
    TLS_EARLY_PAUSE = "A TLS client pauses reading in `connection_made`"
    TLS_RAISED = "A protocol raises under TLS"
    TLS_CUT = "Output, when TLS input ends without a `close_notify`"
    TLS_CLOSED = "TLS data that is unread at `close()`, or arrives after it"
    TLS_INNER_ERROR = "An error under TLS in TLS"


class Parting:
    """The first event at which two runs differ: `left` on asyncio's loop, and `right` on ours."""

    def __init__(self, stock, ours, index):
        self.script, self.facts = ours.script, stock.facts[index] | ours.facts[index]
        self.left, self.right = stock.events[index], ours.events[index]
        self.rest_of_left, self.rest_of_right = (
            list(itertools.takewhile(lambda event: event[0] != "step", run.events[index:]))
            for run in (stock, ours)
        )
        self.has_stumbled = "stumbled" in stock.known

    def after(self, *facts):
        return not self.facts.isdisjoint(facts)

    def did(self, acts, *places):
        return self.after(*(f"{act} in {place}" for act in acts for place in places))

    def row(self):
        """The row that allows it, if there is one."""
        return self.row_for_any_link() or (self.row_for_tls() if self.after("tls") else None)

    def row_for_any_link(self):
        left, right, link = self.left, self.right, self.script.link
        is_closing = self.after("close begun", "abort begun", "write_eof begun", "connection_lost")
        is_lost = self.after("connection_lost") or any(
            each[0] == "connection_lost" for each in self.rest_of_right
        )
        if link == "write packets" and self.after("large begun"):
            return Row.PACKETS
        if self.did(WRITES, "connection_lost") and left[0] in ("totals", "error_received", *FLOW):
            return Row.CLOSED
        if link in DATAGRAMS and is_closing and left[0] in ("error_received", *FLOW):
            return Row.CLOSED
        if (
            link in DATAGRAMS
            and (left[0], right[0]) == ("scheduled", "error_received")
            and self.after("large")
        ):
            return Row.ERRORS
        if sys.version_info >= (3, 12) and self.after("lines behind") and is_lost and not self.after("tls"):
            return Row.LINES
        if (
            left == ("report", "RuntimeError")
            and self.after("sendfile")
            and self.did(["resume"], "scheduled", "acts")
        ):
            return Row.SENDFILE_READ
        if left == ("report", "OSError") and self.did(["write_eof"], "resume_writing"):
            return Row.EOF_TWICE
        if left[0] in (*INPUT, "connection_lost") and self.after("stopped in get_buffer"):
            return Row.BUFFER
        if (
            left[0] in ("get_buffer", "eof_received")
            and self.after("eof_received")
            and self.after("resume", "sendfile")
        ):
            return Row.END_AGAIN
        if (self.after("sending file") or "sendfile" in (left[0], right[0])) and is_lost:
            return Row.SENDFILE_CUT
        if left[0] == "connection_lost" and right[0] == "scheduled" and self.after("backlog", "large begun"):
            return Row.LOSS
        if link in STREAMS and self.after("peer gone") and self.after("second write") and is_lost:
            return Row.GATHERING  # Their failure is found when they leave.
        return None

    def row_for_tls(self):
        left, right = self.left, self.right
        if self.after("tls in tls") and left[-1] == "TypeError":
            return Row.TLS_INNER_ERROR
        is_refused = (right[0], right[-1]) == ("raised", "RuntimeError")
        if self.after("sending file") and (is_refused or left[0] == "sendfile"):
            return Row.SENDFILE_TLS
        if (left[0] in FLOW or right[0] in FLOW) and self.after("backlog", "limits begun"):
            return Row.TLS_FLOW
        if right[0] == "sendfile" and self.after("limits"):
            return Row.TLS_FLOW
        if self.after("backlog") and self.did([*WRITING, *ANYWHERE, *READING], *FLOW):
            return Row.TLS_FLOW  # Those callbacks came with different amounts unsent.
        if left[0] in INPUT and self.did(["raise"], "data"):
            return Row.TLS_RAISED
        if ("connection_lost", "SSLError") in self.rest_of_left and self.after("close begun"):
            return Row.TLS_CLOSED
        if self.after("handshake held back"):
            return Row.TLS_EARLY_PAUSE
        if self.after("input waited"):
            return Row.TLS_WAITING
        if self.after("cut") and (self.did(WRITES, "eof_received") or self.after("backlog")):
            return Row.TLS_CUT
        if (left, right) == (("connection_lost", "Planned"), ("connection_lost", None)) and self.after(
            "close", "abort"
        ):
            return Row.LOSS  # It had been scheduled before the exception.
        if right[0] == "connection_lost" and left[0] == "scheduled":
            return Row.LOSS
        if (left, right) == (("is_closing", False), ("is_closing", True)) and self.after(
            "peer gone", "raise"
        ):
            return Row.LOSS
        if self.after("closed twice") and (self.has_stumbled or self.after("abort begun")):
            return Row.CLOSED
        return None


def first_difference(stock, ours):
    pairs = enumerate(zip(stock.events, ours.events, strict=False))
    return next((index for index, (left, right) in pairs if left != right), None)


def compare(stock, ours):
    index = first_difference(stock, ours)
    if index is None:
        return Row.CLOSED.value if "stumbled" in stock.known else SAME
    row = Parting(stock, ours, index).row()
    assert row, f"no row of the table allows the difference at event {index}"
    return row.value


SAME = "No difference"
OUTCOMES = [SAME, *(row.value for row in Row)]
TALLY = memoryview(mmap.mmap(-1, 8 * len(OUTCOMES))).cast("q")  # Shared with the processes that run programs.


def describe(script, stock, ours):
    lines = [repr(script)]
    for index in range(max(len(stock.events), len(ours.events))):
        left, right = (run.events[index] if index < len(run.events) else "" for run in (stock, ours))
        lines.append(f"{index:3} {'  ' if left == right else '!='} {left!s:60} {right}")
    return "\n".join(lines)


def program(rng):
    script = make_script(rng)
    stock = Run(script).run_on(asyncio.SelectorEventLoop())
    ours = Run(script).run_on(aio.new_event_loop())
    try:
        check_promises(ours)
        outcome = compare(stock, ours)
    except Exception:
        print(describe(script, stock, ours), flush=True)
        raise
    TALLY[OUTCOMES.index(outcome)] += 1


def print_tally():
    for count, outcome in sorted(zip(TALLY, OUTCOMES, strict=True), reverse=True):
        if count:
            print(f"{count:7} {outcome}")


if __name__ == "__main__":
    logging.getLogger("asyncio").disabled = True
    warnings.simplefilter("ignore")
    contexts()
    atexit.register(print_tally)
    driver.main(program, __doc__, batch=200)
