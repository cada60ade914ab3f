"""The rarer paths of the engine: what watchers say of themselves, and what is refused."""

import errno
import logging
import os
import signal
import subprocess
import time
from signal import SIGCHLD, SIGTERM, SIGUSR1

import pytest

import reactor
from tests.helpers import (
    await_zombie,
    exit_code,
    fork,
    held_child,
    idle_thread,
    nothing,
    open_fds,
    python,
    run_until,
    signal_set,
)
from tests.seccomp import refuse


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"process_group": 0, "start_new_session": True}, ValueError, "cannot go with"),
        ({"extra_groups": "wheel"}, ValueError, "a list of groups"),
        ({"stdout": subprocess.STDOUT}, ValueError, "only stderr can"),
        ({"stdin": 999}, OSError, "use 999 as stdin"),
        ({"env": {"a=b": ""}}, ValueError, "name of an environment variable"),
        ({"pass_fds": [-1]}, ValueError, "must hold descriptors"),
        ({"user": "no such user"}, KeyError, "there is no user"),
        ({"user": 1.5}, TypeError, "a name or a number"),
        ({"group": -2}, ValueError, "the id of a group"),
        ({"process_group": 2**22 + 1}, PermissionError, "setting its .* failed"),
    ],
)
def test_spawn_names_a_bad_option_and_starts_nothing(loop, options, error, cause):
    before = open_fds()
    with pytest.raises(error, match=cause):
        reactor.spawn(loop, ["true"], nothing, **options)
    assert open_fds() == before
    pytest.raises(ChildProcessError, os.waitpid, -1, os.WNOHANG)


def test_a_child_cannot_be_signalled_before_it_is_watched(loop):
    with pytest.raises(RuntimeError, match=r"start\(\) the watcher first"):
        reactor.Child(loop, held_child()[0], nothing).send_signal(SIGTERM)


def test_starting_a_child_watcher_twice_reports_once(loop):
    codes, (pid, release) = [], held_child(3)
    reactor.Child(loop, pid, lambda _, code: codes.append(code)).start().start()
    release()
    loop.run()
    assert codes == [3]


def test_a_pidfd_that_other_code_closed_does_not_lose_the_exit(loop):
    signal.signal(SIGCHLD, nothing)
    codes, (pid, release), (reader, _) = [], held_child(3), os.pipe()
    before = open_fds()
    reactor.Child(loop, pid, lambda _, code: codes.append(code)).start()
    (pidfd,) = map(int, open_fds() - before)
    os.dup2(reader, pidfd)
    reactor.Io(loop, pidfd, nothing).start()
    release()
    run_until(loop, lambda: codes)
    assert codes == [3]


def test_a_popen_that_a_signal_killed_is_reported_so(loop):
    codes = []
    with subprocess.Popen(["sleep", "60"]) as process:
        reactor.Child(loop, process, lambda _, code: codes.append(code)).start()
        process.kill()
        await_zombie(process.pid)
        loop.run()
    assert codes == [-signal.SIGKILL]


def test_each_watcher_says_what_it_watches(loop, ready_pipe):
    pid, fd = held_child()[0], ready_pipe()
    assert f"(pid {pid})" in repr(reactor.Child(loop, pid, nothing).start())
    assert f"(fd {fd})" in repr(reactor.Io(loop, fd, nothing).start())
    assert "(any unwatched child)" in repr(reactor.Orphans(loop, nothing))
    assert "(each wait)" in repr(reactor.Prepare(loop, nothing))


def test_what_was_set_can_be_read_back(loop, ready_pipe):
    io = reactor.Io(loop, fd := ready_pipe(), nothing)
    io.priority, io.keep_alive = 5, False
    assert (io.fd, io.events, io.callback, io.priority, io.keep_alive) == (fd, 0, nothing, 5, False)
    assert (loop.error_handler, loop.slow_callback, loop.stall_timeout) == (None, None, None)
    loop.error_handler, loop.slow_callback, loop.stall_timeout = nothing, 0.5, 60
    assert (loop.error_handler, loop.slow_callback, loop.stall_timeout) == (nothing, 0.5, 60)


def test_values_out_of_range_are_named(loop):
    with pytest.raises(ValueError, match="from -128 to 127, not 128"):
        reactor.Timer(loop, nothing).priority = 128
    with pytest.raises(ValueError, match="stall_timeout must be above 0"):
        loop.stall_timeout = 0
    with pytest.raises(ValueError, match="clock must be"):
        reactor.Timer(loop, nothing, clock=time.CLOCK_PROCESS_CPUTIME_ID)


def test_a_descriptor_that_comes_back_under_its_number_can_be_watched_again(loop, ready_pipe):
    seen, fd = [], ready_pipe()
    first = reactor.Io(loop, fd, nothing).start()
    kept = os.dup(fd)
    os.close(fd)
    first.stop()
    os.dup2(kept, fd)
    reactor.Io(loop, fd, lambda _, events: seen.append(events)).start()
    loop.run_once(0)
    assert seen == [reactor.READ]


def test_the_loops_own_descriptors_cannot_be_watched():
    before = open_fds()
    with reactor.Loop() as loop:
        (eventfd,) = [fd for fd in open_fds() - before if "eventfd" in os.readlink(f"/proc/self/fd/{fd}")]
        with pytest.raises(ValueError, match="it is the loop's own"):
            reactor.Io(loop, int(eventfd), nothing).start()


def test_a_refusal_to_become_a_subreaper_is_named_and_leaves_room_for_another(loop):
    refuse("prctl", code=errno.EPERM)
    with pytest.raises(PermissionError, match="cannot become a subreaper"):
        reactor.Orphans(loop, nothing).start(subreaper=True)
    assert reactor.Orphans(loop, nothing).start().active


def test_a_guard_that_had_to_come_on_is_logged_once(loop, caplog):
    caplog.set_level(logging.DEBUG, "reactor")
    idle_thread()
    for _ in range(2):
        reactor.Signal(loop, SIGUSR1, nothing).start()
    assert caplog.text.count("the signal guard is on: SIGUSR1") == 1


def test_a_stand_in_left_as_the_handler_of_a_closed_loop_lets_the_signal_kill(strategy):
    def child():
        with reactor.Loop(strategy) as loop:
            reactor.Signal(loop, SIGTERM, nothing).start()
            stand_in = signal.signal(SIGTERM, nothing)
            assert repr(stand_in) == "<reactor's hold on SIGTERM>"
            idle_thread()
            signal.signal(SIGTERM, stand_in)
        signal.raise_signal(SIGTERM)

    assert exit_code(fork(child)) == -SIGTERM


def test_a_thread_that_fails_is_named_by_its_own_function():
    program = """
        import _thread, queue, sys, reactor
        reactor.reserve(15)
        reports = queue.SimpleQueue()
        sys.unraisablehook = lambda report: reports.put(f"{report.err_msg} {report.object!r}")
        _thread.start_new_thread(int, ("no number",))
        print(reports.get())
    """
    assert "<class 'int'>" in python(program)


def test_the_child_of_forkpty_has_the_programs_own_mask(loop):
    reactor.Signal(loop, SIGTERM, nothing).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGUSR1])
    pid, _ = os.forkpty()
    if not pid:
        os._exit(signal_set("SigBlk") != {SIGUSR1})
    assert exit_code(pid) == 0
