"""The deliberate differences from C, and what C does not have."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import reactor
from reactor import uloop
from tests.helpers import await_zombie, exit_code, fork, nothing, signal_set
from tests.uloop.test_like_c import READ, run_until, soon, turns, watch


def test_only_watched_pids_are_reaped(u):
    foreign = fork(lambda: 7)
    await_zombie(foreign)
    process = u.UloopProcess(pid=fork(nothing))
    u.uloop_process_add(process)
    run_until(u, lambda: not process.pending)
    assert exit_code(foreign) == 7


def test_a_stranger_is_refused_and_a_stolen_status_is_minus_one(u):
    assert u.uloop_process_add(u.UloopProcess(pid=1)) == -1
    statuses, pid = [], fork(nothing)
    u.uloop_process_add(u.UloopProcess(pid=pid, cb=lambda _, status: statuses.append(status)))
    exit_code(pid)
    run_until(u, lambda: statuses == [-1])


def test_a_timeout_is_never_early(u):
    late = []
    for msecs in (1, 2, 3) * 3:
        due = time.monotonic() + msecs / 1000
        soon(u, lambda due=due: (late.append(time.monotonic() - due), u.uloop_end()), msecs)
        u.uloop_run()
    assert min(late) >= 0


def test_a_turn_serves_every_descriptor_beside_a_timeout_that_rearms_at_zero(u, ready_pipe):
    u.uloop_timeout_add(u.UloopTimeout(cb=lambda t: u.uloop_timeout_set(t, 0)))
    calls = [watch(u, ready_pipe(), READ)[1] for _ in range(30)]
    turns(u, 2)
    assert {len(each) for each in calls} == {2}


def test_signals_above_32_work_and_impossible_ones_fail(u):
    seen = []
    assert u.uloop_signal_add(u.UloopSignal(signo=9)) == -1
    u.uloop_signal_add(u.UloopSignal(signo=50, cb=lambda s: seen.append(s.signo)))
    os.kill(os.getpid(), 50)
    run_until(u, lambda: seen == [50])


def test_a_sigterm_before_the_run_is_not_lost(u):
    os.kill(os.getpid(), signal.SIGTERM)
    assert u.uloop_run() == signal.SIGTERM


def test_instances_are_independent_and_only_the_default_takes_sigterm():
    other, calls = uloop.Uloop(), []
    other.uloop_init()
    assert signal_set("SigBlk") == set()
    uloop.uloop_init()
    assert signal_set("SigBlk") == {signal.SIGINT, signal.SIGTERM, signal.SIGCHLD}
    uloop.uloop_timeout_add(uloop.UloopTimeout(cb=calls.append))
    other.uloop_timeout_add(uloop.UloopTimeout(cb=lambda _: other.uloop_end()))
    assert (other.uloop_run(), other.uloop_cancelled, uloop.uloop_cancelled, calls) == (0, True, False, [])
    other.uloop_done()
    uloop.uloop_done()


def test_native_watchers_run_on_the_loop_beneath_and_sigterm_ends_a_native_run():
    uloop.uloop_init()
    reactor.Timer(uloop.default.loop, lambda _: os.kill(os.getpid(), signal.SIGTERM)).start(0)
    uloop.default.loop.run(forever=True)
    assert uloop.uloop_cancelled
    uloop.uloop_done()


def test_a_shared_loop_takes_earlier_timeouts_and_outlives_uloop_done(loop, ready_pipe):
    calls = []
    soon(uloop, lambda: calls.append("early"))
    uloop.uloop_init(loop=loop)
    with pytest.raises(RuntimeError, match="uloop_done"):
        uloop.uloop_init(signals="pipe")
    with pytest.raises(RuntimeError, match="already has a uloop"):
        uloop.Uloop().uloop_init(loop=loop)
    loop.run()
    f, _ = watch(uloop, ready_pipe(), READ)
    native = reactor.Timer(loop, nothing).start(60)
    uloop.uloop_done()
    assert (calls, f.registered, native.active) == (["early"], False, True)
    assert signal.SIGTERM not in signal_set("SigBlk")


def test_an_exception_leaves_the_run_and_loses_nothing():
    uloop.uloop_init()
    soon(uloop, lambda: 1 / 0)
    soon(uloop, uloop.uloop_end)
    pytest.raises(ZeroDivisionError, uloop.uloop_run)
    assert uloop.uloop_run() == 0
    uloop.uloop_done()


def test_another_thread_may_end_the_run():
    uloop.uloop_init()
    soon(uloop, threading.Timer(0.01, uloop.uloop_end).start)
    assert uloop.uloop_run() == 0
    uloop.uloop_done()


def test_a_handler_installed_after_init_survives_the_guard():
    uloop.uloop_init()
    signal.signal(signal.SIGTERM, lambda *_: uloop.uloop_end())
    subprocess.run(["true"])
    soon(uloop, lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert uloop.uloop_run() == 0
    uloop.uloop_done()


def test_a_struct_can_be_subclassed_in_place_of_container_of():
    class Job(uloop.UloopTimeout):
        def __init__(self):
            super().__init__(cb=Job.finish)

        def finish(self):
            self.result = 42

    job = Job()
    uloop.uloop_timeout_add(job)
    turns(uloop, 1)
    uloop.uloop_done()
    assert job.result == 42


def test_wrong_types_raise():
    with pytest.raises(TypeError, match="UloopTimeout"):
        uloop.uloop_timeout_set(uloop.UloopFd(), 1)
    with pytest.raises(TypeError, match="callable"):
        uloop.UloopFd().cb = 5


def test_a_fraction_of_a_millisecond_counts():
    uloop.uloop_init()
    started, timeout = time.monotonic(), uloop.UloopTimeout()
    uloop.uloop_timeout_set(timeout, 0.9)
    assert timeout.time >= started + 0.0009
    uloop.uloop_interval_set(uloop.UloopInterval(cb=lambda _: uloop.uloop_end()), 0.5)
    assert uloop.uloop_run() == 0
    pytest.raises(ValueError, uloop.uloop_timeout_set, timeout, float("nan")).match("NaN")
    uloop.uloop_done()


def test_a_program_may_exit_without_uloop_done():
    command = [sys.executable, "-c", "from reactor import uloop; uloop.uloop_init()"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
