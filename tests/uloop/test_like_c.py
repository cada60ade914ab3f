"""What C libubox does, and so must we."""

import os
import signal
import socket
import time

import pytest

from tests.helpers import WAIT, await_zombie, exit_code, fork, held_child, nothing

READ, WRITE, EDGE, BLOCKING, ERROR_CB = 1, 2, 4, 8, 64


def soon(u, action, msecs=0):
    timeout = u.UloopTimeout(cb=lambda _: action())
    u.uloop_timeout_set(timeout, msecs)
    return timeout


def turns(u, count):
    for _ in range(count):
        assert u.uloop_run_timeout(0) == 0


def run_until(u, done):
    deadline = time.monotonic() + WAIT
    while not done():
        assert time.monotonic() < deadline
        u.uloop_run_timeout(1000)


def fields(f):
    return {name for name in ("eof", "error", "registered") if getattr(f, name)}, f.flags


def watch(u, fd, flags):
    calls = []
    f = u.UloopFd(fd=fd, cb=lambda f, events: calls.append((events, *fields(f))))
    assert u.uloop_fd_add(f, flags) == 0
    return f, calls


def test_timeouts_fire_by_deadline_then_by_order_of_adding(u):
    fired, base = [], time.monotonic()
    for name, offset in [("c", 0.004), ("a", -2), ("d", 0.004), ("b", 0.001), ("e", 0.004)]:
        timeout = u.UloopTimeout(cb=lambda t, name=name: fired.append((name, t.pending)))
        timeout.time = base + offset
        u.uloop_timeout_add(timeout)
    run_until(u, lambda: len(fired) == 5)
    assert fired == [(name, False) for name in "abcde"]


def test_timeout_results(u):
    t = u.UloopTimeout()

    def idle():
        return t.pending, u.uloop_timeout_cancel(t), u.uloop_timeout_remaining(t), u.uloop_get_next_timeout()

    assert idle() == (False, -1, -1, -1)
    assert (u.uloop_timeout_set(t, 90_000), u.uloop_timeout_add(t), t.pending) == (0, -1, True)
    assert 80_000 < u.uloop_timeout_remaining64(t) <= 90_000
    assert 80_000 < u.uloop_get_next_timeout() <= 90_000
    assert 80 < t.time - time.monotonic() <= 90.001
    assert u.uloop_timeout_set(t, -3000) == 0
    assert (u.uloop_timeout_remaining(t) <= -3000, u.uloop_get_next_timeout()) == (True, 0)
    assert u.uloop_timeout_cancel(t) == 0
    assert idle() == (False, -1, -1, -1)


def test_only_the_32_bit_results_are_clamped(u):
    t = u.UloopTimeout()
    t.time = time.monotonic() + 1e8
    u.uloop_timeout_add(t)
    assert u.uloop_timeout_remaining(t) == u.uloop_get_next_timeout() == 2**31 - 1
    assert u.uloop_timeout_remaining64(t) > 9e10


def test_a_timeout_that_was_never_set_runs_soon_with_its_latest_callback(u):
    calls, silent = [], u.UloopTimeout()
    t = u.UloopTimeout(cb=lambda _: calls.append("old"))
    assert u.uloop_timeout_add(t) == u.uloop_timeout_add(silent) == 0
    t.cb = lambda _: calls.append("new")
    turns(u, 1)
    assert (calls, silent.pending) == (["new"], False)


def test_setting_a_pending_timeout_moves_it_and_a_callback_may_rearm(u):
    calls = []
    t = soon(u, nothing, 90_000)
    t.cb = lambda t: (calls.append(1), len(calls) < 3 and u.uloop_timeout_set(t, 1))
    u.uloop_timeout_set(t, 1)
    run_until(u, lambda: not t.pending)
    assert len(calls) == 3


def test_a_due_timeout_is_pending_until_it_is_called(u):
    seen = []
    soon(u, lambda: seen.extend([second.pending, u.uloop_get_next_timeout(), u.uloop_timeout_cancel(second)]))
    second = soon(u, lambda: seen.append("fired"))
    turns(u, 2)
    assert seen == [True, 0, 0]


def test_an_interval_counts_every_period_and_is_no_timeout(u):
    counts = []
    interval = u.UloopInterval(cb=lambda i: counts.append(i.expirations))
    assert (u.uloop_interval_remaining(interval), u.uloop_interval_cancel(interval)) == (-1, -1)
    assert u.uloop_interval_set(interval, 2) == 0
    assert u.uloop_get_next_timeout() == -1
    time.sleep(0.021)
    assert 0 <= u.uloop_interval_remaining(interval) <= 2
    run_until(u, lambda: len(counts) == 3)
    assert 10 <= counts[0] < counts[1] < counts[2]
    assert (u.uloop_interval_cancel(interval), u.uloop_interval_remaining(interval)) == (0, -1)
    u.uloop_interval_set(interval, 0)
    u.uloop_run_timeout(10)
    assert (len(counts), u.uloop_interval_remaining(interval)) == (3, 0)


def test_adding_a_descriptor_sets_its_fields_and_makes_it_non_blocking(u):
    reader, writer = os.pipe()
    f, _ = watch(u, reader, READ)
    watch(u, writer, WRITE | BLOCKING)
    assert (fields(f), os.get_blocking(reader), os.get_blocking(writer)) == (
        ({"registered"}, READ),
        False,
        True,
    )
    assert (u.uloop_fd_add(f, EDGE), fields(f), u.uloop_fd_delete(f)) == (0, (set(), 0), 0)


def test_what_cannot_be_added_gives_minus_one(u, tmp_path):
    taken, _ = watch(u, os.pipe()[0], READ)
    for fd in (os.open(tmp_path / "file", os.O_CREAT), 987, -1, taken.fd):
        f = u.UloopFd(fd=fd)
        assert (u.uloop_fd_add(f, READ), f.registered) == (-1, False)


@pytest.mark.parametrize(("mode", "counts"), [(0, [3, 6]), (EDGE, [1, 2])])
def test_level_and_edge(u, mode, counts):
    reader, writer = os.pipe()
    _, calls = watch(u, reader, READ | mode)
    for count in counts:
        os.write(writer, b"x")
        turns(u, 3)
        assert len(calls) == count


def test_read_and_write_come_together_and_half_close_sets_eof(u):
    near, far = socket.socketpair()
    with near, far:
        far.send(b"x")
        f, calls = watch(u, near.fileno(), READ | WRITE)
        turns(u, 1)
        u.uloop_fd_add(f, READ)
        far.shutdown(socket.SHUT_WR)
        turns(u, 1)
        assert calls == [(3, {"registered"}, 3), (1, {"registered", "eof"}, 1)]
        u.uloop_fd_delete(f)
        assert f.eof
        u.uloop_fd_add(f, READ)
        assert not f.eof
        f.eof = True
        assert f.eof


@pytest.mark.parametrize(
    ("end", "flags", "expected"),
    [
        (0, READ, [(0, {"error"}, 0)]),
        (1, WRITE, [(WRITE, {"error"}, 0)]),
        (0, READ | ERROR_CB, [(0, {"error", "registered"}, 65)] * 2),
    ],
)
def test_a_hangup_deletes_the_descriptor_unless_error_cb_is_set(u, end, flags, expected):
    pipe = os.pipe()
    os.close(pipe[1 - end])
    _, calls = watch(u, pipe[end], flags)
    turns(u, 2)
    assert calls == expected


def test_deleting_voids_collected_events_even_if_the_number_is_reused(u, ready_pipe):
    calls = []

    def replace_all(*_):
        calls.append("old")
        for f in structs:
            u.uloop_fd_delete(f)
            os.dup2(os.pipe()[0], f.fd)
            u.uloop_fd_add(u.UloopFd(fd=f.fd, cb=lambda *_: calls.append("stale")), READ)

    structs = [u.UloopFd(fd=ready_pipe(), cb=replace_all) for _ in range(3)]
    for f in structs:
        u.uloop_fd_add(f, READ)
    turns(u, 3)
    assert calls == ["old"]


def test_the_hook_hears_of_each_change_before_flags_changes(u):
    heard = []
    u.uloop_fd_set_cb = lambda f, flags: heard.append((f.flags, flags))
    f, _ = watch(u, os.pipe()[0], READ)
    u.uloop_fd_add(f, READ | EDGE)
    u.uloop_fd_delete(f)
    u.uloop_fd_delete(f)
    assert heard == [(0, 1), (1, 5), (5, 0)]


def test_an_edge_waits_for_its_running_callback(u):
    reader, writer = os.pipe()
    log = []

    def on_edge(*_):
        log.append(os.read(reader, 9))
        if len(log) == 1:
            os.write(writer, b"second")
            turns(u, 2)
        log.append("returned")

    u.uloop_fd_add(u.UloopFd(fd=reader, cb=on_edge), READ | EDGE)
    os.write(writer, b"first")
    turns(u, 1)
    assert log == [b"first", "returned", b"second", "returned"]


def test_each_watcher_of_a_process_gets_the_raw_status_in_pid_order(u):
    pids = {fork(lambda: 7): 7 << 8, fork(lambda: os.kill(os.getpid(), 9)): 9}
    log = []
    for pid in [*reversed(pids)] * 2:
        await_zombie(pid)
        process = u.UloopProcess(pid=pid, cb=lambda p, status: log.append((p.pid, status, p.pending)))
        assert (u.uloop_process_add(process), process.pending, u.uloop_process_add(process)) == (0, True, -1)
    run_until(u, lambda: len(log) == 4)
    assert log == sorted([(pid, status, False) for pid, status in pids.items()] * 2)
    assert u.uloop_process_delete(process) == -1


def test_a_deleted_process_is_silent_and_reaped(u):
    pid, release = held_child()
    calls = []
    process = u.UloopProcess(pid=pid, cb=lambda *_: calls.append(1))
    u.uloop_process_add(process)
    assert (u.uloop_process_delete(process), process.pending) == (0, False)
    release()
    await_zombie(pid)
    u.uloop_run_timeout(20)
    assert not calls and not os.path.exists(f"/proc/{pid}")


def test_without_handle_sigchld_children_are_left_alone(u):
    u.uloop_done()
    u.uloop_handle_sigchld = False
    u.uloop_init()
    process = u.UloopProcess(pid=fork(lambda: 5))
    u.uloop_process_add(process)
    await_zombie(process.pid)
    turns(u, 2)
    assert process.pending and exit_code(process.pid) == 5
    u.uloop_done()
    assert not process.pending


def test_timeouts_then_processes_then_descriptors(u, ready_pipe):
    order, pid = [], fork(nothing)
    await_zombie(pid)
    u.uloop_fd_add(u.UloopFd(fd=ready_pipe(), cb=lambda *_: order.append("fd")), READ)
    u.uloop_process_add(u.UloopProcess(pid=pid, cb=lambda *_: order.append("process")))
    soon(u, lambda: order.append("timeout"))
    turns(u, 1)
    assert order == ["timeout", "process", "fd"]


@pytest.mark.parametrize("signo", [signal.SIGINT, signal.SIGTERM])
def test_sigint_and_sigterm_end_the_run_with_their_number(u, signo):
    soon(u, lambda: os.kill(os.getpid(), signo))
    assert (u.uloop_run(), u.uloop_cancelled) == (signo, True)
    soon(u, u.uloop_end)
    assert u.uloop_run() == 0


def test_signal_watchers_replace_the_cancel_while_they_last(u):
    log = []
    watchers = [
        u.UloopSignal(signo=15, cb=lambda s, n=n: log.append((n, s.signo, s.pending))) for n in (0, 1)
    ]
    assert [u.uloop_signal_add(s) for s in watchers * 2] == [0, 0, -1, -1]
    os.kill(os.getpid(), 15)
    turns(u, 1)
    assert log == [(0, 15, True), (1, 15, True)]
    assert [u.uloop_signal_delete(s) for s in watchers * 2] == [0, 0, -1, -1]
    soon(u, lambda: os.kill(os.getpid(), 15))
    assert u.uloop_run() == 15


@pytest.mark.parametrize("installed", ["before init", "after init"])
def test_the_programs_own_handler_is_kept(u, installed):
    if installed == "before init":
        u.uloop_done()
    signal.signal(signal.SIGTERM, lambda *_: u.uloop_end())
    u.uloop_init()
    fork(lambda: time.sleep(0.02) or os.kill(os.getppid(), signal.SIGTERM))
    assert u.uloop_run() == 0


def test_an_ignored_signal_stays_ignored_and_sigpipe_becomes_so(u):
    u.uloop_done()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    u.uloop_init()
    os.kill(os.getpid(), signal.SIGINT)
    os.kill(os.getpid(), signal.SIGPIPE)
    turns(u, 2)
    u.uloop_done()
    assert exit_code(fork(lambda: os.kill(os.getpid(), signal.SIGPIPE))) == -signal.SIGPIPE


def test_uloop_cancelled_is_assignable_and_reset_by_a_run(u):
    seen = []

    def cancel():
        seen.append(u.uloop_cancelling())
        u.uloop_cancelled = True
        seen.append(u.uloop_cancelling())

    u.uloop_end()
    soon(u, cancel)
    assert (u.uloop_run(), u.uloop_cancelled, u.uloop_cancelling(), seen) == (0, True, False, [False, True])


@pytest.mark.parametrize("cleared", [False, True])
def test_an_end_unwinds_every_run_unless_it_is_cleared(u, cleared):
    log = []

    def nest():
        soon(u, u.uloop_end)
        u.uloop_run()
        u.uloop_cancelled = not cleared
        soon(u, lambda: (log.append("outer goes on"), u.uloop_end()))

    soon(u, nest)
    assert (u.uloop_run(), bool(log)) == (0, cleared)


def test_run_timeout_is_one_turn_that_waits_if_idle(u):
    started = time.monotonic()
    assert u.uloop_run_timeout(20) == 0
    assert time.monotonic() - started >= 0.02
    soon(u, nothing)
    assert u.uloop_run_timeout(3_600_000) == 0


def test_done_clears_everything_and_a_timeout_may_precede_init(u):
    log = []
    stale, process = soon(u, lambda: log.append("stale")), u.UloopProcess(pid=fork(nothing))
    u.uloop_process_add(process)
    u.uloop_done()
    assert (stale.pending, process.pending) == (False, False)
    soon(u, lambda: log.append("early"))
    assert (u.uloop_init(), u.uloop_init()) == (0, 0)
    turns(u, 1)
    assert log == ["early"]


def test_a_forked_child_starts_its_own_loop_and_leaves_the_parents_alone(u, ready_pipe):
    _, calls = watch(u, ready_pipe(), READ)

    def worker():
        u.uloop_done()
        u.uloop_init()
        soon(u, lambda: os.kill(os.getpid(), signal.SIGTERM))
        return u.uloop_run() + len(calls)

    assert exit_code(fork(worker)) == signal.SIGTERM
    turns(u, 1)
    assert len(calls) == 1
