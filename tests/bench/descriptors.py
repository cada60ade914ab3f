"""Dispatch and the socket chain."""

import ctypes
import os
import socket
from collections import deque
from operator import call
from time import perf_counter_ns

import reactor
from reactor import embed, event, uloop
from tests.bench.peers import asyncio_loop, c_libevent, compiled
from tests.bench.registry import Workload

FDS, TURNS, IDLE = 100, 5000, 10_000
LENGTH, ACTIVE, HOPS = 1000, 100, 40_000
FLOOR = "libevent + Python's calls"  # No loop that calls Python can beat that.

dispatch = Workload(
    "dispatch",
    "Dispatch, 100 ready eventfds",
    "ns",
    [
        ("reactor", FLOOR, 1.05),
        ("reactor, C callbacks", "C libevent", 1.2),
        ("reactor.uloop", "reactor", 1.5),
        ("reactor.event", "reactor", 1.5),
        ("reactor, 10,000 idle", "reactor", 1.1),
    ],
    sums={FLOOR: ["C libevent", "callbacks with no loop"]},
)
chain = Workload(
    "chain",
    "Chain of 1,000 socketpairs, 100 active",
    "ns",
    [("reactor", FLOOR, 1.05)],
    sums={FLOOR: ["C libevent", "what Python adds"]},
)


def timed(run, operations):
    start = perf_counter_ns()
    run()
    return (perf_counter_ns() - start) / operations


def ready_fds(nothing, stop, turns=TURNS):
    """Descriptors with their callbacks. The last counts turns, and the others do nothing."""

    def count(*_):
        nonlocal turns
        turns -= 1
        if not turns:
            stop()

    return [(os.eventfd(1), count if number == FDS - 1 else nothing) for number in range(FDS)]


@dispatch.by("reactor", "reactor, 10,000 idle", "reactor, slow_callback on")
def _(name):
    loop = reactor.Loop()
    loop.slow_callback = 1 if "slow" in name else None
    for _ in range(IDLE if "idle" in name else 0):
        reactor.Io(loop, os.eventfd(0), print).start()
    for fd, callback in ready_fds(lambda io, events: None, loop.stop):
        reactor.Io(loop, fd, callback).start()
    return timed(loop.run, FDS * TURNS)


@dispatch.by("reactor.uloop")
def _(name):
    uloop.uloop_init()
    for fd, callback in ready_fds(lambda u, events: None, uloop.uloop_end):
        uloop.uloop_fd_add(uloop.UloopFd(fd=fd, cb=callback), uloop.ULOOP_READ)
    return timed(uloop.uloop_run, FDS * TURNS)


@dispatch.by("reactor.event")
def _(name):
    base = event.event_base_new()
    for fd, callback in ready_fds(lambda fd, what, arg: None, lambda: event.event_base_loopbreak(base)):
        event.event_add(event.event_new(base, fd, event.EV_READ | event.EV_PERSIST, callback))
    return timed(lambda: event.event_base_dispatch(base), FDS * TURNS)


@dispatch.by("reactor, C callbacks")
def _(name):
    embed.export_uloop()
    library = ctypes.CDLL(
        compiled("uloop_dispatch.c", "-shared", "-fPIC", f"-I{embed.include_dir()}", needs="cc")
    )
    library.prepare(FDS, TURNS)
    return timed(library.run, FDS * TURNS)


@dispatch.by("asyncio", "uvloop")
def _(name):
    loop = asyncio_loop(name)
    for fd, callback in ready_fds(lambda: None, loop.stop, TURNS // 4):
        loop.add_reader(fd, callback)
    return timed(loop.run_forever, FDS * TURNS // 4)


@dispatch.by("callbacks with no loop")
def _(name):
    """What calling Python adds to any loop."""
    nones = [None] * (FDS * TURNS)
    return timed(lambda: deque(map(lambda io, events: None, nones, nones), 0), len(nones))


@dispatch.by("C libevent")
def _(name):
    return c_libevent("dispatch", FDS, TURNS)[0]


def links(stop):
    """Sockets with callbacks that each pass one byte on to the next."""
    pairs = [[end.detach() for end in socket.socketpair()] for _ in range(LENGTH)]
    left = HOPS

    def link(fd, following, read=os.read, write=os.write):
        def pass_on(io=None, events=None):
            nonlocal left
            write(following, read(fd, 1))
            left -= 1
            if not left:
                stop()

        return pass_on

    for number in range(ACTIVE):
        os.write(pairs[number * LENGTH // ACTIVE][1], b"x")
    return [(pair[0], link(pair[0], pairs[(n + 1) % LENGTH][1])) for n, pair in enumerate(pairs)]


@chain.by("reactor")
def _(name):
    loop = reactor.Loop()
    for sock, callback in links(loop.stop):
        reactor.Io(loop, sock, callback).start()
    return timed(loop.run, HOPS)


@chain.by("what Python adds")
def _(name):
    """The Python callbacks with no loop, less the C ones with no loop."""
    callbacks, stride = [callback for _, callback in links(int)], LENGTH // ACTIVE
    order = [callback for turn in range(HOPS // ACTIVE) for callback in callbacks[turn % stride :: stride]]
    return timed(lambda: deque(map(call, order), 0), HOPS) - c_libevent("bare-chain", LENGTH, ACTIVE, HOPS)[0]


@chain.by("asyncio", "uvloop")
def _(name):
    loop = asyncio_loop(name)
    for sock, callback in links(loop.stop):
        loop.add_reader(sock, callback)
    return timed(loop.run_forever, HOPS)


@chain.by("C libevent")
def _(name):
    return c_libevent("chain", LENGTH, ACTIVE, HOPS)[0]
