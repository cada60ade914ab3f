"""Moving, firing and the punctuality of timers."""

import random
import statistics
import time
from time import perf_counter_ns

import reactor
from reactor import event, uloop
from tests.bench.peers import asyncio_loop, c_libevent
from tests.bench.registry import Workload
from tests.helpers import resident_bytes

TIMERS, MOVES, SPREAD_MS, SAMPLES = 100_000, 200_000, 10, 100

move = Workload(
    "move",
    "Moving one of 100,000 timers",
    "ns",
    [("reactor", "C libevent", 1.0), ("reactor.uloop", "reactor", 1.5), ("reactor.event", "reactor", 1.5)],
)
fire = Workload(
    "fire",
    "Creating and firing 100,000 timers",
    "ns",
    [("reactor", "uvloop", 0.25), ("reactor.uloop", "reactor", 1.5), ("reactor.event", "reactor", 1.5)],
)
lateness = Workload(
    "lateness", "Median lateness of 0.5 to 2.5 ms timers", "µs", [("reactor", "asyncio", 0.3)]
)
early = Workload("early", "Those timers that fired early", "%", [("reactor", None, 0)])
start = Workload("start", "Starting a new timer", "ns", [("1,000,000 timers", "100,000 timers", 2)])
memory = Workload("memory", "Memory for one of 1,000,000 timers", "bytes", [("reactor", None, 160)])

rng = random.Random(1)


def nothing(timer=None, what=None, arg=None):
    pass


def far():
    return rng.uniform(100, 200)


def time_moves(timers, restart, delay):
    """`restart(timer, delay)` is the API's own function."""
    for timer in timers:
        restart(timer, delay())
    plan = [(rng.choice(timers), delay()) for _ in range(MOVES)]
    began = perf_counter_ns()
    for timer, seconds in plan:
        restart(timer, seconds)
    return (perf_counter_ns() - began) / MOVES


@move.by("reactor")
def _(name):
    loop = reactor.Loop()
    return time_moves([reactor.Timer(loop, nothing) for _ in range(TIMERS)], reactor.Timer.start, far)


@move.by("reactor.uloop")
def _(name):
    timeouts = [uloop.UloopTimeout(cb=nothing) for _ in range(TIMERS)]
    return time_moves(timeouts, uloop.uloop_timeout_set, lambda: int(far() * 1000))


@move.by("reactor.event")
def _(name):
    base = event.event_base_new()
    return time_moves([event.evtimer_new(base, nothing) for _ in range(TIMERS)], event.event_add, far)


@move.by("asyncio", "uvloop")
def _(name):
    loop = asyncio_loop(name)
    handles = [loop.call_later(far(), nothing) for _ in range(TIMERS)]
    plan = [(rng.randrange(TIMERS), far()) for _ in range(MOVES // 4)]
    began = perf_counter_ns()
    for index, seconds in plan:
        handles[index].cancel()
        handles[index] = loop.call_later(seconds, nothing)
    loop.call_soon(loop.stop)
    loop.run_forever()  # Both put off part of a cancellation until the next turn.
    return (perf_counter_ns() - began) / len(plan)


@move.by("C libevent")
def _(name):
    return c_libevent("move", TIMERS, MOVES)[0]


def short_delays():
    return [rng.uniform(0, SPREAD_MS / 1000) for _ in range(TIMERS)]


@fire.by("reactor")
def _(name):
    loop, delays, timer = reactor.Loop(), short_delays(), reactor.Timer
    began = perf_counter_ns()
    for delay in delays:
        timer(loop, nothing).start(delay)
    loop.run()
    return (perf_counter_ns() - began) / TIMERS


@fire.by("reactor.uloop")
def _(name):
    uloop.uloop_init()
    delays = [round(delay * 1000) for delay in short_delays()]
    timeout, set_timeout = uloop.UloopTimeout, uloop.uloop_timeout_set
    began = perf_counter_ns()
    for delay in delays:
        set_timeout(timeout(cb=nothing), delay)
    set_timeout(timeout(cb=lambda _: uloop.uloop_end()), SPREAD_MS)
    uloop.uloop_run()
    return (perf_counter_ns() - began) / TIMERS


@fire.by("reactor.event")
def _(name):
    base, delays, new, add = event.event_base_new(), short_delays(), event.evtimer_new, event.event_add
    began = perf_counter_ns()
    for delay in delays:
        add(new(base, nothing), delay)
    event.event_base_dispatch(base)
    return (perf_counter_ns() - began) / TIMERS


@fire.by("asyncio", "uvloop")
def _(name):
    loop, delays = asyncio_loop(name), short_delays()
    began = perf_counter_ns()
    for delay in delays:
        loop.call_later(delay, nothing)
    loop.call_later(SPREAD_MS / 1000, loop.stop)
    loop.run_forever()
    return (perf_counter_ns() - began) / TIMERS


@fire.by("C libevent")
def _(name):
    return c_libevent("fire", TIMERS, SPREAD_MS * 1000)[0]


def microseconds_late(name):
    if name == "C libevent":
        return [nanoseconds / 1000 for nanoseconds in c_libevent("lateness", SAMPLES)]
    loop, samples = reactor.Loop() if name == "reactor" else asyncio_loop(name), []
    call_later = (
        (lambda delay, call: reactor.Timer(loop, call).start(delay)) if name == "reactor" else loop.call_later
    )

    def arm():
        delay = rng.uniform(0.0005, 0.0025)
        due = time.monotonic() + delay

        def note(_=None):
            samples.append((time.monotonic() - due) * 1e6)
            arm() if len(samples) < SAMPLES else loop.stop()

        call_later(delay, note)

    loop.call_soon(arm)
    loop.run() if name == "reactor" else loop.run_forever()
    return samples


@lateness.by("reactor", "asyncio", "uvloop", "C libevent")
def _(name):
    return statistics.median(microseconds_late(name))


@early.by("reactor", "asyncio", "uvloop", "C libevent")
def _(name):
    return 100 * statistics.mean(late < 0 for late in microseconds_late(name))


def start_many(count):
    """Returns the time and the memory that each one took."""
    loop, delays, timer = reactor.Loop(), [far() for _ in range(count)], reactor.Timer
    before, began = resident_bytes(), perf_counter_ns()
    for delay in delays:
        timer(loop, nothing).start(delay)
    return (perf_counter_ns() - began) / count, (resident_bytes() - before) / count


@start.by("100,000 timers", "1,000,000 timers")
def _(name):
    return start_many(int(name.split()[0].replace(",", "")))[0]


@memory.by("reactor")
def _(name):
    return start_many(1_000_000)[1]
