import errno
import gc
import os
import resource
import threading
import time
import weakref

import pytest

import reactor
from reactor import EDGE, READ, Child, Io, Loop, Signal, Timer
from tests.helpers import (
    WAIT,
    await_zombie,
    exit_code,
    fork,
    held_child,
    is_readable,
    nothing,
    on_thread,
    open_fds,
    python,
    run_until,
    signal_state,
)


def test_run_returns_when_nothing_is_left(loop):
    calls = []
    Timer(loop, calls.append).start(0.001)
    loop.run()
    assert len(calls) == 1


def test_a_watcher_that_does_not_count_is_served_but_not_waited_for(loop, ready_pipe):
    calls = []
    background = Io(loop, ready_pipe(), lambda *_: calls.append("io")).start()
    background.keep_alive = False
    Timer(loop, nothing).start(0.001)
    loop.run()
    assert calls and background.active


def test_run_forever_waits_for_another_thread(loop):
    threading.Timer(0.01, loop.call_soon_threadsafe, [loop.stop]).start()
    loop.run(forever=True)
    assert loop.stats.callbacks == 1


def test_an_idle_loop_never_wakes(any_loop):
    Timer(any_loop, nothing).start(3600)
    Signal(any_loop, 10, nothing).start()
    assert any_loop.run_once(0.1) == 0
    assert any_loop.stats.turns == 1


def test_the_wait_releases_the_gil(loop):
    reader, writer = os.pipe()
    Io(loop, reader, lambda io, _: io.stop()).start()
    threading.Timer(0.01, os.write, [writer, b"x"]).start()
    assert loop.run_once(WAIT) == 1


def test_timers_then_signals_and_children_then_descriptors(any_loop, ready_pipe):
    loop, order = any_loop, []
    Io(loop, ready_pipe(), lambda *_: order.append("io")).start()
    pid = fork(nothing)
    Child(loop, pid, lambda *_: order.append("child")).start()
    Signal(loop, 10, lambda *_: order.append("signal")).start()
    Timer(loop, lambda _: order.append("timer")).start(0)
    await_zombie(pid)
    os.kill(os.getpid(), 10)
    assert loop.run_once(0) == 4
    assert order == ["timer", "signal", "child", "io"]


def test_a_busy_urgent_watcher_keeps_others_waiting(loop, ready_pipe):
    order = []
    Io(loop, ready_pipe(), lambda *_: order.append("usual")).start(READ | EDGE)
    urgent = Io(loop, ready_pipe(), lambda *_: order.append("urgent")).start()
    urgent.priority = -1
    for _ in range(3):
        loop.run_once(0)
    urgent.stop()
    loop.run_once(0)
    assert order == ["urgent"] * 3 + ["usual"]


def test_raising_the_priority_of_a_waiting_watcher_frees_it(loop, ready_pipe):
    calls = []
    Io(loop, ready_pipe(), nothing).start()
    starved = Timer(loop, calls.append).start(0)
    starved.priority = 5
    loop.run_once(0)
    starved.priority = -5
    loop.run_once(0)
    assert calls == [starved]


def test_work_queued_during_a_turn_waits_for_the_next(loop):
    order = []
    loop.call_soon(lambda: (order.append(1), loop.call_soon(order.append, 3)))
    loop.call_soon(order.append, 2)
    loop.call_soon(order.append, "cancelled").stop()
    assert (loop.run_once(0), order) == (2, [1, 2])
    assert (loop.run_once(0), order) == (1, [1, 2, 3])


@pytest.mark.parametrize("ending", ["stop", "raise"])
def test_what_was_collected_survives_the_end_of_a_run(loop, ready_pipe, ending):
    calls = []

    def end(io, _):
        calls.append(io)
        io.stop()
        if ending == "raise":
            raise KeyError
        loop.stop()

    watchers = [Io(loop, ready_pipe(), end).start(READ | EDGE) for _ in range(3)]
    for count in (1, 2, 3):
        if ending == "raise":
            pytest.raises(KeyError, loop.run)
        else:
            loop.run()
        assert calls == watchers[:count]


def test_an_error_handler_keeps_the_run_going_but_not_past_system_exit():
    seen = []
    with Loop(error_handler=lambda watcher, error: seen.append((watcher, type(error)))) as loop:
        broken = Timer(loop, lambda _: 1 / 0).start(0)
        Timer(loop, lambda _: exit(3)).start(0.001)
        pytest.raises(SystemExit, loop.run)
    assert seen == [(broken, ZeroDivisionError)]


def test_stop_ends_only_the_innermost_run(loop):
    order = []

    def nest():
        loop.call_soon(loop.stop)
        loop.run(forever=True)
        order.append("inner ended")
        loop.call_soon(order.append, "outer goes on")

    loop.call_soon(nest)
    loop.run()
    assert order == ["inner ended", "outer goes on"]


def test_a_stop_outlasts_a_nested_run_and_is_forgotten_outside_one(loop):
    calls = []
    loop.stop()
    loop.call_soon(lambda: (loop.stop(), loop.call_soon(calls.append, 1), loop.run()))
    loop.run(forever=True)
    assert calls == [1]


def test_closing_from_a_callback_ends_the_run(loop):
    Timer(loop, lambda _: loop.close()).start(0)
    later = Timer(loop, pytest.fail).start(0)
    loop.run(forever=True)
    assert loop.closed and not later.active


def test_a_closed_loop_says_so(loop, ready_pipe):
    timer = Timer(loop, nothing)
    loop.close()
    for use in (
        loop.run,
        loop.run_once,
        loop.fileno,
        loop.reinit,
        loop.describe,
        lambda: loop.call_soon(nothing),
        lambda: loop.call_soon_threadsafe(nothing),
        lambda: timer.start(1),
        lambda: Io(loop, ready_pipe(), nothing),
        lambda: reactor.spawn(loop, ["true"], nothing),
    ):
        with pytest.raises(RuntimeError, match="closed"):
            use()


# Threads


def test_other_threads_may_not_touch_a_running_loop(loop):
    timer = Timer(loop, nothing).start(3600)
    uses = [
        timer.stop,
        lambda: timer.start(1),
        loop.run,
        loop.stop,
        loop.close,
        lambda: loop.call_soon(nothing),
    ]

    def meddle():
        for use in uses:
            with pytest.raises(RuntimeError, match="another thread"):
                on_thread(use)
        loop.stop()

    loop.call_soon(meddle)
    loop.run()
    assert timer.remaining > 3000


def test_an_idle_loop_may_move_to_another_thread(loop):
    threads = []
    Timer(loop, lambda _: threads.append(threading.current_thread())).start(0)
    on_thread(loop.run)
    assert threads[0] is not threading.current_thread()


def test_calls_from_several_threads_all_arrive_in_each_threads_order(loop):
    got = [[] for _ in range(4)]

    def send(into):
        for number in range(5000):
            loop.call_soon_threadsafe(into.append, number)

    for into in got:
        threading.Thread(target=send, args=[into]).start()
    run_until(loop, lambda: sum(map(len, got)) == 20000)
    assert got == [list(range(5000))] * 4


# Forks


def test_a_forked_child_may_only_close_or_reinit(loop, ready_pipe):
    calls = []
    io = Io(loop, ready_pipe(), lambda *_: calls.append("io")).start()
    Timer(loop, lambda _: calls.append("timer")).start(0.001)

    def child():
        for use in (loop.run, io.stop, loop.fileno, lambda: loop.call_soon_threadsafe(nothing)):
            with pytest.raises(RuntimeError, match="parent process"):
                use()
        loop.close()

    assert exit_code(fork(child)) == 0
    run_until(loop, lambda: set(calls) == {"io", "timer"})


def test_reinit_keeps_the_watchers_but_not_the_children(any_loop, ready_pipe):
    loop, calls = any_loop, set()
    io = Io(loop, ready_pipe(), lambda *_: calls.add("io")).start()
    Timer(loop, lambda _: calls.add("timer")).start(0.001)
    Signal(loop, 10, lambda *_: calls.add("signal")).start()
    pid, release = held_child()
    sibling = Child(loop, pid, lambda *_: calls.add("child")).start()

    def child():
        loop.reinit()
        assert not sibling.active
        os.kill(os.getpid(), 10)
        Child(loop, fork(nothing), lambda *_: calls.add("own child")).start()
        run_until(loop, lambda: calls == {"io", "timer", "signal", "own child"})
        io.stop()

    assert exit_code(fork(child)) == 0
    release()
    run_until(loop, lambda: calls == {"io", "timer", "child"})


def test_a_child_forked_in_a_callback_does_not_go_on_with_the_parents_run(loop):
    pids, calls = [], []
    loop.call_soon(lambda: pids.append(os.fork()))
    loop.call_soon(calls.append, "next")
    try:
        loop.run()
    except RuntimeError:
        os._exit(7 + len(calls))
    assert (exit_code(pids[0]), calls) == (7, ["next"])


# fileno()


def test_fileno_is_readable_exactly_while_there_is_work(any_loop):
    loop = any_loop
    fd = loop.fileno()
    reader, writer = os.pipe()
    Io(loop, reader, lambda *_: os.read(reader, 1)).start()
    Signal(loop, 10, nothing).start()
    pid, release = held_child()
    Child(loop, pid, nothing).start()
    for cause in (
        lambda: os.write(writer, b"x"),
        lambda: os.kill(os.getpid(), 10),
        lambda: Timer(loop, nothing).start(0),
        lambda: Timer(loop, nothing).start(0.005),
        lambda: loop.call_soon(nothing),
        lambda: loop.call_soon_threadsafe(nothing),
        release,
    ):
        assert not is_readable(fd)
        cause()
        assert is_readable(fd, WAIT)
        assert loop.run_once(0) == 1
    assert not is_readable(fd)


def test_fileno_stays_quiet_for_what_was_cancelled_or_moved(loop):
    fd = loop.fileno()
    Timer(loop, nothing).start(0.005).start(3600)
    Timer(loop, nothing).start(0).stop()
    loop.call_soon(nothing).stop()
    assert not is_readable(fd, 0.03)


def test_fileno_shows_what_a_run_left_behind(loop, ready_pipe):
    fd = loop.fileno()
    Timer(loop, lambda _: loop.stop()).start(0)
    Io(loop, ready_pipe(), nothing).start(READ | EDGE)
    loop.run()
    assert is_readable(fd)
    assert loop.run_once(0) == 1
    assert not is_readable(fd)


# Resources


def test_closing_leaves_no_descriptor_handler_or_mask(strategy):
    before = open_fds(), signal_state()
    with Loop(strategy) as loop:
        loop.fileno()
        Timer(loop, nothing, clock=time.CLOCK_BOOTTIME).start(1)
        for signo in (2, 15, 40):
            Signal(loop, signo, nothing).start()
        Child(loop, fork(nothing), nothing).start()
    assert (open_fds(), signal_state()) == before


def test_a_loop_that_runs_out_of_descriptors_halfway_leaves_none(strategy):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    spare = [os.open("/", os.O_RDONLY) for _ in range(40)]  # Fills any gaps among the low numbers.
    before = open_fds()
    for room in range(4):
        resource.setrlimit(resource.RLIMIT_NOFILE, (spare[-1] + 1 + room, limits[1]))
        with pytest.raises(OSError, match=f"cannot create .*{os.strerror(errno.EMFILE)}"):
            Loop(strategy)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert open_fds() == before


def test_the_loop_keeps_an_active_watcher_alive_and_no_other(loop):
    timer = weakref.ref(Timer(loop, nothing).start(3600))
    gc.collect()
    timer().stop()
    assert timer() is None


def test_an_unclosed_loop_in_a_cycle_is_collected_with_a_warning(strategy, ready_pipe):
    fd = ready_pipe()
    before = open_fds(), signal_state()
    loop = Loop(strategy)
    Io(loop, fd, loop.stop).start()
    Timer(loop, loop.stop).start(1)
    Signal(loop, 15, loop.stop).start()
    Child(loop, fork(nothing), loop.stop).start()
    loop.call_soon(loop.stop)
    with pytest.warns(ResourceWarning, match="unclosed Loop"):
        del loop
        gc.collect()
    assert (open_fds(), signal_state()) == before


def test_importing_reactor_loads_neither_asyncio_nor_the_clis_libraries():
    loaded = python("import reactor, sys; print(*sys.modules)").split()
    assert "reactor" in loaded
    assert not {"asyncio", "rich", "matplotlib", "multiprocessing", "Cython"} & set(loaded)
