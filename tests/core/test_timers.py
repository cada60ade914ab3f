import math
import random
import time

import pytest

from reactor import Io, Timer
from tests.helpers import nothing, resident_bytes, run_until


def test_short_delays_are_never_early_and_not_rounded_to_milliseconds(loop):
    lateness = []
    for step in range(96):
        delay = 0.0002 + step % 24 * 0.0001
        due = time.monotonic() + delay
        Timer(loop, lambda _, due=due: lateness.append(time.monotonic() - due)).start(delay)
        loop.run()
    assert min(lateness) >= 0
    # Rounded up to a millisecond, the 0.2 ms timer could never be less than 0.8 ms late.
    assert min(lateness[::24] + lateness[1::24] + lateness[2::24]) < 0.0006


def test_timers_fire_by_deadline_then_by_order_of_starting(loop):
    rng, fired, expected = random.Random(1), [], {}
    timers = [Timer(loop, fired.append) for _ in range(2000)]
    for order in range(8000):
        timer = rng.choice(timers)
        if rng.random() < 0.2:
            timer.stop()
            expected.pop(timer, None)
        else:
            expected[timer] = (rng.randrange(-50, 50) / 1000, order)
            timer.start_at(expected[timer][0])
    loop.run()
    assert fired == sorted(expected, key=expected.get)


@pytest.mark.parametrize("deadline", [0, 1e-10, -1, -math.inf])
def test_a_deadline_at_or_before_zero_fires(loop, deadline):
    Timer(loop, nothing).start_at(deadline)
    assert loop.run_once() == 1


def test_a_deadline_that_passes_as_the_timerfd_is_set_fires(loop):
    timer = Timer(loop, nothing)
    for nanoseconds in range(0, 5000, 5):
        timer.start(nanoseconds / 1e9)
        assert loop.run_once() == 1


def test_a_timer_that_rearms_at_zero_shares_each_turn_with_a_socket(loop, ready_pipe):
    order = []
    Timer(loop, lambda timer: (order.append("timer"), timer.start(0))).start(0)
    Io(loop, ready_pipe(), lambda *_: order.append("io")).start()
    for _ in range(50):
        loop.run_once()
    assert order == ["timer", "io"] * 50


def test_a_delay_counts_from_now_and_not_from_the_start_of_the_turn(loop):
    times = []

    def slow(_):
        time.sleep(0.05)
        times.append(time.monotonic())
        Timer(loop, lambda _: times.append(time.monotonic())).start(0.01)

    Timer(loop, slow).start(0)
    loop.run()
    assert times[1] - times[0] >= 0.01


@pytest.mark.time_limit(120)
def test_starting_and_cancelling_ten_million_timers_takes_no_memory(loop):
    def churn(count):
        for _ in range(count):
            Timer(loop, nothing).start(3600).stop()

    churn(100_000)
    before = resident_bytes()
    churn(10_000_000)
    assert resident_bytes() - before < 2_000_000


@pytest.mark.parametrize("change", [Timer.stop, lambda timer: timer.start(3600)])
def test_a_due_timer_can_still_be_cancelled_or_moved(loop, change):
    second = Timer(loop, pytest.fail)
    Timer(loop, lambda _: change(second)).start(0)
    second.start(0)
    assert loop.run_once() == 1


def test_a_repeating_timer_keeps_its_phase_and_counts_what_it_missed(loop):
    first = time.monotonic() - 105
    timer = Timer(loop, nothing).start_at(first, repeat=10)
    assert loop.run_once() == 1
    assert timer.missed == 10
    assert timer.deadline == pytest.approx(first + 110, abs=1e-6)


def test_a_repeating_timer_repeats_until_stopped(loop):
    calls = []
    timer = Timer(loop, calls.append).start(0.001, repeat=0.001)
    run_until(loop, lambda: len(calls) == 5)
    timer.stop()
    assert (loop.run_once(0.01), timer.deadline, timer.remaining) == (0, None, None)


@pytest.mark.parametrize("delay", [3e9, 8.9e9, 1e18, 10**30, math.inf])
def test_a_huge_delay_waits_for_ever(loop, delay):
    timer = Timer(loop, pytest.fail).start(delay, repeat=delay)
    assert loop.run_once(0.005) == 0
    assert timer.active and timer.remaining > 2e9


def test_moving_a_timer_later_does_not_end_run_once(loop):
    timer = Timer(loop, nothing).start(0.02)
    loop.run_once(0.001)
    timer.start(0.04)
    assert loop.run_once() == 1


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (lambda timer: timer.start(math.nan), ValueError, "NaN"),
        (lambda timer: timer.start_at(math.nan), ValueError, "NaN"),
        (lambda timer: timer.start(1, repeat=math.nan), ValueError, "NaN"),
        (lambda timer: timer.start(1, repeat=-1), ValueError, "negative"),
        (lambda timer: timer.start("1"), TypeError, "real number"),
    ],
)
def test_a_bad_time_leaves_the_timer_as_it_was(loop, change, error, cause):
    timer = Timer(loop, nothing).start_at(5e8)
    with pytest.raises(error, match=cause):
        change(timer)
    assert timer.deadline == 5e8
