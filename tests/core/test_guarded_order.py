import os
import signal
import time

import reactor
from tests.helpers import WAIT, exit_code, fork, sigqueue


def test_a_guarded_loop_that_watches_only_a_real_time_signal_keeps_its_order():
    count, receiver, values = 2000, os.getpid(), []

    def send():
        for value in range(count):
            sigqueue(receiver, signal.SIGRTMIN, value)
            sum(range(value * 7 % 500))  # So that signals land in every part of a turn.

    with reactor.Loop("signalfd-guarded") as loop:
        reactor.Signal(loop, signal.SIGRTMIN, lambda watcher, info: values.append(info.value)).start()
        for _ in range(20):
            values.clear()
            sender, deadline = fork(send), time.monotonic() + WAIT
            while len(values) < count and time.monotonic() < deadline:
                loop.run_once(0.1)
            assert exit_code(sender) == 0
            assert values == list(range(count))
