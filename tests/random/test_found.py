"""What the random programs have found, each cut down to the few steps that show it."""

import gc
import operator
import signal
from functools import partial

import reactor
from tests.helpers import idle_thread, libc, nothing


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
