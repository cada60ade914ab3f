"""What the generators share: the command line, the seeds, and the processes that programs run in.

A program is a function of a `random.Random`. It fails by raising, by dying or by not ending. A seed fixes
its choices but not the kernel's timing, so a failure may need several tries to come again.
"""

import argparse
import contextlib
import faulthandler
import gc
import math
import mmap
import os
import random
import select
import signal
import sys
import tempfile
import time

from tests.helpers import WAIT, exit_code, fork
from tests.isolation import pidfd_open

# Longer than a program's own waits, which can say what they were waiting for.
TIME_LIMIT = 1.5 * WAIT


def use_debug_allocator():
    """Starts Python again so that freed memory is overwritten, unless an allocator was chosen."""
    if "PYTHONMALLOC" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONMALLOC": "debug"})


def main(program, description, *, batch=1):
    """Runs `program` on consecutive seeds, up to `batch` of them in each process, and exits."""
    options = parse_arguments(description)
    seed, failures = options.seed, 0
    end, deadline = seed + options.programs, time.monotonic() + options.seconds
    print(f"starting at seed {seed}", flush=True)
    gc.collect()
    gc.freeze()  # A program's collections then visit only its own objects, and take microseconds.
    while seed < end and time.monotonic() < deadline and failures < options.failures:
        last, trouble = run_batch(program, range(seed, min(seed + batch, end)), deadline)
        if trouble:
            failures += 1
            print(f"seed {last} FAILED: {trouble}", flush=True)
            if last != seed:
                print(f"If it passes alone, try --seed {seed} --programs {last - seed + 1}", flush=True)
        seed = last + 1
    print(f"{failures} of {seed - options.seed} programs failed")
    sys.exit(1 if failures else 0)


def parse_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="of the first program")
    parser.add_argument("--programs", type=int, default=math.inf, help="stop after this many")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no program after this long")
    parser.add_argument("--failures", type=int, default=math.inf, help="stop after this many")
    options = parser.parse_args()
    if options.programs == options.seconds == math.inf:
        parser.error("give --programs or --seconds")
    return options


def run_batch(program, seeds, deadline):
    """Returns the last seed that was begun, and what went wrong with it, if anything."""
    with mmap.mmap(-1, 8) as shared, memoryview(shared).cast("q") as begun, tempfile.TemporaryFile() as log:
        begun[0] = seeds[0]

        def run_programs():
            os.setpgid(0, 0)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            faulthandler.enable()
            for seed in seeds:
                begun[0] = seed
                log.seek(0)
                log.truncate()
                program(random.Random(seed))
                if time.monotonic() >= deadline:
                    break

        trouble = supervise(fork(run_programs), lambda: begun[0])
        log.seek(0)
        return begun[0], trouble and f"{trouble}\n{log.read().decode(errors='replace')}"


def supervise(pid, progress):
    """Waits for as long as `progress()` changes. Whatever the process left running is killed."""
    exited, seen, stuck = pidfd_open(pid), progress(), False
    try:
        while not stuck and not select.select([exited], [], [], TIME_LIMIT)[0]:
            before, seen = seen, progress()
            stuck = seen == before
        if stuck:
            os.kill(pid, signal.SIGABRT)  # faulthandler prints where it is stuck.
            select.select([exited], [], [], 2)
    finally:
        os.close(exited)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        code = exit_code(pid)
    if stuck:
        return f"no end after {TIME_LIMIT:g} s"
    if code < 0:
        return f"killed by signal {-code} ({signal.strsignal(-code)})"
    return "it raised" if code else None
