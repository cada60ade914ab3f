"""Python's `signal` module means for a watched signal what it does under asyncio."""

import _thread
import os
import signal
import threading
from signal import SIGCHLD, SIGINT, SIGTERM, SIGUSR1

import pytest

import reactor
from reactor import Loop, Signal
from tests.core.test_signals import send, watch
from tests.helpers import (
    exit_code,
    fork,
    idle_thread,
    nothing,
    on_thread,
    run_until,
    signal_set,
    signal_state,
)


def own_mask():
    return signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_sig_dfl_in_a_callback_makes_the_second_signal_kill(strategy):
    def serve():
        loop = Loop(strategy)
        Signal(loop, SIGTERM, lambda *_: (signal.signal(SIGTERM, signal.SIG_DFL), loop.stop())).start()
        send(SIGTERM)
        loop.run()
        os.write(writer, b"first")
        send(SIGTERM)

    reader, writer = os.pipe()
    assert exit_code(fork(serve)) == -SIGTERM and os.read(reader, 9) == b"first"


@pytest.mark.parametrize("way_back", ["the stand-in", "start"])
def test_signal_signal_borrows_a_signal(any_loop, way_back):
    calls, before = [], signal_state()
    watcher = Signal(any_loop, SIGUSR1, lambda *_: calls.append("loop")).start()
    held, shown = signal_state(), signal.getsignal(SIGUSR1)
    send(SIGUSR1)
    assert signal.signal(SIGUSR1, handler := lambda *_: calls.append("program")) is shown
    assert signal.getsignal(SIGUSR1) is handler
    signal.raise_signal(SIGUSR1)
    assert (any_loop.run_once(0), calls) == (1, ["program", "loop"])  # The first was sent to the loop.
    if way_back == "start":
        watcher.start()
    else:
        assert signal.signal(SIGUSR1, shown) is handler
    send(SIGUSR1)
    assert (any_loop.run_once(0), calls[2:], signal_state()) == (1, ["loop"], held)
    watcher.stop()
    assert signal.getsignal(SIGUSR1) is (handler if way_back == "start" else signal.SIG_DFL)
    assert (signal_state() == before) == (way_back != "start")


def test_a_handler_may_chain_to_the_stand_in(any_loop):
    infos = watch(any_loop, SIGTERM)
    previous = signal.signal(SIGTERM, lambda *arguments: previous(*arguments))
    signal.raise_signal(SIGTERM)
    run_until(any_loop, lambda: infos)


def test_a_stand_in_that_outlives_its_loop_means_the_earlier_handler(any_loop):
    watch(any_loop, SIGINT)
    saved = signal.signal(SIGINT, nothing)
    any_loop.close()
    assert signal.signal(SIGINT, saved) is nothing
    assert signal.getsignal(SIGINT) is signal.default_int_handler


def test_a_refused_signal_signal_changes_nothing(any_loop):
    infos, before = watch(any_loop, SIGTERM), signal_state()
    pytest.raises(TypeError, signal.signal, SIGTERM, "handler")
    pytest.raises(ValueError, on_thread, lambda: signal.signal(SIGTERM, nothing))
    send(SIGTERM)
    assert (any_loop.run_once(0), len(infos), signal_state()) == (1, 1, before)


@pytest.mark.parametrize("handler", [signal.SIG_DFL, nothing])
def test_children_are_reported_while_the_program_has_sigchld(any_loop, handler):
    first = reactor.spawn(any_loop, ["sleep", "0.02"], nothing)
    signal.signal(SIGCHLD, handler)
    any_loop.run()
    second = reactor.spawn(any_loop, ["sh", "-c", "sleep 0.02; exit 4"], nothing)
    any_loop.run()
    assert (first.returncode, second.returncode) == (0, 4)


@pytest.mark.parametrize(
    "sender", [signal.raise_signal, lambda signo: signal.pthread_kill(threading.get_ident(), signo)]
)
def test_a_signal_sent_to_a_worker_thread_is_delivered(any_loop, sender):
    infos = watch(any_loop, SIGTERM)
    on_thread(lambda: sender(SIGTERM))
    run_until(any_loop, lambda: infos)


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-only"])
def test_pthread_sigmask_reads_and_writes_the_programs_own_mask(any_loop):
    watcher = Signal(any_loop, SIGTERM, nothing).start()
    assert signal.pthread_sigmask(signal.SIG_SETMASK, iter([SIGUSR1])) == set()
    assert signal.pthread_sigmask(signal.SIG_UNBLOCK, [SIGTERM]) == {SIGUSR1}
    assert signal_set("SigBlk") == {SIGUSR1, SIGTERM}
    pytest.raises(ValueError, signal.pthread_sigmask, signal.SIG_SETMASK, [0])
    pytest.raises(OSError, signal.pthread_sigmask, 99, [])
    assert signal.pthread_sigmask(signal.SIG_BLOCK, [SIGTERM]) == {SIGUSR1}
    watcher.stop()
    assert own_mask() == signal_set("SigBlk") == {SIGUSR1, SIGTERM}


def test_unblocking_runs_a_pending_handler_at_once(loop):
    watch(loop, SIGTERM)
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGINT])
    send(SIGINT)
    pytest.raises(KeyboardInterrupt, signal.pthread_sigmask, signal.SIG_UNBLOCK, [SIGINT])
    assert own_mask() == set()


def test_a_thread_that_starts_while_the_signal_is_borrowed_is_not_fatal(any_loop):
    infos = watch(any_loop, SIGTERM)
    saved = signal.signal(SIGTERM, nothing)
    idle_thread()
    signal.signal(SIGTERM, saved)
    send(SIGTERM)
    run_until(any_loop, lambda: infos)


def test_interrupt_main_reaches_the_watcher(any_loop):
    infos = watch(any_loop, SIGTERM)
    _thread.interrupt_main(SIGTERM)
    assert any_loop.run_once(0) == len(infos) == 1


def test_a_ctrl_c_that_a_stopped_watcher_dropped_does_not_make_the_next_one_a_second(any_loop):
    with reactor.reserve(SIGINT):
        watcher = Signal(any_loop, SIGINT, nothing).start()
        send(SIGINT)
        watcher.stop()
        any_loop.run_once(0.3)
        watcher.start()
        send(SIGINT)
        assert any_loop.run_once(0) == 1
