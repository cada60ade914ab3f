"""The experiments of `reactor compare`. As a program, this runs one: EXPERIMENT SUBJECT."""

import ctypes
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reactor import SignalInfo
from reactor.cli.subjects import Action, Subject, make

SAMPLES, BURST, FLOOD = 500, 10_000, 80_000
BUSY_CALLBACK = 50e-6

Cell = bool | float | str | None
Cells = dict[str, Cell]
_libc = ctypes.CDLL(None)


class Experiment(NamedTuple):
    run: Callable[[Subject], Cells]
    rows: dict[str, str]  # From each key of the result to its label.


EXPERIMENTS: dict[str, Experiment] = {}


def experiment(**rows: str) -> Callable[[Callable[[Subject], Cells]], None]:
    return lambda run: EXPERIMENTS.update({run.__name__: Experiment(run, rows)})


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "n/a"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else f"{cell:,.0f}"


def _has(field: str, signo: int, status: str) -> bool:
    return bool(int(status.split(f"{field}:")[1].split()[0], 16) >> signo - 1 & 1)


def _has_handler(signo: int) -> bool:
    return _has("SigCgt", signo, Path("/proc/self/status").read_text())


def _in_child(action: Action) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            action()
        finally:
            os._exit(0)
    return pid


def _run_until_quiet(subject: Subject, first: Action, arrivals: list[SignalInfo | None]) -> None:
    """Calls `first` in a callback, then runs until a while has passed with no new arrival."""

    def look(seen: int) -> None:
        now = len(arrivals)
        subject.stop() if now == seen else subject.later(0.05, lambda: look(now))

    def begin() -> None:
        first()
        subject.later(0, lambda: look(-1))

    subject.later(0, begin)
    subject.run()


def _latency(subject: Subject, prefix: str) -> Cells:
    """Another process sends each signal 0.3 ms after the last one's callback."""
    acks, ack = os.pipe()
    times, send_times = os.pipe()
    parent, arrivals = os.getpid(), list[int]()

    def send() -> None:
        os.close(ack)
        sent: list[int] = []
        while len(sent) < SAMPLES and os.read(acks, 1):
            time.sleep(0.0003)
            sent.append(time.monotonic_ns())
            os.kill(parent, signal.SIGUSR1)
        os.write(send_times, json.dumps(sent).encode())

    def arrived(_: object) -> None:
        arrivals.append(time.monotonic_ns())
        os.write(ack, b"x") if len(arrivals) < SAMPLES else subject.stop()

    _in_child(send)
    os.close(send_times)
    subject.watch(signal.SIGUSR1, arrived)
    subject.later(0, lambda: os.write(ack, b"x"))
    subject.run()
    with open(times) as sent:
        delays = [(end - start) / 1000 for start, end in zip(json.load(sent), arrivals, strict=True)]
    caught = subject.caught()
    if caught is None:  # These loops have no way in but their handler.
        caught = SAMPLES * _has_handler(signal.SIGUSR1)
    return {
        f"{prefix}_median_us": round(statistics.median(delays), 1),
        f"{prefix}_p99_us": round(statistics.quantiles(delays, n=100)[98], 1),
        f"{prefix}_handler_percent": round(100 * caught / SAMPLES),
    }


@experiment(
    idle_median_us="Idle latency, median (µs)",
    idle_p99_us="Idle latency, 99th percentile (µs)",
    idle_handler_percent="Through a handler, idle (%)",
)
def idle(subject: Subject) -> Cells:
    return _latency(subject, "idle")


@experiment(
    busy_median_us="Busy latency, median (µs)",
    busy_p99_us="Busy latency, 99th percentile (µs)",
    busy_handler_percent="Through a handler, busy (%)",
)
def busy(subject: Subject) -> Cells:
    def work() -> None:
        until = time.perf_counter() + BUSY_CALLBACK
        while time.perf_counter() < until:
            pass

    subject.on_readable(os.eventfd(1), work)
    return _latency(subject, "busy")


@experiment(signals_per_second="Signals per second")
def throughput(subject: Subject) -> Cells:
    """Callbacks per second. Another process sends 50 at a time, and waits until the loop has caught up."""
    acks, ack = os.pipe()
    parent, count = os.getpid(), 0

    def send() -> None:
        os.close(ack)
        while os.read(acks, 1):
            for _ in range(50):
                os.kill(parent, signal.SIGRTMIN)
            os.kill(parent, signal.SIGRTMIN + 1)

    def arrived(_: object) -> None:
        nonlocal count
        count += 1

    sender = _in_child(send)
    subject.watch(signal.SIGRTMIN, arrived)
    subject.watch(signal.SIGRTMIN + 1, lambda _: os.write(ack, b"x"))
    subject.later(0, lambda: os.write(ack, b"x"))
    subject.later(0.25, subject.stop)
    started = time.perf_counter()
    subject.run()
    rate = count / (time.perf_counter() - started)
    os.kill(sender, signal.SIGKILL)
    return {"signals_per_second": round(rate)}


@experiment(burst_arrived=f"Burst of {BURST:,}: arrived", burst_payloads="Burst: kept their payload")
def burst(subject: Subject) -> Cells:
    def send() -> None:
        for value in range(1, BURST + 1):
            _libc.sigqueue(os.getpid(), int(signal.SIGRTMIN), ctypes.c_void_p(value))

    arrivals: list[SignalInfo | None] = []
    subject.watch(signal.SIGRTMIN, arrivals.append)
    _run_until_quiet(subject, send, arrivals)
    payloads = {info.value for info in arrivals if info} & set(range(1, BURST + 1))
    return {"burst_arrived": len(arrivals), "burst_payloads": len(payloads)}


@experiment(sigterm_survives_flood=f"SIGTERM survives {FLOOD:,} others")
def flood(subject: Subject) -> Cells:
    def send() -> None:
        for _ in range(FLOOD):
            os.kill(os.getpid(), signal.SIGRTMIN)
        os.kill(os.getpid(), signal.SIGTERM)

    arrivals: list[SignalInfo | None] = []
    terms: list[SignalInfo | None] = []
    subject.watch(signal.SIGRTMIN, arrivals.append)
    subject.watch(signal.SIGTERM, terms.append)
    _run_until_quiet(subject, send, arrivals)
    return {"sigterm_survives_flood": bool(terms)}


@experiment(
    sender_known="The sender is known",
    handler_installed="A handler is installed",
    blocking_call_interrupted="A blocking C call is interrupted",
)
def delivery(subject: Subject) -> Cells:
    cells: Cells = {}
    parent = os.getpid()

    def send_once_asleep() -> None:
        while Path(f"/proc/{parent}/stat").read_text().rpartition(") ")[2][0] != "S":
            os.sched_yield()
        os.kill(parent, signal.SIGUSR1)

    def block() -> None:
        senders.append(_in_child(send_once_asleep))
        cells["handler_installed"] = _has_handler(signal.SIGUSR1)
        cells["blocking_call_interrupted"] = _libc.usleep(100_000) != 0

    def arrived(info: SignalInfo | None) -> None:
        cells["sender_known"] = info is not None and info.pid in senders
        subject.stop()

    senders: list[int] = []
    subject.watch(signal.SIGUSR1, arrived)
    subject.later(0, block)
    subject.run()
    return cells


@experiment(
    c_child_blocked="A child spawned by C inherits a block",
    subprocess_child_blocked="A subprocess child inherits a block",
)
def inheritance(subject: Subject) -> Cells:
    argv = ["cat", "/proc/self/status"]

    def spawn_from_c() -> str:
        reader, writer = os.pipe()
        stdout = os.dup(1)
        os.dup2(writer, 1)
        c_argv = (ctypes.c_char_p * 3)(*map(os.fsencode, argv))
        _libc.posix_spawnp(ctypes.byref(ctypes.c_int()), c_argv[0], None, None, c_argv, None)
        os.dup2(stdout, 1)
        os.close(writer)
        with open(reader) as output:
            return output.read()

    def spawn() -> None:
        cells["c_child_blocked"] = _has("SigBlk", signal.SIGTERM, spawn_from_c())
        status = subprocess.check_output(argv, text=True)
        cells["subprocess_child_blocked"] = _has("SigBlk", signal.SIGTERM, status)
        subject.stop()

    cells: Cells = {}
    subject.watch(signal.SIGTERM, print)
    subject.later(0, spawn)
    subject.run()
    return cells


def _handler_after(subject: Subject, work: Callable[[Action], object]) -> bool:
    """Watches SIGTERM, does the work, and watches SIGHUP, which meets any thread that the work left."""
    subject.watch(signal.SIGTERM, print)
    subject.later(0, lambda: work(lambda: subject.later(0, subject.stop)))
    subject.run()
    subject.watch(signal.SIGHUP, print)
    return _has_handler(signal.SIGTERM) or _has_handler(signal.SIGHUP)


@experiment(handler_after_subprocess="Handler after a subprocess")
def after_subprocess(subject: Subject) -> Cells:
    def work(done: Action) -> None:
        subprocess.run(["true"], check=True)
        done()

    return {"handler_after_subprocess": _handler_after(subject, work)}


@experiment(handler_after_lookup="Handler after a lookup")
def after_lookup(subject: Subject) -> Cells:
    return {"handler_after_lookup": _handler_after(subject, partial(subject.look_up, "localhost"))}


@experiment(older_thread_fatal="An older thread is fatal")
def older_thread(subject: Subject) -> Cells:
    """If it is, this process is killed, and the runner says so."""
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    try:
        subject.watch(signal.SIGTERM, lambda _: subject.stop())
    except RuntimeError:
        return {"older_thread_fatal": "refused"}
    subject.later(0, lambda: os.kill(os.getpid(), signal.SIGTERM))
    subject.run()
    return {"older_thread_fatal": False}


@experiment(foreign_status_survives="Another owner's exit status survives")
def foreign_child(subject: Subject) -> Cells:
    foreign = subprocess.Popen(["sh", "-c", "exit 7"])
    os.waitid(os.P_PID, foreign.pid, os.WEXITED | os.WNOWAIT)
    reaps = subject.run_child(["true"])
    return {"foreign_status_survives": foreign.wait() == 7 if reaps else None}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda _: None  # asyncio complains once for each signal that it loses.
    print(json.dumps(EXPERIMENTS[sys.argv[1]].run(make(sys.argv[2]))), flush=True)
    os._exit(0)
