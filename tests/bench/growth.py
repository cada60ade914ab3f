"""Ten times the work must cost at most fifteen times the CPU."""

import gc
import os
import signal
import socket
import time
import warnings

import reactor
from reactor import aio
from tests.bench.registry import Workload
from tests.helpers import await_zombie, fork, nothing


def workload(name, title, small):
    """The function takes a loop and a count, prepares, and returns the work to time."""

    def register(prepare):
        counts = {f"{count:,}": count for count in (small, 10 * small)}

        @Workload(name, title, "µs", [(*reversed(counts), 15)]).by(*counts)
        def _(contender):
            gc.disable()
            warnings.simplefilter("ignore", RuntimeWarning)
            work = prepare(reactor.Loop(), counts[contender])
            began = time.process_time()
            work()
            return (time.process_time() - began) * 1e6

    return register


def start_and_stop(watchers):
    def work():
        for watcher in watchers:
            watcher.start()
        for watcher in watchers[::2] + watchers[::-2]:
            watcher.stop()

    return work


@workload("one-fd", "Watchers of one descriptor", 3000)
def _(loop, count):
    fd = os.eventfd(0)
    return start_and_stop([reactor.Io(loop, fd, nothing) for _ in range(count)])


@workload("one-signal", "Watchers of one signal", 3000)
def _(loop, count):
    return start_and_stop([reactor.Signal(loop, signal.SIGUSR1, nothing) for _ in range(count)])


@workload("one-pid", "Watchers of one pid", 3000)
def _(loop, count):
    pid = os.posix_spawnp("true", ["true"], os.environ)
    return start_and_stop([reactor.Child(loop, pid, nothing) for _ in range(count)])


@workload("zombie", "Children that exit beside an unwatched zombie", 150)
def _(loop, count):
    await_zombie(fork(nothing))
    reader, _writer = os.pipe()  # The children end when this process does.
    children = [reactor.spawn(loop, ["cat"], lambda *_: loop.stop(), stdin=reader) for _ in range(count)]
    return lambda: [(child.send_signal(signal.SIGKILL), loop.run()) for child in children]


@workload("duplicated", "Descriptors closed while duplicated", 300)
def _(loop, count):
    def close(watcher):
        duplicate = os.dup(watcher.fd)
        os.close(watcher.fd)
        watcher.stop()
        os.eventfd_write(duplicate, 1)
        loop.run_once(0), loop.run_once(0)
        os.close(duplicate)

    watchers = [reactor.Io(loop, os.eventfd(0), nothing).start() for _ in range(count)]
    return lambda: list(map(close, watchers))


@workload("closed-readers", "asyncio's readers removed after their sockets were closed", 500)
def _(loop, count):
    event_loop, socks = aio.new_event_loop(loop), [socket.socket(socket.AF_UNIX) for _ in range(count)]
    for sock in socks:
        event_loop.add_reader(sock, nothing)
    return lambda: [(sock.close(), event_loop.remove_reader(sock)) for sock in socks]
