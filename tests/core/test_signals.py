"""What holds under every strategy, and where one differs, how."""

import ctypes
import os
import signal
import sys
import threading
import time
from signal import SIGHUP, SIGINT, SIGRTMIN, SIGTERM, SIGUSR1, SIGUSR2

import pytest

from reactor import Loop, Signal, Timer
from tests.helpers import (
    SIGNALFD_STRATEGIES,
    exit_code,
    fork,
    idle_thread,
    libc,
    nothing,
    on_thread,
    run_until,
    signal_set,
    signal_state,
    sigqueue,
)


def watch(loop, signo):
    infos = []
    Signal(loop, signo, lambda _, info: infos.append(info)).start()
    return infos


def send(signo):
    os.kill(os.getpid(), signo)


def test_a_signal_comes_with_its_sender_where_the_strategy_can_know(any_loop, strategy):
    infos = watch(any_loop, SIGTERM)
    sender = fork(lambda: os.kill(os.getppid(), SIGTERM))
    run_until(any_loop, lambda: infos)
    details = (sender, os.getuid(), 0, 0, 0) if strategy in SIGNALFD_STRATEGIES else (None,) * 5
    assert infos == [(SIGTERM, *details)]
    assert any_loop.signals == strategy


def test_a_handler_is_installed_only_by_the_strategies_that_say_so(any_loop, strategy):
    watched = {SIGINT, SIGTERM, signal.SIGCHLD}
    for signo in watched:
        watch(any_loop, signo)
    blocking = strategy in ("signalfd", "signalfd-only")
    assert signal_set("SigCgt") & watched == (set() if blocking else watched)
    assert signal_set("SigBlk") == (watched if blocking else set())


def test_several_watchers_share_a_signal(any_loop):
    first, second = watch(any_loop, SIGUSR1), watch(any_loop, SIGUSR1)
    Signal(any_loop, SIGUSR1, pytest.fail).start().stop()
    send(SIGUSR1)
    any_loop.run_once()
    assert len(first) == len(second) == 1


def test_a_signal_has_one_owning_loop(any_loop):
    owner = Signal(any_loop, SIGUSR1, nothing).start()
    with Loop() as other:
        rival = Signal(other, SIGUSR1, nothing)
        with pytest.raises(RuntimeError, match="SIGUSR1: another loop owns it"):
            rival.start()
        owner.stop()
        rival.start()
        send(SIGUSR1)
        assert (other.run_once(), any_loop.run_once(0)) == (1, 0)


@pytest.mark.parametrize(
    ("signo", "cause"),
    [(9, "SIGKILL.*catch"), (19, "SIGSTOP"), (11, "fault"), (0, "no such"), (32, "no such"), (65, "no such")],
)
def test_what_cannot_be_watched_is_named(loop, signo, cause):
    with pytest.raises(ValueError, match=cause):
        Signal(loop, signo, nothing)


def test_queued_real_time_signals_arrive_in_order_with_their_values(any_loop, strategy):
    infos = watch(any_loop, SIGRTMIN)
    for value in range(10_000):
        sigqueue(os.getpid(), SIGRTMIN, value)
    while any_loop.run_once(0):
        pass
    if strategy in SIGNALFD_STRATEGIES:
        assert [info.value for info in infos] == list(range(10_000))
    else:  # A flag, or as many bytes as the socket holds.
        assert 1 <= len(infos) <= (1 if strategy == "pipe" else 10_000)
        assert {info.value for info in infos} == {None}


@pytest.mark.parametrize("strategy", SIGNALFD_STRATEGIES)
def test_a_stream_of_signals_keeps_its_order_whether_the_loop_sleeps_or_works(any_loop):
    infos = watch(any_loop, SIGRTMIN)
    fork(lambda: [sigqueue(os.getppid(), SIGRTMIN, value) for value in range(20_000)] and 0)
    run_until(any_loop, lambda: len(infos) >= 20_000)
    assert [info.value for info in infos] == list(range(20_000))


@pytest.mark.parametrize("strategy", SIGNALFD_STRATEGIES)
def test_the_whole_payload_arrives(any_loop):
    infos = watch(any_loop, SIGRTMIN)
    sigqueue(os.getpid(), SIGRTMIN, 0x1234_FFFF_FFFF)
    any_loop.run_once()
    pointer = 0x1234_FFFF_FFFF & (2 * sys.maxsize + 1)
    assert (infos[0].value, infos[0].pointer, infos[0].code) == (-1, pointer, -1)


@pytest.mark.parametrize("flood", ["calls", "signals"])
def test_sigterm_survives_a_flood(any_loop, strategy, flood):
    watch(any_loop, SIGRTMIN)
    terms = watch(any_loop, SIGTERM)
    for _ in range(5000 if flood == "calls" else 80_000):
        any_loop.call_soon_threadsafe(nothing) if flood == "calls" else send(SIGRTMIN)
    send(SIGTERM)
    run_until(any_loop, lambda: terms)
    overflowed = flood == "signals" and strategy in ("signalfd-guarded", "socketpair")
    assert (any_loop.stats.signal_overflows > 0) == overflowed


@pytest.mark.parametrize("ending", ["stop", "close"])
@pytest.mark.parametrize("earlier", [signal.SIG_DFL, signal.SIG_IGN, nothing])
def test_ending_with_the_signal_pending_discards_it_and_restores_everything(any_loop, ending, earlier):
    signal.signal(SIGTERM, earlier)
    before = signal_state()
    watcher = Signal(any_loop, SIGTERM, pytest.fail).start()
    send(SIGTERM)
    watcher.stop() if ending == "stop" else any_loop.close()
    assert (signal_state(), signal.getsignal(SIGTERM)) == (before, earlier)
    if ending == "stop":
        watcher.start()
        assert any_loop.run_once(0) == 0


def test_stopping_one_signal_loses_no_other(any_loop):
    stopped = Signal(any_loop, SIGUSR1, pytest.fail).start()
    kept = watch(any_loop, SIGUSR2)
    send(SIGUSR1)
    send(SIGUSR2)
    stopped.stop()
    assert any_loop.run_once() == len(kept) == 1


def test_a_forked_child_dies_as_usual_and_the_parent_hears_nothing(any_loop):
    infos = watch(any_loop, SIGTERM)
    for _ in range(50):  # Some are signalled before they have left fork().
        pid = fork(signal.pause)
        os.kill(pid, SIGTERM)
        assert exit_code(pid) == -SIGTERM
    assert any_loop.run_once(0) == 0 and not infos


def test_a_forked_child_has_the_state_from_before_watching(any_loop):
    before = signal_state(), signal.getsignal(SIGINT)
    watch(any_loop, SIGTERM)
    watch(any_loop, SIGINT)
    assert exit_code(fork(lambda: (signal_state(), signal.getsignal(SIGINT)) != before)) == 0


@pytest.mark.parametrize("start", ["nohup", "blocked"])
def test_a_watcher_works_whatever_the_process_inherited(any_loop, start):
    if start == "nohup":
        signal.signal(SIGHUP, signal.SIG_IGN)
    else:
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGHUP])
    before = signal_state()
    infos = watch(any_loop, SIGHUP)
    send(SIGHUP)
    run_until(any_loop, lambda: infos)
    assert exit_code(fork(lambda: signal_state() != before)) == 0
    any_loop.close()
    assert signal_state() == before


@pytest.mark.parametrize("signo", [SIGTERM, SIGINT])
def test_a_library_may_save_replace_and_restore_the_handler(any_loop, signo):
    before = signal_state(), signal.getsignal(signo)
    infos = watch(any_loop, signo)
    signal.signal(signo, signal.signal(signo, nothing))
    for count in (1, 2):
        send(signo)
        run_until(any_loop, lambda count=count: len(infos) == count)
    any_loop.close()
    assert (signal_state(), signal.getsignal(signo)) == before


def test_a_handler_installed_later_is_not_undone(any_loop):
    calls = []
    watcher = Signal(any_loop, SIGUSR1, nothing).start()
    signal.signal(SIGUSR1, lambda *_: calls.append(1))
    watcher.stop()
    signal.raise_signal(SIGUSR1)
    assert calls == [1]


def interrupter(times):
    """Forks a child that presses Ctrl-C once the returned function is called, with a pause before each."""
    reader, writer = os.pipe()

    def press():
        os.read(reader, 1)
        for pause in times:
            time.sleep(pause)
            os.kill(os.getppid(), SIGINT)

    return fork(press), lambda: os.write(writer, b"x")


def test_ctrl_c_without_a_watcher_interrupts_the_wait(any_loop):
    watch(any_loop, SIGTERM)
    any_loop.call_soon(interrupter([0.02])[1])
    with pytest.raises(KeyboardInterrupt):
        any_loop.run()
    any_loop.close()
    assert any_loop.closed


@pytest.mark.parametrize("stuck_in", ["sleep", "python"])
def test_a_second_ctrl_c_frees_a_stuck_callback_if_there_is_a_handler(any_loop, strategy, stuck_in):
    infos = watch(any_loop, SIGINT)
    pid, begin = interrupter([0, 0.5])
    has_handler = strategy not in ("signalfd", "signalfd-only")

    def stuck():
        begin()
        while has_handler:
            time.sleep(60 if stuck_in == "sleep" else 0)
        exit_code(pid)

    any_loop.call_soon(stuck)
    if has_handler:
        pytest.raises(KeyboardInterrupt, any_loop.run)
    run_until(any_loop, lambda: infos)


def test_ctrl_c_twice_is_two_callbacks_in_a_loop_that_keeps_up(any_loop):
    infos = watch(any_loop, SIGINT)
    interrupter([0, 0.3])[1]()
    run_until(any_loop, lambda: len(infos) == 2)


def test_a_python_handler_runs_during_the_wait_and_may_stop_the_loop(any_loop):
    signal.signal(signal.SIGALRM, lambda *_: any_loop.stop())
    timer = Timer(any_loop, pytest.fail).start(3600)
    any_loop.call_soon(signal.setitimer, signal.ITIMER_REAL, 0.02)
    any_loop.run()
    assert timer.active


def test_the_handler_keeps_errno(any_loop):
    watch(any_loop, SIGRTMIN)
    for _ in range(70_000):  # Enough to make the handler's own writes fail.
        ctypes.set_errno(42)
        libc.kill(os.getpid(), SIGRTMIN)
        assert ctypes.get_errno() == 42


# Threads


def start_c_thread():
    assert libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.sleep, ctypes.c_void_p(600)) == 0


@pytest.mark.parametrize("start_thread", [idle_thread, start_c_thread])
def test_an_older_thread_is_not_fatal(any_loop, strategy, start_thread):
    start_thread()
    if strategy == "signalfd-only":
        before = signal_state()
        with pytest.raises(RuntimeError, match=r"thread '.+' \(id \d+\) leaves SIGTERM unblocked"):
            watch(any_loop, SIGTERM)
        assert (signal_state(), any_loop.describe()) == (before, [])
        return
    infos = watch(any_loop, SIGTERM)
    sender = fork(lambda: os.kill(os.getppid(), SIGTERM))
    run_until(any_loop, lambda: infos)
    assert infos[0].pid == (sender if strategy in SIGNALFD_STRATEGIES else None)
    assert any_loop.signals == ("signalfd-guarded" if strategy == "signalfd" else strategy)


def test_signals_work_on_a_thread_that_is_not_the_main_one(any_loop):
    infos = watch(any_loop, SIGUSR1)
    any_loop.call_soon(send, SIGUSR1)
    on_thread(lambda: run_until(any_loop, lambda: infos))
    assert len(infos) == 1


def test_loops_on_several_threads_each_get_their_own_signal(strategy):
    signals = [SIGUSR1, SIGUSR2, SIGHUP]
    if strategy == "signalfd-only":
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    got, watching = {}, threading.Barrier(4)

    def serve(signo):
        with Loop(strategy) as loop:
            infos = watch(loop, signo)
            watching.wait()
            run_until(loop, lambda: infos)
            got[signo] = [info.signo for info in infos]

    threads = [threading.Thread(target=serve, args=[signo]) for signo in signals]
    for thread in threads:
        thread.start()
    watching.wait()
    for signo in signals:
        send(signo)
    for thread in threads:
        thread.join()
    assert got == {signo: [signo] for signo in signals}


@pytest.mark.parametrize("strategy", ["signalfd-guarded", "socketpair", "pipe"])
def test_a_loop_closed_on_another_thread_gives_python_its_handler_back(any_loop):
    watch(any_loop, SIGINT)
    on_thread(any_loop.close)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(SIGINT)
    assert signal.getsignal(SIGINT) is signal.default_int_handler


def test_loops_can_be_closed_while_signals_are_arriving(strategy):
    signal.signal(SIGUSR1, signal.SIG_IGN)
    if strategy != "signalfd-only":
        idle_thread()
    parent, before = os.getpid(), signal_state()

    def storm():
        for _ in range(2_000_000):
            os.kill(parent, SIGUSR1)
            time.sleep(0.00002)

    sender = fork(storm)
    for _ in range(100):
        with Loop(strategy) as loop:
            infos = watch(loop, SIGUSR1)
            run_until(loop, lambda infos=infos: infos)
    os.kill(sender, signal.SIGKILL)
    exit_code(sender)
    assert signal_state() == before


def test_closing_on_another_thread_restores_the_main_threads_mask(strategy):
    before, loop = signal_set("SigBlk"), Loop(strategy)
    watch(loop, signal.SIGTERM)
    on_thread(loop.close)
    assert signal_set("SigBlk") == before


def test_what_the_program_blocks_after_a_loop_stays_blocked_when_a_thread_spawns():
    with Loop() as loop:
        watch(loop, signal.SIGUSR1)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    assert on_thread(lambda: (os.system("true"), signal_set("SigBlk"))) == (0, {signal.SIGUSR1})
