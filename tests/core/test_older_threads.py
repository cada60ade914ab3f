"""Threads that are older than a block, `reserve`, and our own threads."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from signal import SIGCHLD, SIGHUP, SIGRTMIN, SIGTERM, SIGUSR1

import pytest

import reactor
from reactor import aio
from reactor.service import connect, run_in_thread
from tests.core.test_signals import send, start_c_thread, watch
from tests.helpers import (
    ROOT,
    WAIT,
    exit_code,
    fork,
    idle_thread,
    nothing,
    on_thread,
    output_of,
    python,
    run_until,
    signal_set,
    signal_state,
    sigqueue,
)


def handled(*signals):
    return signal_set("SigCgt") & set(signals)


def test_only_signals_younger_than_a_thread_get_a_handler_and_the_reason_says_why(loop, caplog):
    watch(loop, SIGHUP)
    thread = idle_thread()
    assert loop.guard_reason is None
    with caplog.at_level(logging.DEBUG, "reactor"):
        watch(loop, SIGTERM)
    assert handled(SIGHUP, SIGTERM, SIGCHLD) == {SIGTERM} and loop.signals == "signalfd-guarded"
    assert f"SIGTERM has a handler because thread 'bystander' (id {thread.native_id})" in loop.guard_reason
    assert "reactor.reserve()" in loop.guard_reason
    assert caplog.messages == [f"the signal guard is on: {loop.guard_reason}"]


def test_the_handler_goes_when_the_older_thread_has(loop):
    go = threading.Event()
    threading.Thread(target=go.wait).start()
    infos = watch(loop, SIGTERM)
    assert handled(SIGTERM)
    go.set()
    reactor.Timer(loop, nothing).start(0, repeat=0.05)
    run_until(loop, lambda: not handled(SIGTERM))
    send(SIGTERM)
    run_until(loop, lambda: infos)
    assert (loop.signals, loop.guard_reason) == ("signalfd", None)


def test_the_handler_stays_for_a_c_thread_that_the_older_thread_started(loop):
    go = threading.Event()
    (older := threading.Thread(target=lambda: (go.wait(), start_c_thread()))).start()
    infos = watch(loop, SIGTERM)
    go.set()
    older.join()
    assert "older" in loop.guard_reason
    send(SIGTERM)
    run_until(loop, lambda: infos)


@pytest.mark.parametrize("reserved", [True, False])
def test_a_program_that_imports_numpy(reserved):
    pytest.importorskip("numpy")
    program = """
        import os, signal, sys, reactor
        if sys.argv[1] == "True":
            reactor.reserve(signal.SIGTERM)
        import numpy
        with reactor.Loop() as loop:
            reactor.Signal(loop, signal.SIGTERM, lambda *_: loop.stop()).start()
            os.kill(os.getpid(), signal.SIGTERM)
            loop.run()
            print(open("/proc/self/status").read(), loop.guard_reason)
    """
    status = python(program, str(reserved), env={**os.environ, "OPENBLAS_NUM_THREADS": "2"})
    if "Threads:\t1\n" in status:
        pytest.skip("this numpy starts no thread")
    assert signal_set("SigCgt", status) & {SIGTERM, signal.SIGCHLD} == (set() if reserved else {SIGTERM})
    assert status.endswith("None\n") == reserved


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-only"])
def test_a_reservation_lets_threads_come_first(any_loop):
    with reactor.reserve(SIGTERM):
        idle_thread(), start_c_thread()
        infos = watch(any_loop, SIGTERM)
        reactor.spawn(any_loop, ["sh", "-c", "kill $PPID"], nothing)
        run_until(any_loop, lambda: infos)
        signal.signal(SIGTERM, signal.signal(SIGTERM, nothing))
        assert not handled(SIGTERM, SIGCHLD) and any_loop.guard_reason is None


@pytest.mark.parametrize("meanwhile", [nothing, lambda: subprocess.run(["true"])])
def test_a_reserved_signal_waits_for_its_watcher(any_loop, meanwhile):
    before = signal_state()
    with reactor.reserve(SIGTERM):
        send(SIGTERM)
        meanwhile()
        assert any_loop.run_once(0) == 0
        infos = watch(any_loop, SIGTERM)
        run_until(any_loop, lambda: infos)
        any_loop.close()
        assert signal_set("SigBlk") == {SIGTERM, SIGCHLD} and not handled(SIGTERM)
    assert len(infos) == 1 and signal_state() == before


def test_reserved_signals_keep_their_order_and_values_through_a_window(loop):
    reactor.reserve(SIGRTMIN)
    for value in range(10):
        sigqueue(os.getpid(), SIGRTMIN, value)
        os.system("true") if value == 5 else None
    infos = watch(loop, SIGRTMIN)
    run_until(loop, lambda: len(infos) == 10)
    assert [info.value for info in infos] == list(range(10))


@pytest.mark.parametrize("meanwhile", [nothing, lambda: subprocess.run(["true"]), idle_thread])
def test_a_released_signal_takes_its_usual_effect(meanwhile):
    reader, writer = os.pipe()

    def live():
        outer, inner = reactor.reserve(SIGTERM), reactor.reserve(SIGTERM)
        send(SIGTERM)
        meanwhile()
        inner.release(), inner.release()
        os.write(writer, b"alive")
        outer.release()

    assert exit_code(fork(live)) == -SIGTERM and os.read(reader, 9) == b"alive"


def test_a_bad_reservation_reserves_nothing():
    pytest.raises(ValueError, reactor.reserve, SIGTERM, signal.SIGKILL).match("SIGKILL")
    assert signal_set("SigBlk") == set()


def test_a_forked_child_has_no_reservation():
    with reactor.reserve(SIGTERM) as reservation:
        assert exit_code(fork(lambda: (reservation.release(), send(SIGTERM)))) == -SIGTERM


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-only"])
def test_idle_threads_of_our_own_are_not_older(any_loop):
    done = []
    run_in_thread(any_loop, nothing, lambda *_: done.append("job"))
    connect(any_loop, ("localhost", 0), lambda *_: done.append("lookup"))
    any_loop.run()
    infos = watch(any_loop, SIGTERM)
    assert len(done) == 2 and not handled(SIGTERM)
    run_in_thread(any_loop, lambda: (send(SIGTERM), signal_set("SigBlk")), lambda got, _: done.append(got[1]))
    run_until(any_loop, lambda: infos and len(done) == 3)
    assert done[2] == {SIGTERM}  # A job may spawn from C, so it blocks no more than it must.


def test_a_busy_job_is_older_until_it_ends(loop):
    started, go, done = threading.Event(), threading.Event(), []
    run_in_thread(loop, lambda: (started.set(), go.wait()), lambda *_: done.append(True))
    started.wait()
    watch(loop, SIGTERM)
    assert handled(SIGTERM)
    go.set()
    run_until(loop, lambda: done)
    assert not handled(SIGTERM)


def test_asyncios_threads_are_not_older_and_jobs_do_not_delay_lookups():
    async def main():
        loop, go = asyncio.get_running_loop(), threading.Event()
        await asyncio.to_thread(nothing)
        await loop.getaddrinfo("localhost", 80)
        loop.add_signal_handler(SIGTERM, nothing)
        assert not handled(SIGTERM)
        loop.set_default_executor(ThreadPoolExecutor(1))
        job = loop.run_in_executor(None, go.wait)
        assert await loop.getnameinfo(("127.0.0.1", 80), socket.NI_NUMERICHOST)
        go.set()
        await job

    aio.run(main())


def test_a_stuck_lookup_does_not_delay_exit():
    assert python("""
        import asyncio, socket, threading, reactor.aio
        socket.getaddrinfo = lambda *_: threading.Event().wait()
        async def main():
            lookup = asyncio.ensure_future(asyncio.get_running_loop().getaddrinfo("localhost", 80))
            print(len((await asyncio.wait([lookup], timeout=0.05))[1]))
        reactor.aio.run(main())
    """).split() == ["1"]


def test_a_thread_inherits_the_programs_own_mask(loop):
    watch(loop, SIGTERM), watch(loop, SIGHUP)
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGHUP, SIGUSR1])
    masks = on_thread(lambda: (signal.pthread_sigmask(signal.SIG_BLOCK, []), signal_set("SigBlk")))
    assert masks == ({SIGHUP, SIGUSR1}, {SIGHUP, SIGUSR1, SIGTERM})


WITH_A_FAKE_PROC = """
import os, pathlib, signal, sys, threading, reactor
threads = [threading.current_thread()]
if sys.argv[1] != "one thread":
    threads.append(threading.Thread(target=threading.Event().wait, daemon=True))
    threads[1].start()
for thread in threads if sys.argv[1] != "missing" else []:
    (task := pathlib.Path(f"/proc/self/task/{thread.native_id}")).mkdir(parents=True)
    (task / "status").write_text("Name:\\tpython\\nState:\\tS (sleeping)\\n")
with reactor.Loop() as loop:
    reactor.Signal(loop, signal.SIGTERM, lambda *_: loop.stop()).start()
    reactor.spawn(loop, ["sh", "-c", "kill $PPID"], lambda *_: None)
    loop.run()
    print(loop.guard_reason)
"""


@pytest.mark.parametrize(
    ("proc", "reason"), [("missing", "cannot be read"), ("one thread", "None"), ("two threads", "is older")]
)
def test_proc_may_be_missing_or_have_no_masks(proc, reason):
    hidden = [
        "unshare",
        "--user",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs x /proc && "$@"',
        "-",
    ]
    if subprocess.run([*hidden, "true"]).returncode or "LD_PRELOAD" in os.environ:
        pytest.skip("/proc cannot be hidden from this user, or from a sanitizer")
    assert reason in output_of([*hidden, Path(sys.executable), "-c", WITH_A_FAKE_PROC, proc], cwd=ROOT)


@pytest.mark.parametrize("meanwhile", [nothing, lambda: subprocess.run(["true"])])
def test_a_reserved_signal_stays_pending_for_a_handler_that_the_program_installs(meanwhile):
    calls = []
    reactor.reserve(SIGTERM)
    send(SIGTERM)
    meanwhile()
    assert SIGTERM in signal.sigpending()
    signal.signal(SIGTERM, lambda *_: calls.append("handler"))
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set() and calls == ["handler"]


@pytest.mark.parametrize("older", [nothing, idle_thread])
def test_a_reserved_standard_signal_merges_and_keeps_its_sender(loop, older):
    older()
    reactor.reserve(SIGTERM)
    senders = [os.posix_spawn("/bin/sh", ["sh", "-c", "kill $PPID"], {}) for _ in range(3)]
    assert list(map(exit_code, senders)) == [0] * 3 and os.system("true") == 0
    infos = watch(loop, SIGTERM)
    run_until(loop, lambda: infos)
    assert len(infos) == 1 and infos[0].pid in senders


def test_a_reservation_keeps_nohup_and_the_programs_own_sigchld_handler():
    signal.signal(SIGHUP, signal.SIG_IGN)
    signal.signal(SIGCHLD, nothing)
    with reactor.reserve(SIGHUP):
        assert SIGHUP in signal_set("SigIgn", output_of(["cat", "/proc/self/status"]))
        assert handled(SIGCHLD) and signal_set("SigBlk") == {SIGHUP}


def in_os_system():
    """Leaves a thread inside `os.system`. The returned function lets that return, and waits until it has."""
    (started, starting), (finish, finishing), returned = os.pipe(), os.pipe(), threading.Event()
    for fd in (starting, finish):
        os.set_inheritable(fd, True)
    command = f"echo > /dev/fd/{starting}; read line < /dev/fd/{finish}"
    work = [partial(os.system, command), returned.set, threading.Event().wait]
    threading.Thread(target=lambda: [step() for step in work], daemon=True).start()
    os.read(started, 1)
    return lambda: (os.write(finishing, b"\n"), returned.wait())


def test_a_thread_that_only_looks_blocked_counts_as_older(loop):
    in_os_system()  # libc blocks SIGCHLD meanwhile.
    watch(loop, SIGCHLD)
    assert handled(SIGCHLD)


def test_sigquit_may_be_watched_while_libc_ignores_it_for_os_system(loop):
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    watch(loop, SIGTERM)
    finish = in_os_system()
    infos = watch(loop, signal.SIGQUIT)
    finish()
    send(signal.SIGQUIT)
    run_until(loop, lambda: infos)
    loop.close()
    assert signal.SIGQUIT not in signal_set("SigIgn") | signal_set("SigCgt")


def test_a_net_that_os_system_puts_back_swallows_nothing(loop):
    watch(loop, signal.SIGINT)
    finish = in_os_system()
    loop.close()
    finish()
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait(WAIT)
