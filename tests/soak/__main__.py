"""Runs every load at once on each signal strategy. Fails if an event is lost, or if anything grows."""

import argparse
import contextlib
import os
import resource
import signal
import sys
import tempfile
import time

import reactor
from tests.helpers import STRATEGIES, WAIT, exit_code, fork, nothing, open_fds, resident_bytes, signal_state
from tests.soak.loads import (
    Children,
    Connections,
    Resizes,
    SignalStorm,
    ThreadCalls,
    Timers,
    TlsEchoes,
    Windows,
)

SAMPLES = 12
# The net's ring takes its 2.5 MiB only as signals go through it, and each thread gets its own arena.
MOST_GROWTH = 6 << 20
IN_FLIGHT = 24  # Descriptors and children that are on their way in or out at any moment.


def zombies():
    count = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(ChildProcessError):
            count += os.waitid(os.P_PID, int(pid), os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return count


def soak(strategy, seconds, connections, folder):
    before, began = (open_fds(), signal_state()), time.monotonic()
    deadline = began + seconds
    loads = {
        "signals": SignalStorm(strategy, deadline),
        "resizes": Resizes(deadline),
        "lines": Connections(connections, f"{folder}/soak.sock", deadline),
        "TLS connections": TlsEchoes(deadline),
        "children": Children(deadline),
        "timers": Timers(deadline),
        "calls": ThreadCalls(deadline),
    }
    if strategy != "signalfd-only":  # Its children would inherit the block.
        loads["windows"] = Windows(deadline)
    samples = []

    def sample(timer):
        if time.monotonic() < deadline and loads["lines"].lines:
            samples.append((len(os.listdir("/proc/self/fd")), resident_bytes(), zombies()))

    with reactor.Loop(strategy) as loop:
        reactor.Signal(loop, signal.SIGTERM, nothing).start()  # Children must still die of it.
        for load in loads.values():
            load.start(loop)
        reactor.Timer(loop, sample).start(seconds / 3, repeat=seconds * 2 / 3 / SAMPLES)
        while waiting := [name for name, load in loads.items() if not load.done()]:
            assert time.monotonic() < deadline + WAIT, f"still waiting for {waiting}"
            loop.run_once(0.1)
        totals = [f"{load.audit():,} {name}" for name, load in loads.items()]
        handled = signal_state()["SigCgt"] - before[1]["SigCgt"]
        if strategy in ("signalfd", "signalfd-only"):
            assert handled <= {signal.SIGWINCH}
    assert (open_fds(), signal_state()) == before
    assert not zombies()

    assert len(samples) >= 3, "too short a run to see a trend: raise --seconds"
    fds, memory, undead = zip(*samples, strict=True)
    growth = max(memory) - memory[0]
    print(f"{strategy} ({len(handled)} handlers at rest): {', '.join(totals)}")
    print(
        f"  {min(fds)} to {max(fds)} descriptors, {growth >> 10:+} KiB, at most {max(undead)} zombies",
        flush=True,
    )
    assert connections <= min(fds) <= max(fds) <= min(fds) + IN_FLIGHT
    assert growth <= MOST_GROWTH
    assert max(undead) <= IN_FLIGHT


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--strategy", choices=STRATEGIES, action="append", help="all of them by default")
    parser.add_argument("--seconds", type=float, default=60, help="for each strategy")
    parser.add_argument("--connections", type=int, default=10_000)
    options = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if not 0 < options.connections < hard - 100:
        parser.error(f"--connections must be from 1 to {hard - 101}, because of `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    for strategy in options.strategy or STRATEGIES:
        with tempfile.TemporaryDirectory() as folder:
            arguments = strategy, options.seconds, options.connections, folder
            if code := exit_code(fork(lambda arguments=arguments: soak(*arguments))):
                sys.exit(f"{strategy} failed, and ended with {code}")


main()
