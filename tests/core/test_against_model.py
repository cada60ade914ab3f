"""Random programs, with actions between turns and inside callbacks, must do what the model says."""

import contextlib
import os
import signal
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import reactor
from tests.core.model import NEVER, Model
from tests.helpers import STRATEGIES, exit_code, fork, is_readable, open_fds, signal_state

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", "200"))
TIMERS = [f"timer{number}" for number in range(7)]  # Enough for a heap of three levels.
IOS = {"level": 0, "same fd": 0, "other level": 1, "edge": 2}
NAMES = [*TIMERS, *IOS, "signal"]


def action(name, *arguments):
    return st.tuples(st.just(name), *map(st.sampled_from, arguments))


anywhere = st.one_of(
    action("start_timer", TIMERS, [-2, -1, 0, NEVER], [False, True]),
    action("start_io", list(IOS)),
    action("fill", range(3)),
    action("empty", range(3)),
    action("send_signal"),
    action("call_soon"),
    action("stop_watcher", [*NAMES, "call"]),
    action("set_priority", NAMES, [-1, 0, 1]),
    action("run"),
)
in_callbacks = st.one_of(
    anywhere, action("stop"), action("nest"), action("throw"), st.sampled_from([("fork",), ("close",)])
)
scripts = st.lists(in_callbacks, max_size=4) | st.just([("stop",), ("run",)])


class PlannedError(Exception):
    pass


@dataclass
class Run:
    priority: int | None
    stopped: bool = False
    callbacks: int = 0


class Pair:
    """Does each action to both the loop and the model."""

    def __init__(self, strategy):
        self.loop, self.model = reactor.Loop(strategy), Model()
        self.fds = [os.eventfd(0, os.EFD_NONBLOCK) for _ in range(3)]
        self.watchers = {name: reactor.Timer(self.loop, self.called) for name in TIMERS}
        self.watchers |= {name: reactor.Io(self.loop, self.fds[fd], self.called) for name, fd in IOS.items()}
        self.watchers["signal"] = reactor.Signal(self.loop, signal.SIGUSR1, self.called)
        for name, watcher in self.watchers.items():
            watcher.name = name
        self.scripts = []  # Each callback takes the next.
        self.runs = []

    def do(self, actions):
        for name, *arguments in actions:
            if not self.loop.closed:
                getattr(self, name)(*arguments)
            self.check()

    def called(self, watcher, *_):
        run = self.runs[-1]
        assert not run.stopped
        assert watcher.name in self.model.may_come_next(run.priority)
        self.model.fire(watcher.name)
        for enclosing in self.runs:
            enclosing.callbacks += 1
        self.check()
        self.do(self.scripts.pop(0) if self.scripts else [])

    def check(self):
        assert {name for name, watcher in self.watchers.items() if watcher.active} == self.model.active
        if not self.loop.closed:
            states = {name: "ready" if self.model.is_ready(name) else "waiting" for name in self.model.active}
            assert {row.name: row.state for row in self.loop.describe()} == states

    def start_timer(self, name, deadline, repeats):
        self.watchers[name].start_at(deadline, NEVER if repeats else None)
        self.model.start_timer(name, deadline, repeats)

    def start_io(self, name):
        self.watchers[name].start(reactor.READ | reactor.EDGE * (name == "edge"))
        self.model.start_io(name, IOS[name], name == "edge")

    def fill(self, fd):
        os.eventfd_write(self.fds[fd], 1)
        self.model.fill(fd)

    def empty(self, fd):
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self.fds[fd])
        self.model.readable.discard(fd)

    def send_signal(self):
        self.watchers["signal"].start()
        self.model.active.add("signal")
        if not self.model.signal_pending:  # Whether a second would merge depends on the strategy.
            signal.raise_signal(signal.SIGUSR1)
            self.model.signal_pending = True

    def call_soon(self):
        name = f"call{len(self.watchers)}"
        self.watchers[name] = self.loop.call_soon(lambda: self.called(self.watchers[name]))
        self.watchers[name].name = name
        self.model.call_soon(name)

    def stop_watcher(self, name):
        name = list(self.watchers)[-1] if name == "call" else name
        self.watchers[name].stop()
        self.model.stop(name)

    def set_priority(self, name, priority):
        self.watchers[name].priority = priority
        self.model.set_priority(name, priority)

    def nest(self):
        """A turn, which an exception leaves together with the callback that began it."""
        run = Run(self.model.collect())
        self.runs.append(run)
        try:
            assert self.loop.run_once(0) == run.callbacks
        finally:
            self.runs.pop()
        assert run.stopped or not self.model.may_come_next(run.priority)

    def run(self):
        with contextlib.suppress(PlannedError):
            self.nest()

    def stop(self):
        self.loop.stop()
        self.runs[-1].stopped = True

    def throw(self):
        raise PlannedError

    def close(self):
        self.loop.close()
        for name in self.watchers:
            self.model.stop(name)

    def fork(self):
        """The child serves what it inherited and stops it all. The parent must notice none of that."""

        def child():
            pytest.raises(RuntimeError, self.loop.run_once, 0).match("parent process")
            self.loop.reinit()
            self.model.reinit()
            self.scripts.clear()
            self.do([("run",), ("send_signal",), ("run",), *[("stop_watcher", name) for name in NAMES]])
            self.close()

        assert exit_code(fork(child)) == 0


class Machine(RuleBasedStateMachine):
    pair = None

    @initialize(strategy=st.sampled_from(STRATEGIES), hosted=st.booleans())
    def open(self, strategy, hosted):
        self.before = open_fds(), signal_state()
        self.strategy, self.hosted, self.pair = strategy, hosted, Pair(strategy)

    @rule(actions=st.lists(anywhere, min_size=2, max_size=10))
    def act(self, actions):
        self.pair.do(actions)

    @rule(scripts=st.lists(scripts, max_size=5))
    def take_a_turn(self, scripts):
        self.pair.scripts = list(scripts)
        self.pair.do([("run",)])
        self.pair.scripts.clear()
        if self.pair.loop.closed:
            pytest.raises(RuntimeError, self.pair.loop.run).match("closed")
            self.teardown()
            self.open(self.strategy, self.hosted)

    @rule()
    def fork(self):
        self.pair.fork()

    @invariant()
    def a_host_is_told_of_work(self):
        if self.hosted and self.pair.model.has_work():
            assert is_readable(self.pair.loop.fileno())

    def teardown(self):
        if self.pair is not None:
            self.pair.do([("close",)])
            for fd in self.pair.fds:
                os.close(fd)
            assert (open_fds(), signal_state()) == self.before


@pytest.mark.time_limit(EXAMPLES)
def test_the_engine_does_what_the_model_does():
    chosen = settings(
        max_examples=EXAMPLES,
        stateful_step_count=15,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=chosen)
