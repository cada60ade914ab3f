"""The program's own Python handlers wake the loop, and the descriptor that does so never shows."""

import ctypes
import os
import signal
import socket
import threading
from signal import SIGUSR1

import pytest

import reactor
from tests.helpers import WAIT, exit_code, fork, is_readable, libc, nothing, on_thread, python


def signal_a_worker_once_asleep(loop):
    """Through libc, since the wrapped `pthread_kill` wakes the loop by itself."""
    stat, turning = f"/proc/self/task/{threading.get_native_id()}/stat", threading.Event()

    def work():
        turning.wait()
        asleep = 0
        while asleep < 20:  # Once might be a wait for the GIL.
            with open(stat) as file:
                asleep = asleep + 1 if file.read().rpartition(")")[2].split()[0] == "S" else 0
        libc.pthread_kill(ctypes.c_ulong(threading.get_ident()), SIGUSR1)

    threading.Thread(target=work, daemon=True).start()
    loop.call_soon(turning.set)


def assert_a_handler_wakes(loop):
    signal.signal(SIGUSR1, lambda *_: loop.stop())
    signal_a_worker_once_asleep(loop)
    too_late = loop.call_later(WAIT, loop.stop)
    loop.run()
    assert too_late.active, "the handler ran only when a timer woke the loop"
    too_late.stop()


def in_a_callback(loop, action):
    results = []
    loop.call_soon(lambda: results.append(action()))
    loop.run_once(WAIT)
    return results.pop()


@pytest.fixture
def own_pipe():
    return os.pipe2(os.O_NONBLOCK)


def test_a_handler_wakes_the_loop_though_its_signal_lands_on_a_worker(any_loop):
    assert_a_handler_wakes(any_loop)
    assert_a_handler_wakes(any_loop)


def test_the_loop_sleeps_again_after_a_handler(loop):
    assert_a_handler_wakes(loop)
    before = loop.stats.turns
    loop.run_once(0.02)
    assert loop.stats.turns - before <= 3


@pytest.mark.parametrize("inner", ["the same loop", "another loop"])
def test_a_handler_wakes_a_nested_run_and_then_the_outer_one(loop, inner):
    def nest():
        with reactor.Loop() as other:
            assert_a_handler_wakes(other if inner == "another loop" else loop)
        signal.signal(SIGUSR1, lambda *_: loop.stop())
        signal_a_worker_once_asleep(loop)
        too_late.append(loop.call_later(WAIT, loop.stop))

    too_late = []
    loop.call_soon(nest)
    loop.run()
    assert too_late[0].active


def test_a_handler_wakes_a_loop_that_ran_on_another_thread_before(loop):
    on_thread(lambda: loop.run_once(0.001))
    assert_a_handler_wakes(loop)


@pytest.mark.parametrize("forker", [lambda action: action(), on_thread], ids=["main thread", "worker"])
def test_a_handler_wakes_a_loop_that_a_forked_child_took_over(loop, forker):
    def child():
        loop.reinit()
        assert_a_handler_wakes(loop)

    on_thread(lambda: loop.run_once(0.001))
    assert forker(lambda: exit_code(fork(child))) == 0


def test_the_loops_descriptor_shows_neither_during_a_run_nor_after(loop):
    assert in_a_callback(loop, lambda: signal.set_wakeup_fd(-1)) == -1
    assert_a_handler_wakes(loop)
    assert signal.set_wakeup_fd(-1) == -1


def test_a_child_forked_in_a_callback_writes_to_no_descriptor_of_the_loops(loop):
    def child():
        os.closerange(3, 256)
        pairs = [socket.socketpair() for _ in range(30)]  # They take every number that the loop had.
        signal.signal(SIGUSR1, nothing)
        os.kill(os.getpid(), SIGUSR1)
        assert not any(is_readable(end) for pair in pairs for end in pair)
        assert signal.set_wakeup_fd(-1) == -1

    assert in_a_callback(loop, lambda: exit_code(fork(child))) == 0


@pytest.mark.parametrize("when", ["before the run", "in a callback"])
def test_the_programs_own_descriptor_wins_and_stays(any_loop, own_pipe, when):
    reader, writer = own_pipe
    signal.signal(SIGUSR1, nothing)
    if when == "before the run":
        assert signal.set_wakeup_fd(writer) == -1
    else:
        assert in_a_callback(any_loop, lambda: signal.set_wakeup_fd(writer)) == -1
    in_a_callback(any_loop, lambda: os.kill(os.getpid(), SIGUSR1))
    any_loop.close()
    assert os.read(reader, 10) == bytes([SIGUSR1])
    assert signal.set_wakeup_fd(-1) == writer


def test_a_handler_wakes_the_loop_again_once_the_program_has_removed_its_descriptor(loop, own_pipe):
    earlier = signal.set_wakeup_fd(own_pipe[1])
    loop.run_once(0.001)
    signal.set_wakeup_fd(earlier)
    assert_a_handler_wakes(loop)


def test_a_refused_descriptor_leaves_the_loop_wakeable(loop):
    in_a_callback(loop, lambda: pytest.raises(ValueError, signal.set_wakeup_fd, os.pipe()[1]))
    assert_a_handler_wakes(loop)


def test_a_descriptor_that_was_set_before_the_first_loop_is_kept():
    program = """
        import os, signal, reactor
        reader, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        with reactor.Loop() as loop:
            loop.call_soon(os.kill, os.getpid(), signal.SIGUSR1)
            loop.run()
        assert os.read(reader, 10) == bytes([signal.SIGUSR1])
        assert signal.set_wakeup_fd(-1) == writer
    """
    python(program)
