"""An exception, or a finaliser that uses the loop, lands at each point of starting and stopping in turn."""

import contextlib
import gc
import itertools
import logging
import os
import signal
import sys
from collections import UserDict
from functools import partial
from pathlib import Path
from signal import SIGINT, SIGUSR1

import pytest

import reactor
from reactor import Child, Loop, Signal
from tests.core.test_signals import send
from tests.helpers import held_child, idle_thread, nothing, run_until, signal_state


def at_line(number, action):
    """Compiled code has no lines that Python could interrupt, so this covers all the Python that it calls."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if next(lines) == number:
            raise KeyboardInterrupt
        return trace

    with contextlib.suppress(KeyboardInterrupt):
        sys.settrace(trace)
        action()
        sys.settrace(None)  # An exception from the trace function does this too.
    return next(lines) > number


def at_collection(number, action):
    collections = itertools.count()

    def finalise(phase, info):
        if phase == "start" and next(collections) == number:
            with Loop() as other, reactor.reserve(SIGUSR1), contextlib.suppress(RuntimeError):
                Signal(other, SIGUSR1, nothing).start()

    gc.set_threshold(1)
    gc.callbacks.append(finalise)
    action()
    gc.callbacks.remove(finalise)
    gc.set_threshold(700)
    return next(collections) > number or number < 2


def at_microsecond(number, action):
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, (1 + 2 * number) / 1e6)
        while True:
            action()
    return number < 100


def each_point(interruption):
    """Yields a function that runs an action with the interruption, until that comes too late to land."""
    landed = [True]
    while landed[-1]:
        yield lambda action, *arguments: landed.append(
            interruption(len(landed) - 1, partial(action, *arguments))
        )
    assert len(landed) > 2


@pytest.fixture(params=["alone", "beside a thread"])
def company(request, strategy):
    logging.getLogger("reactor").setLevel(logging.DEBUG)  # For the most Python code on the way.
    logging.getLogger("reactor").propagate = False
    logging.getLogger("reactor").addHandler(logging.NullHandler())
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    if request.param != "alone":
        if strategy == "signalfd-only":
            signal.pthread_sigmask(signal.SIG_BLOCK, [SIGINT, SIGUSR1, signal.SIGCHLD])
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        idle_thread()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])


INTERRUPTIONS = pytest.mark.parametrize("interruption", [at_line, at_collection, at_microsecond])


def start_and_stop(watcher):
    for _ in range(3):
        watcher.start()
        watcher.stop()


@INTERRUPTIONS
@pytest.mark.parametrize("signo", [SIGUSR1, SIGINT])
def test_a_signal_can_be_watched_and_given_back_afterwards(strategy, company, interruption, signo):
    before = signal_state(), signal.getsignal(signo)
    for interrupted in each_point(interruption):
        with Loop(strategy) as loop:
            infos = []
            watcher = Signal(loop, signo, lambda _, info, infos=infos: infos.append(info))
            interrupted(start_and_stop, watcher)
            watcher.stop()
            assert (signal_state(), signal.getsignal(signo)) == before and gc.isenabled()
            watcher.start()
            send(signo)
            run_until(loop, lambda infos=infos: infos)


@INTERRUPTIONS
def test_a_child_is_reported_afterwards(strategy, company, interruption):
    before = signal_state()
    for interrupted in each_point(interruption):
        with Loop(strategy) as loop:
            pid, release = held_child(3)
            child = Child(loop, pid, nothing)
            interrupted(start_and_stop, child)
            child.start()
            release()
            loop.run()
        assert (child.returncode, signal_state()) == (3, before)


@pytest.mark.parametrize("interruption", [at_line, at_microsecond])
def test_a_window_is_closed_afterwards(loop, interruption):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    Signal(loop, SIGUSR1, nothing).start()
    before = signal_state()
    for interrupted in each_point(interruption):
        # These arguments run Python code inside the window.
        interrupted(os.posix_spawn, Path("/bin/true"), ["true"], UserDict(A="b"))
        assert signal_state() == before
