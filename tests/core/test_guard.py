"""What children inherit, under each strategy."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from signal import SIGRTMIN, SIGTERM, SIGUSR1

import pytest

import reactor
from reactor import Loop, Signal
from tests.core.test_signals import send, watch
from tests.helpers import (
    exit_code,
    fork,
    idle_thread,
    libc,
    nothing,
    on_thread,
    output_of,
    run_until,
    signal_set,
    sigqueue,
)

# Each starts cp, which copies its own status. No shell stands between: dash clears its mask.
STARTERS = {
    "subprocess, vfork": subprocess.run,
    "subprocess, posix_spawn": lambda argv: subprocess.run(argv, close_fds=False),
    "subprocess, fork": lambda argv: subprocess.run(argv, preexec_fn=nothing),
    "posix_spawn": lambda argv: exit_code(os.posix_spawn(argv[0], argv, {})),
    "posix_spawnp": lambda argv: exit_code(os.posix_spawnp("cp", argv, os.environ)),
    "system": lambda argv: os.system("exec " + " ".join(argv)),
    "thread": lambda argv: on_thread(lambda: subprocess.run(argv)),
    "fork and exec": lambda argv: exit_code(fork(lambda: os.execv(argv[0], argv))),
}


def copy_status(path):
    return ["/bin/cp", "/proc/self/status", str(path)]


@pytest.mark.parametrize("starter", STARTERS)
def test_a_child_has_the_mask_from_before_watching(any_loop, strategy, starter, tmp_path):
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGUSR1])
    infos = watch(any_loop, SIGTERM)
    forks = starter in ("subprocess, fork", "fork and exec")
    warns = strategy == "signalfd-only" and starter != "fork and exec"
    with pytest.warns(RuntimeWarning, match="SIGTERM blocked") if warns else contextlib.nullcontext():
        STARTERS[starter](copy_status(tmp_path / "status"))
    blocked = signal_set("SigBlk", (tmp_path / "status").read_text())
    if starter == "system":  # The shell may have cleared the rest.
        assert blocked <= ({SIGUSR1, SIGTERM} if warns else {SIGUSR1})
    else:
        assert blocked == ({SIGUSR1, SIGTERM} if warns and not forks else {SIGUSR1})
    send(SIGTERM)
    run_until(any_loop, lambda: infos)


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-guarded", "socketpair", "pipe"])
def test_a_program_that_replaces_itself_has_a_clean_mask(strategy, tmp_path):
    def replace():
        watch(Loop(strategy), SIGTERM)
        os.execv("/bin/cp", copy_status(tmp_path / "status"))

    assert exit_code(fork(replace)) == 0
    assert signal_set("SigBlk", (tmp_path / "status").read_text()) == set()


MULTIPROCESSING = """
import signal, sys, time, warnings
import reactor

def work(pipe):
    pipe.send(signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, []))
    time.sleep(60)

if __name__ == "__main__":
    strategy, method, when = sys.argv[1:]
    if when == "before":
        import multiprocessing
    with reactor.Loop(strategy) as loop, warnings.catch_warnings(record=True) as warned:
        reactor.Signal(loop, signal.SIGTERM, print).start()
        import multiprocessing
        near, far = multiprocessing.Pipe()
        child = multiprocessing.get_context(method).Process(target=work, args=[far])
        child.start()
        blocked = near.recv()
        child.kill() if blocked else child.terminate()
        child.join()
        print(loop.signals, child.exitcode, any("SIGTERM blocked" in str(w.message) for w in warned))
"""


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_terminate_kills_a_multiprocessing_child(strategy, method, when, tmp_path):
    (tmp_path / "program.py").write_text(MULTIPROCESSING)
    used, code, warned = output_of([sys.executable, tmp_path / "program.py", strategy, method, when]).split()
    assert used == strategy
    if strategy == "signalfd-only" and method != "fork":
        assert warned == "True"
    else:
        assert (code, warned) == ("-15", "False")


@pytest.mark.parametrize(("strategy", "leaks"), [("signalfd", True), ("signalfd-guarded", False)])
def test_a_spawn_from_c_is_clean_only_under_the_guard(any_loop, leaks, tmp_path):
    import ctypes

    watch(any_loop, SIGTERM)
    argv = (ctypes.c_char_p * 4)(*map(os.fsencode, copy_status(tmp_path / "status")))
    pid = ctypes.c_int()
    assert libc.posix_spawn(ctypes.byref(pid), argv[0], None, None, argv, None) == 0
    exit_code(pid.value)
    assert signal_set("SigBlk", (tmp_path / "status").read_text()) == ({SIGTERM} if leaks else set())


def test_libc_popen_is_clean_under_the_guard(tmp_path):
    import ctypes

    with Loop("signalfd-guarded") as loop:
        watch(loop, SIGTERM)
        libc.popen.restype = ctypes.c_void_p
        command = "exec " + " ".join(copy_status(tmp_path / "status"))
        loop.call_soon(lambda: libc.pclose(ctypes.c_void_p(libc.popen(command.encode(), b"r"))))
        loop.run_once()
    assert signal_set("SigBlk", (tmp_path / "status").read_text()) == set()


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-only"])
def test_spawn_and_later_threads_need_no_handler(any_loop, strategy):
    infos, codes = watch(any_loop, SIGTERM), []
    for count in (1, 2):
        reactor.spawn(any_loop, ["sh", "-c", "kill $PPID"], lambda _, code: codes.append(code))
        run_until(any_loop, lambda count=count: len(infos) == len(codes) == count)
        idle_thread()
    assert not signal_set("SigCgt") & {SIGTERM, signal.SIGCHLD}
    assert (any_loop.signals, any_loop.stats.signals_caught) == (strategy, 0)


def test_a_thread_that_has_ended_does_not_turn_the_guard_on(loop):
    for _ in range(20):
        on_thread(nothing)
        Signal(loop, SIGTERM, nothing).start().stop()
    assert loop.signals == "signalfd"


@pytest.mark.parametrize("trigger", ["callback", "other thread", "older thread"])
@pytest.mark.parametrize("attempt", range(3))
def test_the_net_coming_on_under_a_storm_loses_and_doubles_nothing(loop, trigger, attempt):
    total, infos = 30_000, []

    def on_signal(_, info):
        infos.append(info.value)
        if len(infos) != 1 + 3000 * attempt:
            return
        if trigger == "callback":
            subprocess.run(["true"])
        elif trigger == "other thread":
            thread.start()
        else:
            idle_thread()
            watch(loop, SIGUSR1)

    thread = threading.Thread(target=subprocess.run, args=[["true"]])
    Signal(loop, SIGRTMIN, on_signal).start()
    sender = fork(lambda: [sigqueue(os.getppid(), SIGRTMIN, value) for value in range(total)] and 0)
    run_until(loop, lambda: len(infos) >= total)
    assert exit_code(sender) == 0
    if trigger == "other thread":
        thread.join()
    assert loop.run_once(0) == 0
    assert infos == list(range(total))
    assert signal_set("SigCgt") & {SIGRTMIN, SIGUSR1} == ({SIGUSR1} if trigger == "older thread" else set())


def test_a_thread_born_blocked_starts_clean_children_even_after_the_loop_closed(loop, tmp_path):
    watch(loop, SIGTERM)
    go = threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and subprocess.run(copy_status(tmp_path / "status")))
    thread.start()
    loop.close()
    assert signal_set("SigBlk", Path(f"/proc/self/task/{thread.native_id}/status").read_text()) == {SIGTERM}
    go.set()
    thread.join()
    assert signal_set("SigBlk", (tmp_path / "status").read_text()) == set()


def test_a_guarded_loop_that_sleeps_reads_its_signalfd():
    with Loop("signalfd-guarded") as loop:
        infos = watch(loop, SIGTERM)
        status = Path(f"/proc/{os.getpid()}/status")

        def send_once_asleep():
            while SIGTERM not in signal_set("SigBlk", status.read_text()):
                os.sched_yield()
            os.kill(os.getppid(), SIGTERM)

        sender = fork(send_once_asleep)
        run_until(loop, lambda: infos)
        assert (infos[0].pid, loop.stats.signals_caught) == (sender, 0)
        send(SIGTERM)
        assert (loop.run_once(), loop.stats.signals_caught) == (1, 1)
