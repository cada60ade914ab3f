"""What the random programs have found, each cut down to the few steps that show it."""

import gc
import operator
import os
import signal
import threading
import time
from functools import partial

import pytest

import reactor
from reactor import uloop
from tests.helpers import idle_thread, libc, nothing, run_until


def collector_seen_by_a_handler_pending_before(action):
    """The collector is off only while the signal tables are being changed."""
    seen = []
    signal.signal(signal.SIGUSR2, lambda *_: seen.append(gc.isenabled()))
    # No bytecode runs between these two calls, so the handler is still pending when the second begins.
    list(map(operator.call, [partial(libc["raise"], int(signal.SIGUSR2)), action]))
    return seen


def test_no_handler_runs_while_a_watch_looks_at_an_older_thread(loop):
    idle_thread()
    watcher = reactor.Signal(loop, signal.SIGUSR1, nothing)
    assert collector_seen_by_a_handler_pending_before(watcher.start) == [True]


def test_no_handler_runs_while_a_watch_chooses_the_guard():
    with reactor.Loop("signalfd-guarded") as loop:
        watcher = reactor.Signal(loop, signal.SIGUSR1, nothing)
        assert collector_seen_by_a_handler_pending_before(watcher.start) == [True]


def test_a_signal_that_a_watcher_got_is_not_also_kept_for_a_reservation():
    """On one processor, the loop that the guard wakes runs before the guard has finished."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    def catch_one():
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # So that any other thread preempts it.
        time.sleep(0.002)  # Until the loop sleeps.
        libc["raise"](signal.SIGUSR1)  # Without the GIL, which the loop needs.

    idle_thread()
    for _ in range(5):
        with reactor.reserve(signal.SIGUSR1), reactor.Loop() as loop:
            watcher = reactor.Signal(loop, signal.SIGUSR1, lambda watcher, _: watcher.stop()).start()
            catcher = threading.Thread(target=catch_one)
            catcher.start()
            run_until(loop, lambda: not watcher.active)  # noqa: B023
            catcher.join()
        assert signal.SIGUSR1 not in signal.sigpending()


@pytest.mark.parametrize("cause", ["init", "interval"])
def test_the_descriptor_hook_may_end_uloop_as_it_hears_of_the_loops_own(cause):
    instance, heard = uloop.Uloop(), []

    def hook(sock, flags):
        heard.append((sock, flags & uloop.ULOOP_READ))
        instance.uloop_done()

    instance.uloop_fd_set_cb = hook
    if cause == "init":
        assert instance.uloop_init() == 0
    else:
        assert instance.uloop_interval_set(uloop.UloopInterval(cb=nothing), 1) == 0
    own = heard[0][0]
    assert (heard, own.registered) == ([(own, uloop.ULOOP_READ), (own, 0)], False)
