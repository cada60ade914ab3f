"""The loads of the soak test. Each keeps its own books, and `audit` balances them once it is `done`."""

import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections import Counter

import reactor
from reactor.service import Listener, connect
from tests.certificates import contexts
from tests.helpers import SIGNALFD_STRATEGIES, WAIT, fork, sigqueue

rng = random.Random(1)


class Peer:
    """A process that waits for `start`, does its work, and reports one number."""

    def __init__(self, work):
        self.near, far = socket.socketpair()
        self.pid = fork(lambda: (self.near.close(), far.recv(1), far.sendall(b"%d" % work(far)))[-1])
        far.close()
        self.code = None

    def start(self, loop):
        reactor.Child(loop, self.pid, lambda _, code: setattr(self, "code", code)).start()
        self.near.send(b"!")

    def done(self):
        return self.code is not None

    def total(self):
        assert self.code == 0, f"{type(self).__name__}'s peer ended with {self.code}"
        with self.near:
            return int(self.near.recv(100))


class SignalStorm(Peer):
    """Bursts of numbered real-time signals, each within a flood of standard ones, which may merge."""

    FLOOD = 50

    def __init__(self, strategy, deadline):
        self.burst = 1 if strategy == "pipe" else 100  # A flag cannot count.
        self.numbered = strategy in SIGNALFD_STRATEGIES
        self.ordered = strategy in ("signalfd", "signalfd-only")  # In the others, several threads catch them.
        self.values, self.queued, self.flooded = set(), 0, 0
        target = os.getpid()

        def send(acknowledgements):
            sent = 0
            while time.monotonic() < deadline:
                for _ in range(self.FLOOD):
                    os.kill(target, signal.SIGUSR1)
                for number in range(sent, sent + self.burst):
                    sigqueue(target, signal.SIGRTMIN, number)
                sent += self.burst
                assert acknowledgements.recv(1)
            return sent

        super().__init__(send)

    def start(self, loop):
        reactor.Signal(loop, signal.SIGRTMIN, self.on_queued).start()
        reactor.Signal(loop, signal.SIGUSR1, self.on_flood).start()
        super().start(loop)

    def on_flood(self, watcher, info):
        self.flooded += 1

    def on_queued(self, watcher, info):
        assert not self.ordered or info.value == self.queued
        self.queued += 1
        self.values.add(info.value)
        if self.queued % self.burst == 0:
            assert self.values == (
                set(range(self.queued - self.burst, self.queued)) if self.numbered else {None}
            )
            self.values.clear()
            self.near.send(b"!")

    def audit(self):
        assert self.queued == self.total()
        assert 0 < self.flooded <= self.queued // self.burst * self.FLOOD
        return self.queued + self.flooded


class Resizes(Peer):
    """SIGWINCH, which SIG_DFL would discard. Each is sent once the last has arrived, so none may merge."""

    def __init__(self, deadline):
        self.arrived, target = 0, os.getpid()

        def send(acknowledgements):
            sent = 0
            while time.monotonic() < deadline:
                os.kill(target, signal.SIGWINCH)
                sent += len(acknowledgements.recv(1))
            return sent

        super().__init__(send)

    def start(self, loop):
        reactor.Signal(loop, signal.SIGWINCH, self.on_resize).start()
        super().start(loop)

    def on_resize(self, watcher, info):
        self.arrived += 1
        self.near.send(b"!")

    def audit(self):
        assert self.arrived == self.total()
        return self.arrived


class Windows:
    """A thread that starts programs through `subprocess` without pause. Each must die of SIGTERM."""

    def __init__(self, deadline):
        self.deadline, self.codes = deadline, Counter()

    def start(self, loop):
        self.thread = threading.Thread(target=self.spawn, daemon=True)
        self.thread.start()

    def spawn(self):
        while time.monotonic() < self.deadline:
            with subprocess.Popen(["sleep", str(WAIT / 2)]) as process:
                process.terminate()
            self.codes[process.returncode] += 1

    def done(self):
        return not self.thread.is_alive()

    def audit(self):
        assert list(self.codes) == [-signal.SIGTERM]
        return self.codes.total()


class Connections(Peer):
    """Clients that have numbered lines echoed, in random batches. One of each batch reconnects."""

    BATCH = 200

    def __init__(self, count, path, deadline):
        self.count, self.path, self.lines = count, path, 0

        def connect():
            sock = socket.socket(socket.AF_UNIX)
            sock.connect(path)
            return sock

        def talk(_):
            socks, sent = [connect() for _ in range(count)], 0
            socks[-1].sendall(b"last\n")  # Once this is answered, all have been accepted.
            sent += socks[-1].recv(5, socket.MSG_WAITALL) == b"last\n"
            while time.monotonic() < deadline:
                batch = {rng.randrange(count): b"%d\n" % rng.getrandbits(60) for _ in range(self.BATCH)}
                for index, line in batch.items():
                    socks[index].sendall(line)
                for index, line in batch.items():
                    assert socks[index].recv(len(line), socket.MSG_WAITALL) == line
                sent += len(batch)
                socks[index].close()
                socks[index] = connect()
            return sent

        super().__init__(talk)

    def start(self, loop):
        self.listener = Listener(loop, self.path, lambda _, stream: stream.read_lines(self.echo))
        super().start(loop)

    def echo(self, stream, line):
        self.lines += 1
        stream.write(line)

    def done(self):
        return super().done() and not self.listener.connections

    def audit(self):
        self.listener.close()
        assert self.lines == self.total()
        return self.lines


class TlsEchoes:
    """Clients that connect, have a random block echoed, and then close or abort, all on the loop."""

    AT_ONCE = 3

    def __init__(self, deadline):
        self.deadline, self.started, self.ended = deadline, 0, 0
        self.server_context, self.client_context = contexts()

    def start(self, loop):
        self.loop = loop
        self.listener = Listener(loop, ("127.0.0.1", 0), self.serve, ssl=self.server_context)
        for _ in range(self.AT_ONCE):
            self.call()

    def serve(self, listener, stream):
        stream.read_chunks(lambda _, data: stream.write(data))

    def call(self):
        self.started += 1
        connect(self.loop, self.listener.address, self.talk, ssl=self.client_context)

    def talk(self, stream, error):
        block = rng.randbytes(rng.choice([1, 1000, 100_000]))

        def check(_, echoed):
            assert echoed == block
            self.ended += 1
            rng.choice([stream.close, stream.abort])()
            if time.monotonic() < self.deadline:
                self.call()

        assert error is None
        stream.read_exactly(len(block), check).write(block)

    def done(self):
        return self.ended >= self.started and not self.listener.connections

    def audit(self):
        self.listener.close()
        assert self.ended == self.started
        return self.ended


class Children:
    AT_ONCE = 4

    def __init__(self, deadline):
        self.deadline, self.started, self.exited = deadline, 0, 0

    def start(self, loop):
        self.loop = loop
        for _ in range(self.AT_ONCE):
            self.spawn()

    def spawn(self):
        expected = rng.choice([-signal.SIGTERM, *range(4)])

        def on_exit(child, code):
            assert code == expected
            self.exited += 1
            if time.monotonic() < self.deadline:
                self.spawn()

        reactor.spawn(self.loop, ["sh", "-c", "kill $$" if expected < 0 else f"exit {expected}"], on_exit)
        self.started += 1

    def done(self):
        return self.exited >= self.started

    def audit(self):
        assert self.exited == self.started
        return self.exited


class Timers:
    """Each timer that fires makes a new one, and moves or replaces another."""

    COUNT, LONGEST = 10_000, 0.5

    def __init__(self, deadline):
        self.deadline, self.fired = deadline, 0

    def start(self, loop):
        self.loop, self.due = loop, {}
        self.timers = [self.arm(reactor.Timer(loop, self.on_fire)) for _ in range(self.COUNT)]
        self.places = {timer: place for place, timer in enumerate(self.timers)}

    def arm(self, timer):
        self.due[timer] = time.monotonic() + rng.uniform(0, self.LONGEST)
        return timer.start_at(self.due[timer])

    def replace(self, timer):
        place = self.places.pop(timer)
        self.timers[place] = self.arm(reactor.Timer(self.loop, self.on_fire))
        self.places[self.timers[place]] = place

    def on_fire(self, timer):
        assert time.monotonic() >= self.due.pop(timer)  # One that fires twice, or stopped, is not there.
        self.fired += 1
        if time.monotonic() < self.deadline:
            self.replace(timer)
            other = rng.choice(self.timers)
            if rng.random() < 0.5:
                self.arm(other)
            else:
                other.stop()
                del self.due[other]
                self.replace(other)

    def done(self):
        return not self.due

    def audit(self):
        assert not any(timer.active for timer in self.timers)
        return self.fired


class ThreadCalls:
    """Numbered calls from threads."""

    THREADS, BATCH = 2, 100

    def __init__(self, deadline):
        self.deadline = deadline
        self.sent, self.received = {}, [0] * self.THREADS

    def start(self, loop):
        self.threads = [
            threading.Thread(target=self.call, args=(loop, number), daemon=True)
            for number in range(self.THREADS)
        ]
        for thread in self.threads:
            thread.start()

    def call(self, loop, number):
        sent, served = 0, threading.Semaphore(0)
        while time.monotonic() < self.deadline:
            for index in range(sent, sent + self.BATCH):
                loop.call_soon_threadsafe(self.on_call, number, index)
            sent += self.BATCH
            loop.call_soon_threadsafe(served.release)
            assert served.acquire(timeout=WAIT)
        self.sent[number] = sent

    def on_call(self, number, index):
        assert index == self.received[number]
        self.received[number] += 1

    def done(self):
        return not any(thread.is_alive() for thread in self.threads)

    def audit(self):
        assert self.sent == dict(enumerate(self.received))
        return sum(self.received)
