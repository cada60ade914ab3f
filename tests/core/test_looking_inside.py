import os
import time

import reactor
from reactor import Io, Signal, Timer, WatcherInfo
from tests.helpers import nothing


def test_describe_lists_each_watcher_and_none_of_the_loops_own(loop):
    reader = os.pipe()[0]
    Io(loop, reader, nothing).start().name = "uplink"
    Timer(loop, nothing).start_at(5e8).priority = 3
    Signal(loop, 1, nothing).start().keep_alive = False
    child = reactor.spawn(loop, ["true"], nothing)
    loop.call_soon(nothing)
    assert loop.describe() == [
        WatcherInfo("Io", "uplink", f"fd {reader}", "waiting", None, 0, True),
        WatcherInfo("Timer", None, "", "waiting", 5e8, 3, True),
        WatcherInfo("Signal", None, "SIGHUP", "waiting", None, 0, False),
        WatcherInfo("Child", None, f"pid {child.pid}", "waiting", None, 0, True),
        WatcherInfo("Call", None, "", "ready", None, 0, True),
    ]


def test_busy_time_counts_callbacks_and_not_waiting(loop):
    Timer(loop, lambda _: time.sleep(0.02)).start(0.2)
    started = time.monotonic()
    loop.run()
    assert 0.02 <= loop.stats.busy_time <= time.monotonic() - started - 0.1
    assert loop.stats[:2] == (1, 1)


def test_a_slow_callback_is_named_only_when_asked(loop, caplog):
    slow = Timer(loop, lambda _: time.sleep(0.06))
    slow.name = "backup"
    for threshold in (None, 0.05, 3600):
        loop.slow_callback = threshold
        slow.start(0)
        loop.run()
    [message] = caplog.messages
    assert message.startswith("slow callback: <Timer 'backup'")
