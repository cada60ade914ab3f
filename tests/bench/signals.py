"""Signals and children."""

import os
import signal
import statistics
import subprocess
import sys
import timeit
from time import perf_counter_ns

import reactor
from reactor._core.children.table import Inbox, table
from reactor.cli import experiments, subjects
from tests.bench.peers import asyncio_loop
from tests.bench.registry import Workload

CHILDREN, EXITS = 2000, 50

latency = Workload("signal", "Median latency of a signal, idle", "µs", [("reactor", "uvloop", 1.0)])
exits = Workload("exit", "One exit among 2,000 children", "µs", [("reactor", "scanning them all", 0.2)])
WATCHING = [("signals watched", "no loop", 1.05)]
audit = Workload("audit", "An audited call, sys.audit('x')", "ns", WATCHING)
window = Workload("window", "subprocess.run(['true'])", "µs", WATCHING)


@latency.by("reactor", "asyncio", "uvloop")
def _(name):
    if name != "reactor":
        asyncio_loop(name).close()
    subject = subjects.make("signalfd" if name == "reactor" else name)
    return experiments.EXPERIMENTS["idle"].run(subject)["idle_median_us"]


@exits.by("reactor", "scanning them all")
def _(name):
    loop, times = reactor.Loop(), []
    reader, _writer = os.pipe()  # The children end when this process does.
    children = [reactor.spawn(loop, ["cat"], lambda *_: None, stdin=reader) for _ in range(CHILDREN + EXITS)]
    for child in children[:: len(children) // EXITS][:EXITS]:
        child.send_signal(signal.SIGKILL)
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        began = perf_counter_ns()
        if name != "reactor":
            table().scan(Inbox(None))
        loop.run_once()
        times.append((perf_counter_ns() - began) / 1000)
    return statistics.median(times)


def watch_if_named(name):
    if name == "signals watched":
        loop = reactor.Loop()
        for signo in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            reactor.Signal(loop, signo, print).start()
        return loop


@audit.by("no loop", "signals watched")
def _(name):
    _loop = watch_if_named(name)
    return timeit.timeit("audit('x')", globals={"audit": sys.audit}, number=3_000_000) / 3e-3


@window.by("no loop", "signals watched")
def _(name):
    _loop = watch_if_named(name)
    return statistics.median(timeit.repeat(lambda: subprocess.run(["/bin/true"]), number=1, repeat=300)) * 1e6
