"""`loop.time`, and the options of virtual time."""

import asyncio
import logging
import os
import threading
import time
from datetime import UTC, datetime

import pytest

import reactor
import reactor.aio
from reactor.service import WallTimer, run_in_thread
from reactor.testing import virtual_time
from tests.helpers import WAIT, nothing

CLOCKS = [time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME, time.CLOCK_REALTIME]
START = datetime(2030, 1, 1, 9, 40, tzinfo=UTC)


@pytest.mark.parametrize("clock", CLOCKS)
def test_time_is_the_kernels_outside_the_block_and_virtual_inside(loop, clock):
    with virtual_time(loop, start=START) as virtual:
        before = loop.time(clock)
        virtual.advance(3600)
        assert loop.time(clock) - before == pytest.approx(3600, abs=1e-5)
    assert time.clock_gettime(clock) - 1e-5 <= loop.time(clock) <= time.clock_gettime(clock) + 1e-5


def test_the_default_clock_is_the_monotonic_one(loop):
    with virtual_time(loop):
        assert loop.time() == loop.time(time.CLOCK_MONOTONIC)


def test_a_clock_that_no_timer_has_is_refused(loop):
    with pytest.raises(ValueError, match="CLOCK_"):
        loop.time(time.CLOCK_PROCESS_CPUTIME_ID)


def test_a_schedule_for_each_full_hour_can_be_tested(loop):
    def schedule(timer):
        now = loop.time(time.CLOCK_REALTIME)
        seen.append(f"{datetime.fromtimestamp(now, UTC):%H:%M:%S}")
        if len(seen) < 4:
            timer.start_at((now // 3600 + 1) * 3600)

    seen = []
    with virtual_time(loop, start=START):
        schedule(WallTimer(loop, schedule))
        loop.run()
    assert seen == ["09:40:00", "10:00:00", "11:00:00", "12:00:00"]


def test_a_timer_keeps_its_remaining_time_when_the_start_is_set(loop):
    WallTimer(loop, nothing).start(3600)
    with virtual_time(loop, start=START) as clock:
        loop.run()
    assert 3600 - WAIT < clock.elapsed <= 3600


@pytest.mark.parametrize(
    ("start", "error"),
    [(0, TypeError), (START.replace(year=1969), ValueError), (START.replace(year=2300), ValueError)],
)
def test_a_start_that_cannot_be_is_refused(loop, start, error):
    with pytest.raises(error, match="start must be"):
        virtual_time(loop, start=start)


@pytest.mark.reactor_clock(autojump=False, start=START)
def test_the_marker_gives_the_fixture_its_options(reactor_loop, reactor_clock):
    assert not reactor_clock.autojump
    assert reactor_loop.time(time.CLOCK_REALTIME) == START.timestamp()


def test_grace_is_not_spent_when_nothing_could_answer(loop):
    began = time.monotonic()
    with virtual_time(loop, grace=WAIT):
        loop.call_later(3600, nothing)
        loop.run()
    assert time.monotonic() - began < WAIT


def test_grace_is_not_spent_on_a_bare_sleep_of_asyncio():
    async def main():
        with virtual_time(asyncio.get_running_loop(), grace=WAIT):
            await asyncio.sleep(3600)

    began = time.monotonic()
    reactor.aio.run(main())
    assert time.monotonic() - began < WAIT


def test_grace_lets_a_child_beat_its_timeout(loop):
    with virtual_time(loop, grace=WAIT) as clock:
        timeout = loop.call_later(5, nothing)
        reactor.spawn(loop, ["sleep", "0.05"], lambda *_: timeout.stop())
        loop.run()
    assert clock.elapsed == 0


def test_grace_is_spent_on_a_silent_descriptor_and_then_time_jumps(loop):
    began = time.monotonic()
    with virtual_time(loop, grace=0.05) as clock:
        loop.call_later(3600, reactor.Io(loop, os.pipe()[0], nothing).start().stop)
        loop.run()
    assert clock.elapsed == 3600
    assert time.monotonic() - began >= 0.05


@pytest.mark.parametrize("face", ["native", "run_in_executor", "to_thread"])
def test_one_warning_names_the_job_that_holds_time_still(face, caplog):
    def fetch_forever():
        warned.wait(WAIT)

    async def main():
        running = asyncio.get_running_loop()
        with virtual_time(running):
            if face == "native":
                job = running.create_future()
                run_in_thread(running.loop, fetch_forever, lambda *_: job.set_result(None))
            elif face == "to_thread":
                job = asyncio.to_thread(fetch_forever)
            else:
                job = running.run_in_executor(None, fetch_forever)
            await asyncio.gather(job, asyncio.sleep(3600))

    warned = threading.Event()
    logging.getLogger("reactor").addFilter(lambda record: warned.set() or True)
    reactor.aio.run(main())
    (message,) = caplog.messages
    assert "stood still" in message
    assert "fetch_forever" in message
