"""Measures part of a workload: in CPU time or, with --instructions, in user-space instructions.

To have a workload counted, give it `counted=True`, take its size from `scaled`, and measure with a Meter:

    rounds = scaled(10_000)
    meter = Meter()
    ...
    return meter.per(rounds)
"""

import ctypes
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.bench.peers import compiled
from tests.bench.registry import MissingPeerError

PROFILES = os.environ.get("BENCH_PROFILES")  # Set only under valgrind: where it writes.
SHARES = (0.05, 0.15)  # A count is the difference between runs of these sizes, so fixed costs cancel.
share = 1.0


class Count(NamedTuple):
    instructions: int
    operations: int
    profile: str


def scaled(size):
    return max(round(size * share), 1)


def cpu_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def requests():
    return compiled("callgrind.c", "-shared", "-fPIC", needs="valgrind's headers")


class Meter:
    """It starts when it is made. A process can have only one."""

    def __init__(self):
        if PROFILES:
            sys.setswitchinterval(60)  # Threads then switch only when they block, so that counts repeat.
            self.callgrind = ctypes.PyDLL(requests())
            self.callgrind.start()
        else:
            self.began = cpu_time()

    def per(self, operations):
        """Stops, and returns the workload's result: nanoseconds for each operation, or a Count."""
        if not PROFILES:
            return (cpu_time() - self.began) / operations * 1e9
        self.callgrind.stop()
        profile = Path(PROFILES, f"{os.getpid()}.1")
        total = re.search(r"^totals: (\d+)", profile.read_text(), re.MULTILINE)
        return Count(int(total[1]), operations, str(profile))


def count(sample, keep_as=None):
    """The instructions for one operation, or why there is no count. `sample` runs the workload once."""
    global share
    counts = []
    for size in SHARES:
        share = size
        if isinstance(result := sample(), str):
            return result
        counts.append(Count(*result))
    small, large = counts
    if keep_as:
        keep_as.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(large.profile, keep_as)
    return (large.instructions - small.instructions) / (large.operations - small.operations)


def rerun_under_valgrind():
    """Runs the same command again, and returns its exit code. Only a Meter turns the slow counting on."""
    if not shutil.which("valgrind"):
        return "counting instructions needs valgrind"
    try:
        requests()
    except MissingPeerError as missing:
        return str(missing)
    with tempfile.TemporaryDirectory() as folder:
        options = ["-q", "--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={folder}/%p"]
        environment = os.environ | {"BENCH_PROFILES": folder, "PYTHONHASHSEED": "0"}
        return subprocess.call(["valgrind", *options, sys.executable, *sys.orig_argv[1:]], env=environment)
