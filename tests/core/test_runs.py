"""Runs of several faces on one loop, `Prepare`, and what a face's objects show of the engine."""

import asyncio
import functools
import os
import select
import socket
import time
import tomllib
import types
import typing
import warnings
from unittest import mock

import pytest

import reactor
from reactor import Io, Loop, Prepare, Timer, aio, event, service, uloop
from tests.helpers import ROOT, STRATEGIES, exit_code, fork, nothing, open_fds, python, run_until


def runners(loop):
    """For each face: a function that runs until it is ended, and one that ends it."""
    base, other, instance = event.event_base_new(loop), event.event_base_new(loop), uloop.Uloop()
    instance.uloop_init(loop=loop)
    forever, event_loop = event.EVLOOP_NO_EXIT_ON_EMPTY, aio.new_event_loop(loop)
    return event_loop, {
        "loopbreak": (lambda: event.event_base_loop(base, forever), lambda: event.event_base_loopbreak(base)),
        "loopexit": (lambda: event.event_base_loop(other, forever), lambda: event.event_base_loopexit(other)),
        "asyncio": (event_loop.run_forever, event_loop.stop),
        "uloop": (instance.uloop_run, instance.uloop_end),
    }


FACES = ["loopbreak", "loopexit", "asyncio", "uloop"]


@pytest.mark.parametrize(("outer", "inner"), [(a, b) for a in FACES for b in FACES if a != b])
@pytest.mark.parametrize("first", ["outer", "inner"])
def test_a_faces_stop_ends_its_own_run_and_no_other(loop, outer, inner, first):
    (event_loop, faces), log = runners(loop), []
    order = [outer, inner] if first == "outer" else [inner, outer]
    loop.call_soon(lambda: (faces[inner][0](), log.append("inner ended")))
    loop.call_later(0.001, faces[order[0]][1])
    loop.call_later(0.001, loop.call_later, 0.005, lambda: (log.append("second stop"), faces[order[1]][1]()))
    faces[outer][0]()
    event_loop.close()
    assert log == (["second stop", "inner ended"] if first == "outer" else ["inner ended", "second stop"])


@pytest.mark.parametrize("end", [event.event_base_loopbreak, event.event_base_loopexit])
def test_ending_an_idle_base_ends_nothing(end):
    async def main():
        end(event.event_base_new(aio.native_loop()))
        return await asyncio.sleep(0.005, "finished")

    assert aio.run(main()) == "finished"
    with Loop() as loop:
        loop.call_soon(end, event.event_base_new(loop))
        last = loop.call_later(0.005, nothing)
        loop.run()
        assert not last.active


def test_the_order_of_a_turn_is_that_of_its_run(loop, ready_pipe):
    order, event_loop = [], aio.new_event_loop(loop)
    Io(loop, ready_pipe(), lambda *_: order.append("io")).start()
    loop.call_later(0, order.append, "timer")
    event_loop.stop(), event_loop.run_forever(), event_loop.close()
    loop.call_later(0, order.append, "timer")
    loop.run_once(0)
    assert order == ["io", "timer", "timer", "io"]


def test_prepare_comes_before_each_wait_and_what_it_starts_ends_that_wait(loop):
    log = []
    first = Prepare(loop, lambda watcher: log.append("prepare")).start()
    second = Prepare(loop, lambda watcher: (loop.call_later(0.001, log.append, "timer"), watcher.stop()))
    second.start()
    assert [row.kind for row in loop.describe()] == ["Prepare"] * 2
    assert (loop.run_once(), log, second.active) == (1, ["prepare", "timer"], False)
    assert (loop.run_once(0.02), loop.stats.turns) == (0, 2)  # It wakes nothing by itself.
    first.callback = Prepare.stop
    loop.run()


def test_prepare_may_stop_the_run_or_fail(loop):
    watcher = Prepare(loop, lambda _: loop.stop()).start()
    loop.run()
    watcher.callback = lambda _: 1 / 0
    pytest.raises(ZeroDivisionError, loop.run)
    loop.error_handler = lambda failed, error: failed.stop()
    loop.run()
    watcher.start()
    loop.close()
    assert not watcher.active and loop.stats.turns == 0


def test_call_later_returns_a_started_timer(loop):
    calls, began = [], time.monotonic()
    timer = loop.call_later(0.002, lambda *arguments: calls.append(arguments), 1, 2)
    assert isinstance(timer, Timer) and timer.active and timer.loop is loop
    loop.call_later(0, pytest.fail).stop()
    loop.run()
    assert calls == [(1, 2)] and time.monotonic() >= began + 0.002


def test_urgent_data_is_reported_to_who_asked(loop):
    seen = []
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as far,
        server.accept()[0] as near,
    ):
        Io(loop, near, lambda io, events: seen.append(events)).start(reactor.URGENT)
        far.send(b"plain")
        assert loop.run_once(0.01) == 0
        far.send(b"!", socket.MSG_OOB)
        loop.run_once()
    assert seen == [reactor.URGENT]


def test_the_version_and_the_strategies_type():
    assert "version" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dynamic"]
    assert [part.isdigit() for part in reactor.__version__.split(".")] == [True] * 3
    assert list(typing.get_args(reactor.StrategyName)) == STRATEGIES


class Awaitable:
    async def __call__(self, *arguments):
        pass

    async def generate(self, *arguments):
        yield


@pytest.mark.parametrize(
    "callback",
    [asyncio.sleep, Awaitable(), Awaitable().generate, functools.partial(asyncio.sleep, 0), mock.AsyncMock()],
)
def test_an_async_def_is_refused_everywhere(loop, callback, tmp_path):
    base = event.event_base_new(loop)
    for use in (
        lambda: Timer(loop, callback),
        lambda: setattr(Timer(loop, mock.Mock()), "callback", callback),
        lambda: setattr(loop, "error_handler", callback),
        lambda: loop.call_soon(callback),
        lambda: loop.call_later(0, callback),
        lambda: reactor.spawn(loop, ["true"], callback),
        lambda: uloop.UloopTimeout(cb=callback),
        lambda: event.evtimer_new(base, callback),
        lambda: service.Listener(loop, tmp_path / "socket", callback),
        lambda: service.run_in_thread(loop, callback, nothing),
        lambda: service.RunQueue(loop, 1).add(callback),
    ):
        pytest.raises(TypeError, use).match("reactor.aio")
    assert loop.describe() == []


def test_none_in_place_of_a_uloop_struct_is_a_type_error():
    names = [name for name in uloop.__all__ if name.split("_")[1:2] in (["fd"], ["timeout"], ["interval"])]
    names += ["uloop_process_add", "uloop_process_delete", "uloop_signal_add", "uloop_signal_delete"]
    for name in names:
        more = [1] if name.endswith(("_set", "fd_add")) else []
        pytest.raises(TypeError, getattr(uloop, name), None, *more).match("not None")
    assert len(names) == 14
    uloop.uloop_done()


def test_a_faces_objects_hide_or_honour_the_members_of_watcher(loop, ready_pipe):
    event_loop, heard = aio.new_event_loop(loop), []
    for handle in (event_loop.call_soon(nothing), event_loop.call_later(1, nothing)):
        for member in ("stop", "active", "callback", "priority", "keep_alive", "name", "loop"):
            assert not hasattr(handle, member)
            pytest.raises(AttributeError, setattr, handle, member, 1)
    event_loop.close()
    ev = event.evtimer_new(event.event_base_new(loop), nothing)
    event.evtimer_add(ev, 1)
    ev.stop()
    assert not hasattr(ev, "priority") and not event.evtimer_pending(ev)
    uloop.uloop_init(loop=loop)
    uloop.uloop_fd_add(struct := uloop.UloopFd(fd=ready_pipe()), uloop.ULOOP_READ)
    uloop.uloop_fd_set_cb = lambda u, flags: heard.append((u, flags))
    struct.stop()
    assert heard == [(struct, 0)] and not struct.registered
    uloop.uloop_done()


def test_a_rebuilt_epoll_set_keeps_its_number(loop, ready_pipe):
    host, calls = select.epoll(), []
    host.register(loop.fileno(), select.EPOLLIN)
    io = Io(loop, ready_pipe(), nothing).start()
    os.dup(io.fd)
    os.close(io.fd)
    before = open_fds()
    with pytest.warns(RuntimeWarning):
        loop.run_once(0)
    assert open_fds() == before
    os.dup2(ready_pipe(), io.fd)
    Io(loop, io.fd, lambda *_: calls.append(1)).start()
    assert host.poll(0) and loop.run_once(0) == len(calls) == 1


def test_reinit_keeps_the_numbers_so_that_a_daemon_can_replace_its_stdio(any_loop):
    def daemon():
        os.close(0)
        before = open_fds()
        any_loop.reinit()
        assert open_fds() == before

    assert exit_code(fork(daemon)) == 0


def test_many_stale_descriptors_spin_only_for_a_while(loop):
    warnings.simplefilter("ignore")
    watchers = [Io(loop, os.eventfd(0), pytest.fail).start() for _ in range(200)]
    for watcher in watchers[:2]:
        os.eventfd_write(os.dup(watcher.fd), 1)
        os.close(watcher.fd)
        assert loop.run_once(0.02) == 0 and not watcher.active
    assert loop.stats.turns < len(watchers) // 4 + 15


def test_many_watchers_of_one_descriptor_keep_their_order_and_interests(loop):
    (near, far), calls = socket.socketpair(), []
    with near, far:
        watchers = [Io(loop, near, lambda io, _: calls.append(io)) for _ in range(9)]
        for number, watcher in enumerate(watchers):
            watcher.start(reactor.WRITE if number % 3 else reactor.READ)
        for number in (8, 0, 4):
            watchers[number].stop()
        watchers[0].start(reactor.WRITE)
        run_until(loop, lambda: calls)
        assert calls == [watchers[number] for number in (1, 2, 5, 7, 0)]
        for watcher in calls:
            watcher.stop()
        assert loop.run_once(0.005) == 0 and loop.stats.turns == 2


LINKS = {
    "timers by callback": lambda loop, last: Timer(loop, types.MethodType(nothing, last)),
    "timers by name": lambda loop, last: (timer := Timer(loop, nothing), setattr(timer, "name", last))[0],
    "calls": lambda loop, last: (call := loop.call_soon(nothing, last), call.stop())[0],
    "structs": lambda loop, last: uloop.UloopFd(cb=types.MethodType(nothing, last)),
    "events": lambda loop, last: event.evtimer_new(None, nothing, last),
    "watchers": lambda loop, last: (io := Io(loop, 0, nothing), setattr(io, "name", last))[0],
    "loops": lambda loop, last: (new := Loop.__new__(Loop), setattr(new, "error_handler", last.__eq__))[0],
}


@pytest.mark.parametrize("kind", LINKS)
def test_a_long_chain_is_freed_without_a_crash(loop, kind):
    freed, last = [], type("First", (), {"__del__": lambda self: freed.append(True)})()
    for _ in range(300_000):
        last = LINKS[kind](loop, last)
    del last
    assert freed


def test_handles_and_a_resurrected_loop_are_freed_without_a_crash():
    assert python("""
        import gc, os, reactor, reactor.aio
        event_loop, last = reactor.aio.new_event_loop(), None
        for _ in range(300_000):
            last = event_loop.call_soon(id, last)
        event_loop.stop(), event_loop.run_forever(), event_loop.close()
        del last

        revived = []

        class Reviving(reactor.Loop):
            def __del__(self):
                revived.append(self)

        loop = Reviving()
        loop.cycle = loop
        del loop
        gc.collect()
        loop, fd = revived.pop(), os.eventfd(0)
        for _ in range(300_000):
            loop.call_soon(int), reactor.Io(loop, fd, id).start()
        del loop
        print(gc.collect() > 600_000)
    """).split() == ["True"]
