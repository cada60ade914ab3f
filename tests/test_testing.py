"""reactor.testing, its pytest plugin, and stall_timeout."""

import asyncio
import logging
import os
import re
import runpy
import signal
import subprocess
import sys
import threading
import time
from itertools import pairwise
from pathlib import Path

import pytest

import reactor
from reactor import aio, event, service, uloop
from reactor.testing import deliver, virtual_time
from tests.helpers import ROOT, signal_set

HOUR = 3600


def test_one_clock_serves_every_api(loop):
    fired, base = [], event.event_base_new(loop)
    uloop.uloop_init(loop=loop)
    with virtual_time(loop) as clock:

        def note(*_):
            fired.append(clock.elapsed / HOUR)

        service.WallTimer(loop, note).start(3 * HOUR)
        service.BootTimer(loop, note).start(2 * HOUR)
        reactor.Timer(loop, note).start(HOUR)
        uloop.uloop_timeout_set(uloop.UloopTimeout(cb=note), 4000 * HOUR)
        event.event_add(event.evtimer_new(base, note), 5 * HOUR)
        stream = service.Stream(loop, os.pipe()[0]).read_chunks(print)
        stream.idle_timeout, stream.on_close = 6 * HOUR, note
        loop.run()
    assert fired == [1, 2, 3, 4, 5, 6]


def test_asyncio_jumps_but_not_while_a_job_is_on_a_thread():
    async def main():
        loop = asyncio.get_running_loop()
        with virtual_time(loop) as clock:
            began = loop.time()
            async with asyncio.timeout(1):
                await asyncio.to_thread(time.sleep, 0.02)
            assert clock.elapsed == 0
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(asyncio.sleep(2 * HOUR), HOUR)
            return loop.time() - began

    assert aio.run(main()) == pytest.approx(HOUR)


@pytest.mark.parametrize("delay", [0.1, 2 / 3, 7, HOUR])
@pytest.mark.parametrize("uptime", [0, 4e7])
def test_rounding_neither_holds_a_timeout_back_nor_shows_it_as_early(delay, uptime):
    async def main():
        loop = asyncio.get_running_loop()
        for _ in range(50):  # Each begins at another reading of the clock.
            with virtual_time(loop, autojump=False) as clock:
                clock.advance(uptime)
                deadline, seen = loop.time() + delay, []
                loop.call_at(deadline, lambda seen=seen: seen.append(loop.time()))
                clock.advance(delay)
                for _ in range(3):
                    await asyncio.sleep(0)
                assert seen and seen[0] >= deadline
                clock.autojump, deadline = True, loop.time() + delay
                await asyncio.sleep(delay)
                assert loop.time() >= deadline

    aio.run(main())


def test_a_service_job_and_the_grace_hold_a_jump_back(loop):
    order = []
    with virtual_time(loop, grace=20):
        timer = loop.call_later(1, order.append, "timer")
        reactor.spawn(loop, ["true"], lambda *_: (order.append("child"), timer.stop()))
        loop.run()
    with virtual_time(loop):
        loop.call_later(1, order.append, "timer")
        service.run_in_thread(loop, lambda: time.sleep(0.02), lambda *_: order.append("job"))
        loop.run()
    assert order == ["child", "job", "timer"]


def test_entering_and_leaving_keep_the_remaining_time(loop):
    fired = []
    long, short = loop.call_later(2 * HOUR, print), loop.call_later(HOUR + 0.05, fired.append, 1)
    loop.run_once(0.001)
    with virtual_time(loop, autojump=False) as clock:
        clock.advance(HOUR)
        assert loop.run_once(0.08) == 0 and "due in 3" in repr(long)
    assert HOUR - 1 < long.remaining <= HOUR and short.remaining < 0.05
    loop.run_once()
    assert fired == [1]


def test_a_jump_stops_at_the_timeout_of_the_run(loop):
    with virtual_time(loop) as clock:
        loop.call_later(HOUR, print)
        assert loop.run_once(600) == 0 and clock.elapsed == pytest.approx(600, abs=1)


def test_a_made_up_signal_reaches_watchers_with_its_sender(any_loop):
    seen = []
    with pytest.raises(ValueError, match="nothing on this loop watches"):
        deliver(any_loop, signal.SIGHUP)
    reactor.Signal(any_loop, signal.SIGHUP, lambda _, info: seen.append(info)).start()
    deliver(any_loop, signal.SIGHUP, pid=1234, uid=5, value=7)
    any_loop.run_once(0)
    assert seen == [(signal.SIGHUP, 1234, 5, -1, 7, 7)]


def test_the_supervisors_backoff(reactor_loop, reactor_clock):
    supervisor, times = runpy.run_path(str(ROOT / "examples/supervisor.py")), []
    supervisor["Service"].start.__globals__["log"] = lambda *_: times.append(reactor_clock.elapsed)
    broken = supervisor["Service"](reactor_loop, "broken")
    broken.want(supervisor["Spec"](["/no/such/program"]))
    while len(times) < 10:
        reactor_loop.run_once()
    broken.want(None)
    assert [later - earlier for earlier, later in pairwise(times)] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]


def run_pytest(folder, text):
    conftest, _, tests = text.rpartition("# test_it.py")
    (folder / "conftest.py").write_text(conftest)
    (folder / "test_it.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_the_plugin_is_light_and_names_what_a_test_leaves(tmp_path):
    report = run_pytest(
        tmp_path,
        """
import os, sys
def test_light():
    assert "pytest_reactor" in sys.modules and "reactor" not in sys.modules
def test_untidy(reactor_loop):
    reactor_loop.call_later(5, print).name = "forgotten"
    os.posix_spawnp("true", ["true"], os.environ)
""",
    )
    assert re.search(r"left <.*'forgotten'.*; an unreaped child", report) and "2 passed, 1 error" in report


def test_the_marker_is_enough_for_virtual_time(tmp_path):
    test = """
import pytest
@pytest.mark.reactor_clock
def test_marked(reactor_loop):
    began = reactor_loop.time()
    reactor_loop.call_later(3600, int)
    reactor_loop.run()
    assert reactor_loop.time() - began > 3599
"""
    assert "1 passed" in run_pytest(tmp_path, test)


@pytest.mark.parametrize("number", range(3))
def test_the_examples_in_the_docs(tmp_path, number):
    examples = re.findall(r"```py\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    assert re.search(r"^1 passed in", run_pytest(tmp_path, examples[number]), re.MULTILINE)


def test_a_stall_is_logged_once_while_it_lasts_with_no_handler_and_no_idle_wake_up(loop):
    told, messages = threading.Event(), []
    logging.getLogger("reactor").addFilter(lambda record: messages.append(record.getMessage()) or told.set())

    def stuck():
        told.wait()
        time.sleep(0.1)  # Long enough for more reports.

    def switches():
        (thread,) = [each for each in threading.enumerate() if "stall" in each.name]
        return re.findall(r"ctxt_switches.*", Path(f"/proc/self/task/{thread.native_id}/status").read_text())

    loop.stall_timeout = 0.02
    reactor.Signal(loop, signal.SIGHUP, print).start()
    loop.call_later(0.05, stuck).name = "mine"
    loop.run_once()
    assert len(messages) == 1 and "'mine'" in messages[0] and "in stuck" in messages[0]
    assert loop.signals == "signalfd" and signal.SIGHUP not in signal_set("SigCgt")
    time.sleep(0.2)
    before = switches()
    time.sleep(0.1)
    assert switches() == before
