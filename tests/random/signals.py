"""Programs whose threads do everything that touches signals at once, while another process sends some.

No signal may be fatal, lost or doubled. Every child has the program's own mask, and a forked one collects
garbage. "signalfd-only" is left out, since it refuses older threads and lets children inherit its block.
"""

import contextlib
import gc
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from pathlib import Path

import reactor
from tests import helpers
from tests.helpers import WAIT, exit_code, fork, nothing, run_until, signal_set, sigqueue
from tests.random import driver

STRATEGIES = ["signalfd", "signalfd", "signalfd", "signalfd-guarded", "socketpair", "pipe"]
TERM, QUEUED = signal.SIGTERM, signal.SIGRTMIN
PRIVATE = [signal.SIGUSR1, signal.SIGHUP, signal.SIGRTMIN + 1]  # One for each worker to watch.

# CPython itself turns the collector off around a `preexec_fn`, and another thread's fork can see that.
collector_in_use = threading.Lock()


class Sender:
    """Another process, which sends what it is asked for, a moment later. It numbers the queued signals."""

    def __init__(self, rng):
        self.socket, theirs = socket.socketpair()
        self.asked = {TERM: 0, QUEUED: 0}
        target = os.getpid()

        def serve():
            with contextlib.suppress(ConnectionError):  # The program has died, which is reported anyway.
                self._serve(theirs, target, rng)

        fork(serve)
        theirs.close()

    def _serve(self, requests, target, rng):
        self.socket.close()
        value = 0
        while request := requests.recv(1):
            if rng.random() < 0.3:
                time.sleep(rng.random() / 1000)  # So that it lands anywhere, and not just after the request.
            if request[0] == TERM:
                os.kill(target, TERM)
            elif request[0] == QUEUED:
                value += 1
                sigqueue(target, QUEUED, value)
            else:
                requests.send(request)

    def ask(self, signo, count=1):
        self.asked[signo] += count
        self.socket.sendall(bytes([signo]) * count)

    def finish(self):
        """Returns when all that was asked for has been sent."""
        self.socket.send(b"\0")
        assert self.socket.recv(1), "the sender has died"


class Actor:
    """What any thread may do. It knows which mask the program has asked for on its thread."""

    def __init__(self, rng):
        self.rng, self.mask = random.Random(rng.random()), set()

    def start_program(self):
        with tempfile.NamedTemporaryFile() as status:
            argv = ["cp", "/proc/self/status", status.name]
            way = self.rng.choice(["subprocess", "preexec_fn", "system", "posix_spawn", "exec", "spawn"])
            code = self._run(way, argv)
            assert code == 0, f"the child of {way} ended with {code}"
            found = signal_set("SigBlk", Path(status.name).read_text())
        expected = set() if way == "spawn" else self.mask
        assert found == expected, f"the child of {way} blocks {found}, not {expected}"

    def _run(self, way, argv):
        match way:
            case "subprocess":
                return subprocess.call(argv)
            case "preexec_fn":
                with collector_in_use:
                    return subprocess.call(argv, preexec_fn=nothing)
            case "system":  # Some shells clear the mask of a command that they fork.
                return os.system("exec " + " ".join(argv))
            case "posix_spawn":
                return exit_code(os.posix_spawnp(argv[0], argv, os.environ))
            case "exec":  # From 3.14, `execvp` takes a lock in `warnings`, which a fork can leave held.
                path = shutil.which(argv[0])
                return exit_code(fork(lambda: os.execv(path, argv)))
            case "spawn":
                with self.open_loop() as loop:
                    child = reactor.spawn(loop, argv, nothing)
                    run_until(loop, lambda: not child.active)
                    return child.returncode

    def fork(self):
        def check():
            assert gc.isenabled(), "a forked child does not collect garbage"
            assert signal_set("SigBlk") == self.mask, f"{signal_set('SigBlk')} are blocked, not {self.mask}"

        with collector_in_use:
            pid = fork(check)
        assert exit_code(pid) == 0, "a forked child failed"

    def reserve(self):
        with reactor.reserve(*self.rng.sample([TERM, QUEUED, *PRIVATE], 2)):
            if self.rng.random() < 0.3:
                self.start_program()

    def check_mask(self):
        found = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        assert found == self.mask, f"pthread_sigmask says {found}, not {self.mask}"

    def open_loop(self):
        return reactor.Loop(self.rng.choice(STRATEGIES))

    def act(self, *more):
        self.rng.choice([self.start_program, self.fork, self.reserve, self.check_mask, *more])()


class Worker(Actor):
    def __init__(self, rng, signo, done):
        super().__init__(rng)
        self.signo, self.done = signo, done
        self.thread = threading.Thread(target=self.work, daemon=True)

    def work(self):
        while not self.done.is_set():
            self.act(self.watch, self.watch, self.watch, self.set_mask, self.start_thread)

    def watch(self):
        heard = []
        with self.open_loop() as loop:
            watcher = reactor.Signal(loop, self.signo, lambda _, info: heard.append(info))
            for _ in range(self.rng.randint(1, 3)):
                watcher.start()
                os.kill(os.getpid(), self.signo)
                if self.rng.random() < 0.3:
                    self.act()
                run_until(loop, lambda: heard)
                loop.run_once(0)
                assert len(heard) == 1, f"signal {self.signo} was doubled: {heard}"
                heard.clear()
                if self.rng.random() < 0.5:
                    watcher.stop()

    def set_mask(self):
        self.mask = set(self.rng.sample([TERM, QUEUED, signal.SIGUSR2], self.rng.randint(0, 2)))
        signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

    def start_thread(self):
        helpers.on_thread(self.act)  # It inherits the mask.


class MainThread(Actor):
    """It accounts for every signal of the sender's."""

    def __init__(self, rng, sender):
        super().__init__(rng)
        self.sender, self.heard, self.values = sender, {TERM: 0, QUEUED: 0}, set()

    def hear(self, watcher, info):
        self.heard[info.signo] += 1
        if info.signo == QUEUED and info.value is not None:
            assert info.value not in self.values, f"value {info.value} was doubled"
            assert 0 < info.value <= self.sender.asked[QUEUED], f"value {info.value} was never sent"
            self.values.add(info.value)

    def handle(self, signo, frame):
        self.heard[signo] += 1

    def watch(self, loop):
        return [reactor.Signal(loop, signo, self.hear).start() for signo in (TERM, QUEUED)]

    def ask(self, loop):
        """One at a time, where two would be merged."""
        self.sender.ask(TERM)
        self.sender.ask(QUEUED, 1 if loop.signals == "pipe" else self.rng.randint(1, 30))

    def count_exactly(self, is_reserved):
        with self.open_loop() as loop:

            def replace_watchers():
                old, watchers[:] = watchers[:], self.watch(loop)
                for watcher in old:
                    watcher.stop()

            if is_reserved:
                self.ask(loop)  # They wait for the watchers.
            watchers = self.watch(loop)
            for _ in range(self.rng.randint(2, 8)):
                self.await_all(loop)
                self.ask(loop)
                for _ in range(self.rng.randint(0, 2)):
                    self.act(self.take_over, self.take_over, lambda: loop.guard_reason)
                self.await_all(loop)
                replace_watchers()  # Only now: what waits for a watcher goes with it.

    def take_over(self):
        stand_in = signal.signal(TERM, self.handle)
        if self.rng.random() < 0.5:
            self.act()
        signal.signal(TERM, stand_in)

    def await_all(self, loop):
        asked, deadline = self.sender.asked, time.monotonic() + WAIT
        while any(self.heard[signo] < asked[signo] for signo in asked):
            assert time.monotonic() < deadline, f"{loop.signals} lost some: {self.heard} of {asked}"
            loop.run_once(0.05)  # A handler of ours is not a callback, and so does not end the wait.
        self.sender.finish()
        loop.run_once(0)
        assert self.heard == asked, f"{loop.signals} doubled some: {self.heard} of {asked}"

    def come_and_go(self):
        """The last watcher's end discards what is pending, so these may be lost, but nothing worse."""
        for _ in range(self.rng.randint(1, 5)):
            with self.open_loop() as loop:
                watchers = self.watch(loop)
                for _ in range(self.rng.randint(1, 4)):
                    self.ask(loop)
                    for watcher in watchers:
                        watcher.start()
                    loop.run_once(0)
                    for watcher in self.rng.sample(watchers, self.rng.randint(0, 2)):
                        watcher.stop()
        self.sender.finish()


def fail_at_once(report):
    traceback.print_exception(report.exc_value)
    os._exit(1)


def run_program(rng):
    """It needs a process of its own, and leaves signals reserved and pending there."""
    threading.excepthook = sys.unraisablehook = fail_at_once
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    main_thread, done = MainThread(rng, Sender(rng)), threading.Event()
    sys.setswitchinterval(rng.choice([1e-6, 1e-5, 1e-4]))
    is_reserved = rng.random() < 0.5
    if is_reserved:  # Otherwise the workers are older than the block.
        reactor.reserve(TERM, QUEUED)
    workers = [Worker(rng, signo, done) for signo in PRIVATE[: rng.randint(1, 3)]]
    for worker in workers:
        worker.thread.start()
    for _ in range(rng.randint(1, 3)):
        main_thread.count_exactly(is_reserved)
    reactor.reserve(TERM, QUEUED)
    main_thread.come_and_go()
    done.set()
    for worker in workers:
        worker.thread.join()
    assert gc.isenabled(), "the program no longer collects garbage"


if __name__ == "__main__":
    driver.main(run_program, __doc__)
