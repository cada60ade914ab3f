"""Seeded random programs, which must log the same on reactor.event and on the real libevent."""

import contextlib
import random
import socket

import pytest

from reactor import event
from reactor.event import EV_CLOSED, EV_ET, EV_PERSIST, EV_READ, EV_SIGNAL, EV_TIMEOUT, EV_WRITE
from tests.event.real_libevent import RealLibevent

EVERYTHING = 0xFF
# A timeout is due at once or never, so the clock decides nothing.
TIMEOUTS = [None, None, 0, 3600]
FD_FLAGS = [EV_READ, EV_READ, EV_WRITE, EV_READ | EV_WRITE, EV_CLOSED, EV_READ | EV_CLOSED]


class Program:
    def __init__(self, api, seed):
        self.api, self.rng, self.log = api, random.Random(seed), []
        self.base = api.event_base_new()
        self.log.append(api.event_base_priority_init(self.base, self.rng.choice([1, 1, 2, 3, 5])))
        self.pairs = [socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) for _ in range(3)]
        self.fds = [near.fileno() for near, _ in self.pairs]
        self.events = [self.new_event(number) for number in range(8)]
        self.budget = 0

    def new_event(self, number):
        rng = self.rng
        fd, what = -1, rng.choice([0, EV_PERSIST])
        if rng.random() < 0.7:
            fd = rng.choice(self.fds)
            what |= rng.choice(FD_FLAGS) | (EV_ET if fd == self.fds[0] else 0)
        elif rng.random() < 0.3:
            fd, what = 40 + number, what | EV_SIGNAL
        return self.api.event_new(self.base, fd, what, self.callback, number)

    def callback(self, fd, what, name):
        self.log.append(("callback", name, self.fds.index(fd) if fd in self.fds else fd, what))
        self.budget -= 1
        if self.budget <= 0:
            self.api.event_base_loopbreak(self.base)
            return
        for _ in range(self.rng.randrange(3)):
            self.act()

    def act(self):
        api, rng, base = self.api, self.rng, self.base
        ev = rng.choice(self.events)
        near, far = rng.choice(self.pairs)
        actions = {
            "add": (10, lambda: api.event_add(ev, rng.choice(TIMEOUTS))),
            "del": (3, lambda: api.event_del(ev)),
            "active": (4, lambda: api.event_active(ev, rng.choice([EV_READ, EV_WRITE, EV_TIMEOUT, 0]), 1)),
            "remove_timer": (1, lambda: api.event_remove_timer(ev)),
            "priority": (2, lambda: api.event_priority_set(ev, rng.randrange(-1, 5))),
            "send": (4, lambda: far.send(b"x")),
            "receive": (4, lambda: near.recv(100)),
            "half close": (0.2, lambda: far.shutdown(socket.SHUT_WR)),
            "once": (1, lambda: api.event_base_once(base, -1, EV_TIMEOUT, self.callback, "once", None)),
            "once io": (
                1,
                lambda: api.event_base_once(base, self.fds[1], EV_READ, self.callback, "io", None),
            ),
            "exit": (0.5, lambda: api.event_base_loopexit(base, None)),
            "break": (0.3, lambda: api.event_base_loopbreak(base)),
            "continue": (0.5, lambda: api.event_base_loopcontinue(base)),
        }
        [name] = rng.choices(list(actions), [weight for weight, _ in actions.values()])
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            self.log.append((name, self.events.index(ev), actions[name][1]()))
        self.log.append([api.event_pending(each, EVERYTHING) for each in self.events])

    def run(self):
        api, base = self.api, self.base
        for _ in range(8):
            for _ in range(self.rng.randrange(8)):
                self.act()
            self.budget = 25
            flags = event.EVLOOP_NONBLOCK | self.rng.choice(
                [0, event.EVLOOP_ONCE, event.EVLOOP_NO_EXIT_ON_EMPTY]
            )
            result = api.event_base_loop(base, flags)
            self.log.append(("loop", result, api.event_base_got_exit(base), api.event_base_got_break(base)))
        for ev in self.events:
            api.event_free(ev)
        api.event_base_free(base)
        for pair in self.pairs:
            for sock in pair:
                sock.close()
        return self.log


@pytest.mark.parametrize("first_seed", range(0, 600, 150))
def test_random_programs_behave_as_on_libevent(first_seed):
    real, callbacks = RealLibevent(), 0
    for seed in range(first_seed, first_seed + 150):
        expected = Program(real, seed).run()
        assert Program(event, seed).run() == expected, f"seed {seed}"
        callbacks += sum(isinstance(line, tuple) and line[0] == "callback" for line in expected)
    assert callbacks > 3000
