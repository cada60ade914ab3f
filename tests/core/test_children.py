import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

import reactor
from reactor import Child, Loop, Orphans, Signal
from tests.helpers import (
    await_zombie,
    exit_code,
    fork,
    held_child,
    nothing,
    on_thread,
    python,
    run_until,
    signal_set,
    signal_state,
)


def watch(loop, process):
    codes = []
    Child(loop, process, lambda _, code: codes.append(code)).start()
    return codes


def has_children():
    return bool(Path(f"/proc/self/task/{os.getpid()}/children").read_text())


def popen(script):
    return subprocess.Popen(["sh", "-c", script])


@pytest.mark.time_limit(90)
def test_two_thousand_children_that_exit_together_are_each_reported_once(any_loop):
    reader, writer = os.pipe()
    expected, reported = [], []
    for number in range(2000):
        child = reactor.spawn(
            any_loop,
            ["sh", "-c", f"read x; exit {number % 256}"],
            lambda child, code: reported.append((child.pid, code)),
            stdin=reader,
        )
        expected.append((child.pid, number % 256))
    os.close(writer)
    any_loop.run()
    assert sorted(reported) == sorted(expected)
    assert not has_children()


def test_a_child_that_exited_before_it_was_watched_is_reported(any_loop):
    pid = fork(lambda: 3)
    await_zombie(pid)
    first, second = watch(any_loop, pid), watch(any_loop, pid)
    any_loop.run()
    assert first == second == [3]


def test_a_killed_child_has_a_negative_returncode(any_loop):
    child = reactor.spawn(any_loop, ["sleep", "60"], nothing)
    assert child.send_signal(signal.SIGTERM)
    any_loop.run()
    assert (child.returncode, child.active) == (-15, False)


def test_a_stopped_child_has_not_exited(any_loop):
    child = reactor.spawn(any_loop, ["sleep", "60"], nothing)
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOWAIT)
    assert any_loop.run_once(0.01) == 0


def test_an_inherited_ignored_sigchld_does_not_hide_the_status(strategy):
    program = """
        import os, sys, reactor
        with reactor.Loop(sys.argv[1]) as loop:
            pid = os.fork() or os._exit(7)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            reactor.Child(loop, pid, lambda child, code: print(code)).start()
            loop.run()
    """
    assert (
        python(program, strategy, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)) == "7\n"
    )


def test_a_sigchld_that_the_program_ignores_is_ignored_again_after_closing(any_loop):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    child = reactor.spawn(any_loop, ["sh", "-c", "exit 7"], nothing)
    any_loop.run()
    any_loop.close()
    assert child.returncode == 7 and signal.SIGCHLD in signal_set("SigIgn")


def test_an_unwatched_popen_keeps_its_status_and_hides_no_other(any_loop):
    foreign = popen("exit 7")
    await_zombie(foreign.pid)
    children = [reactor.spawn(any_loop, ["sh", "-c", f"exit {code}"], nothing) for code in range(20)]
    any_loop.run()
    assert [child.returncode for child in children] == list(range(20))
    assert foreign.wait() == 7


@pytest.mark.parametrize("waited", ["never", "before", "after watching", "on a thread"])
def test_a_watched_popen_and_its_watcher_agree(any_loop, waited):
    process = popen("sleep 0.02; exit 7")
    if waited == "before":
        process.wait()
    codes = watch(any_loop, process)
    if waited == "after watching":
        process.wait()
    waiter = threading.Thread(target=process.wait if waited == "on a thread" else nothing)
    waiter.start()
    any_loop.run()
    waiter.join()
    assert codes == [7] and process.returncode == 7


@pytest.mark.parametrize(("pid", "error"), [(1, ChildProcessError), (0, ValueError), (-1, ValueError)])
def test_a_pid_that_is_no_child_is_refused(any_loop, pid, error):
    before = signal_state()
    with pytest.raises(error, match=f"cannot watch pid {pid}"):
        watch(any_loop, pid)
    assert (any_loop.describe(), signal_state()) == ([], before)


def test_children_that_other_code_reaps_have_an_unknown_status(any_loop):
    held = [held_child(5) for _ in range(3)]
    codes = [watch(any_loop, pid) for pid, _ in held]
    for pid, release in held:  # Their signals merge, so only a scan finds them all.
        release()
        assert exit_code(pid) == 5
    any_loop.run()
    assert codes == [[None]] * 3


@pytest.mark.parametrize("reaper", ["the loop", "other code"])
def test_nothing_is_sent_to_a_reaped_child(any_loop, reaper):
    child = reactor.spawn(any_loop, ["true"], nothing)
    any_loop.run() if reaper == "the loop" else exit_code(child.pid)
    assert child.send_signal(0) is False


def test_a_stopped_watcher_leaves_no_zombie_and_can_ask_again(any_loop):
    pid, release = held_child(4)
    child = Child(any_loop, pid, pytest.fail).start()
    child.stop()
    release()
    await_zombie(pid)
    assert any_loop.run_once(0.05) == 0 and not has_children()
    child.callback = nothing
    child.start()
    assert (any_loop.run_once(), child.returncode) == (1, 4)


def test_closing_the_loop_hands_the_child_back(any_loop):
    pid, release = held_child(4)
    watch(any_loop, pid)
    any_loop.close()
    release()
    await_zombie(pid)
    with Loop() as other:
        reactor.spawn(other, ["true"], nothing)
        other.run()
    assert exit_code(pid) == 4


def test_children_work_on_a_thread_that_is_not_the_main_one(strategy):
    if strategy == "signalfd-only":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])

    def serve():
        with Loop(strategy) as loop:
            child = reactor.spawn(loop, ["sh", "-c", "exit 6"], nothing)
            loop.run()
            return child.returncode

    assert on_thread(serve) == 6


def test_two_loops_both_watch_children_though_one_is_idle(any_loop, strategy):
    with Loop(strategy) as other:
        shared, release = held_child(1)
        first, second = watch(any_loop, shared), watch(other, shared)
        own = watch(other, fork(lambda: 2))
        release()
        other.run()
        any_loop.run()
    assert (first, second, own) == ([1], [1], [2])


@pytest.mark.parametrize("other", ["signalfd", "signalfd-guarded", "socketpair", "pipe"])
@pytest.mark.parametrize("strategy", ["signalfd", "socketpair"])
def test_two_running_loops_each_get_their_own_children(any_loop, other):
    def serve(loop, code):
        for _ in range(40):
            child = reactor.spawn(
                loop, ["sh", "-c", f"exit {code}"], lambda _, got: results.append((code, got))
            )
            run_until(loop, lambda child=child: not child.active)

    results = []
    with Loop(other) as second:
        for loop in (any_loop, second):
            Signal(loop, signal.SIGCHLD, nothing).start()
        thread = threading.Thread(target=serve, args=[second, 2])
        thread.start()
        serve(any_loop, 1)
        thread.join()
    assert sorted(results) == [(1, 1)] * 40 + [(2, 2)] * 40


def test_signalfd_only_shares_sigchld_with_no_loop_that_could_add_a_handler(loop):
    with Loop("signalfd-only") as strict:
        reactor.spawn(strict, ["true"], nothing)
        with pytest.raises(RuntimeError, match="signalfd-only"):
            reactor.spawn(loop, ["true"], nothing)
        strict.run()
    assert not has_children()


def test_orphans_reaps_what_nothing_else_watches(any_loop):
    early = fork(lambda: 1)
    await_zombie(early)
    orphans = {}
    Orphans(any_loop, lambda _, pid, code: orphans.update({pid: code})).start()
    with pytest.raises(RuntimeError, match="only one"):
        Orphans(any_loop, nothing).start()
    pid, release = held_child(3)
    watched = watch(any_loop, pid)
    release()
    late = fork(lambda: 2)
    run_until(any_loop, lambda: watched and len(orphans) == 2)
    assert (orphans, watched) == ({early: 1, late: 2}, [3])


def test_a_subreaper_gets_its_grandchildren_until_it_stops(any_loop):
    codes = []
    orphans = Orphans(any_loop, lambda _, pid, code: codes.append(code)).start(subreaper=True)

    def orphan():
        parent = os.getpid()

        def outlive():
            while os.getppid() == parent:
                time.sleep(0.001)
            return 9

        fork(outlive)

    parent = fork(orphan)
    watch(any_loop, parent)
    run_until(any_loop, lambda: codes == [9])
    orphans.stop()
    assert exit_code(fork(orphan)) == 0
    assert not has_children()
