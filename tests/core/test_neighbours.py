"""Signals stay safe beside other code: threads, C libraries, finalisers and the program's own handlers."""

import asyncio
import ctypes
import faulthandler
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from signal import SIGHUP, SIGINT, SIGQUIT, SIGRTMIN, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH

import pytest

import reactor
from reactor import aio
from tests.helpers import (
    exit_code,
    fork,
    idle_thread,
    libc,
    nothing,
    on_thread,
    output_of,
    python,
    run_until,
    signal_set,
    signal_state,
)


def watch(loop, signo):
    heard = []
    return reactor.Signal(loop, signo, lambda _, info: heard.append(info)).start(), heard


def assert_delivered(loop, signo, heard):
    heard.clear()
    os.kill(os.getpid(), signo)
    run_until(loop, lambda: heard)


def status_of_a_child_of_c(folder):
    assert libc.system(f"exec cat /proc/self/status >'{folder}/status'".encode()) == 0
    return (folder / "status").read_text()


# The block or the guard


def borrow_and_return(signo):
    signal.signal(signo, signal.signal(signo, nothing))


DISTURBANCES = {
    "nothing": nothing,
    "a subprocess": lambda _: subprocess.run(["true"]),
    "a subprocess of a thread": lambda _: on_thread(lambda: subprocess.run(["true"])),
    "os.system": lambda _: os.system("true"),
    "a new mask": lambda _: signal.pthread_sigmask(signal.SIG_SETMASK, []),
    "a borrowed handler": borrow_and_return,
    "a reservation": reactor.reserve,
    "a released reservation": lambda signo: reactor.reserve(signo).release(),
}


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-guarded", "socketpair", "pipe"])
@pytest.mark.parametrize("older", [nothing, idle_thread], ids=["alone", "with an older thread"])
@pytest.mark.parametrize("signo", [SIGINT, SIGTERM, SIGWINCH, SIGRTMIN])
def test_a_signal_at_rest_has_the_block_or_the_guard_and_the_loop_says_which(any_loop, older, signo):
    older()
    _, heard = watch(any_loop, signo)
    for name, disturb in DISTURBANCES.items():
        disturb(signo)
        assert_delivered(any_loop, signo, heard)
        is_named = signal.Signals(signo).name in (any_loop.guard_reason or "")
        assert (signo in signal_set("SigCgt")) == is_named, name
        assert (signo in signal_set("SigBlk")) != is_named, name


@pytest.mark.parametrize("is_reserved", [False, True])
def test_a_child_of_c_does_not_inherit_a_signal_that_has_the_guard(loop, tmp_path, is_reserved):
    idle_thread()
    if is_reserved:
        reactor.reserve(SIGTERM)
    watch(loop, SIGTERM)
    assert loop.signals == "signalfd-guarded"
    assert not signal_set("SigBlk", status_of_a_child_of_c(tmp_path))


def test_a_child_of_c_has_nothing_blocked_after_an_asyncio_subprocess(strategy, tmp_path):
    async def main():
        await (await asyncio.create_subprocess_exec("true")).wait()
        return status_of_a_child_of_c(tmp_path)

    assert not signal_set("SigBlk", aio.run(main(), signals=strategy))


# What children get


def status_through_subprocess():
    return subprocess.check_output(["cat", "/proc/self/status"], text=True)


async def status_through_asyncio():
    process = await asyncio.create_subprocess_exec("cat", "/proc/self/status", stdout=subprocess.PIPE)
    return (await process.communicate())[0].decode()


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-guarded", "socketpair", "pipe"])
def test_children_get_the_dispositions_and_the_mask_that_they_get_under_asyncio(strategy):
    async def main():
        for signo in (SIGHUP, SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signo, nothing)
        statuses = [
            status_through_subprocess(),
            await asyncio.to_thread(status_through_subprocess),
            await status_through_asyncio(),
        ]
        return [(signal_set("SigIgn", status), signal_set("SigBlk", status)) for status in statuses]

    signal.signal(SIGHUP, signal.SIG_IGN)
    signal.signal(SIGUSR1, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGUSR2])
    assert aio.run(main(), signals=strategy) == asyncio.run(main())


def test_only_a_forked_child_ignores_a_watched_signal_that_was_ignored(any_loop):
    signal.signal(SIGHUP, signal.SIG_IGN)
    watch(any_loop, SIGHUP)
    assert exit_code(fork(lambda: SIGHUP in signal_set("SigIgn"))) == 1


@pytest.mark.parametrize("hold", ["reactor.reserve(15)", "reactor.Signal(reactor.Loop(), 15, print).start()"])
def test_a_program_that_a_finaliser_starts_at_exit_has_the_programs_own_mask(hold):
    program = f"""
        import os, shutil, signal, reactor

        class Last:
            def __del__(self, spawn=os.posix_spawn, wait=os.waitpid, cat=shutil.which("cat")):
                wait(spawn(cat, ["cat", "/proc/self/status"], {{}}), 0)

        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR2])
        last = Last()
        held = {hold}
    """
    assert signal_set("SigBlk", python(program)) == {SIGUSR2}


# The program's own handlers


@pytest.mark.parametrize("signo", [SIGWINCH, SIGTERM])
def test_a_handler_that_chains_to_a_closed_loops_stand_in_stays_installed(any_loop, signo):
    def chain(*arguments):
        calls.append(signo)
        stand_in(*arguments)

    watch(any_loop, signo)
    calls, stand_in = [], signal.getsignal(signo)
    any_loop.close()
    signal.signal(signo, chain)
    for _ in range(3):
        signal.raise_signal(signo)
    assert len(calls) == 3
    assert signal.getsignal(signo) is chain


def test_a_thread_that_outlived_the_loop_can_raise_its_signal(any_loop):
    calls = []
    watch(any_loop, SIGTERM)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        any_loop.close()
        signal.signal(SIGTERM, lambda *_: calls.append(SIGTERM))
        pool.submit(signal.raise_signal, SIGTERM).result()
    assert calls == [SIGTERM]


@pytest.mark.parametrize("signo", [SIGINT, SIGQUIT])
@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-guarded", "socketpair", "pipe"])
def test_the_programs_handler_is_back_after_a_loop_closed_during_os_system(any_loop, strategy, signo):
    calls = []
    signal.signal(signo, lambda *_: calls.append(signo))
    watch(any_loop, signo)
    (started, to_us), (to_shell, finish) = os.pipe2(0), os.pipe2(0)
    shell = threading.Thread(target=os.system, args=[f"echo >/dev/fd/{to_us}; read _ </dev/fd/{to_shell}"])
    shell.start()
    os.read(started, 1)
    any_loop.close()
    os.write(finish, b"\n")
    shell.join()
    with reactor.Loop(strategy) as later:
        watch(later, signo)
    signal.raise_signal(signo)
    assert calls == [signo]


@pytest.mark.parametrize("chain", [False, True])
def test_faulthandler_warns_of_a_watched_signal_and_does_not_take_it(any_loop, chain):
    _, heard = watch(any_loop, SIGTERM)
    before = signal_state()
    with pytest.warns(RuntimeWarning, match="will not dump on SIGTERM"):
        faulthandler.register(SIGTERM, sys.__stderr__, chain=chain)
    assert_delivered(any_loop, SIGTERM, heard)
    faulthandler.unregister(SIGTERM)
    assert_delivered(any_loop, SIGTERM, heard)
    assert signal_state() == before


def test_faulthandler_dumps_on_a_signal_that_is_not_watched(any_loop, tmp_path):
    watch(any_loop, SIGTERM)
    with open(tmp_path / "dump", "w") as dump:
        faulthandler.register(SIGUSR1, dump)
        signal.raise_signal(SIGUSR1)
    assert "most recent call first" in (tmp_path / "dump").read_text()


# Finalisers and threads


@pytest.mark.parametrize("stopped", [SIGUSR1, SIGUSR2], ids=["another signal", "the same signal"])
def test_a_finaliser_may_stop_a_watcher_at_any_point_of_anothers_start(any_loop, stopped):
    class Garbage:
        def __init__(self, watcher):
            self.watcher, self.cycle = watcher, self

        def __del__(self):
            self.watcher.stop()

    before = signal_state()
    gc.freeze()  # So that each collection is quick.
    for allocations in range(1, 60):
        old, _ = watch(any_loop, stopped)
        gc.collect()
        Garbage(old)
        gc.set_threshold(allocations)
        new, heard = watch(any_loop, SIGUSR2)
        gc.set_threshold(700)
        gc.collect()
        assert_delivered(any_loop, SIGUSR2, heard)
        new.stop()
        assert signal_state() == before


def test_no_other_thread_finds_the_collector_off():
    def look():
        while not done.is_set():
            seen.add(gc.isenabled())

    reactor.reserve(SIGUSR1, SIGRTMIN)
    sys.setswitchinterval(1e-5)
    done, seen = threading.Event(), set()
    threading.Thread(target=look, daemon=True).start()
    for _ in range(10):
        with reactor.Loop() as loop:
            watch(loop, SIGUSR1)
            watch(loop, SIGRTMIN)
            subprocess.run(["true"])
    done.set()
    assert seen == {True}


def test_a_collector_that_the_program_turned_off_stays_off(any_loop):
    gc.disable()
    watch(any_loop, SIGUSR1)[0].stop()
    assert not gc.isenabled()


def test_a_real_time_signal_is_neither_fatal_nor_lost_while_two_threads_start_programs(loop):
    _, heard = watch(loop, SIGRTMIN)
    with ThreadPoolExecutor(2) as pool:
        starts = [pool.submit(subprocess.run, ["true"]) for _ in range(100)]
        while not starts[-1].done():
            assert_delivered(loop, SIGRTMIN, heard)
            assert len(heard) == 1
    assert loop.guard_reason is None


RELAY = """
#include <pthread.h>
#include <unistd.h>

void *relay(void *left)
{
    pthread_t next;
    while (!left)
        pause();
    pthread_create(&next, 0, relay, (char *)left - 1);
    pthread_detach(next);
    return 0;
}
"""


def test_sigterm_is_not_fatal_when_c_threads_hand_over_to_each_other_as_the_watch_begins(tmp_path):
    def child():
        with reactor.Loop() as loop:
            library.relay(ctypes.c_void_p(handovers))
            _, heard = watch(loop, SIGTERM)
            for _ in range(20):
                assert loop.guard_reason is not None
                assert_delivered(loop, SIGTERM, heard)

    output_of(["cc", "-shared", "-fPIC", "-pthread", "-xc", "-", "-o", tmp_path / "relay.so"], input=RELAY)
    library = ctypes.CDLL(str(tmp_path / "relay.so"))
    for handovers in (1, 3, 10, 30, 100, 300, 1000):  # noqa: B007
        assert exit_code(fork(child)) == 0


def test_a_stream_that_nobody_holds_finishes_its_last_write():
    program = """
        import socket, reactor
        from reactor.service import Stream

        received, (ours, theirs) = bytearray(), socket.socketpair()
        with reactor.Loop() as loop:
            stream = Stream(loop, ours)
            stream.write(b"x" * 2**20)
            stream.close()
            del stream, ours
            Stream(loop, theirs).read_chunks(lambda _, data: received.extend(data))
            loop.run()
        assert received == b"x" * 2**20
    """
    python(program, env=os.environ | {"PYTHONMALLOC": "malloc_debug"})  # Using freed memory then crashes.
