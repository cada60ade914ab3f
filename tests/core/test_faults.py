"""strace makes each system call of a whole life of a loop fail, one at a time."""

import contextlib
import errno
import itertools
import os
import re
import shutil
import signal
import subprocess
import time
import warnings
from collections import Counter

import pytest

import reactor
from tests.helpers import exit_code, fork, libc, nothing, open_fds, run_until, signal_state

PR_SET_PTRACER = 0x59616D61
CREATING = ["epoll_create1", "eventfd2", "timerfd_create", "signalfd4", "socketpair", "pipe2", "openat"]
# The engine's other calls (close, kill, sigaction, sigprocmask, prctl) have none of these failures.
FAULTS = {
    "EMFILE": [*CREATING, "fcntl"],
    "ENOMEM": [*CREATING, "epoll_ctl", "epoll_wait", "epoll_pwait", "timerfd_settime", "clone", "clone3"],
    "ENOSPC": ["epoll_ctl"],
    "EINTR": ["epoll_wait", "epoll_pwait", "read", "write", "waitid", "wait4", "rt_sigtimedwait", "openat"],
}


@contextlib.contextmanager
def failing(call, error, when, log):
    libc.prctl(PR_SET_PTRACER, os.getpid(), 0, 0, 0)
    # With `?`, a call that this architecture lacks is no error.
    rules = [f"-etrace=?{call}", f"-einject=?{call}:error={error}:when={when}"]
    with subprocess.Popen(
        ["strace", *rules, "-o", log, f"-p{os.getpid()}"], stderr=subprocess.PIPE
    ) as strace:
        try:
            assert b"attached" in strace.stderr.readline()
            yield
        finally:
            strace.terminate()


def live(strategy, error, ready, doomed):
    """Each step may fail once, with a clear error. It must then work, and every event must arrive once."""
    seen = []

    def step(action):
        try:
            return action()
        except (OSError, RuntimeError) as failure:
            assert error != "EINTR"
            assert re.search(
                f"cannot .*: .*({os.strerror(getattr(errno, error))}|max_user_watches)", str(failure)
            )
        return action()

    def note(event):
        return lambda *_: seen.append(event)

    def until(*events):
        step(lambda: run_until(loop, lambda: len(seen) >= len(events)))
        assert Counter(seen) == Counter(events)
        seen.clear()

    with step(lambda: reactor.Loop(strategy)) as loop:
        step(loop.fileno)
        io = reactor.Io(loop, ready, note("io"))
        step(lambda: io.start(reactor.READ | reactor.EDGE))
        until("io")
        second = reactor.Io(loop, ready, note("second"))
        step(lambda: second.start(reactor.WRITE | reactor.EDGE))
        until("io", "second")
        step(second.stop)
        step(io.stop)

        for clock in (time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME):
            timer = step(lambda clock=clock: reactor.Timer(loop, note("timer"), clock=clock))
            step(lambda timer=timer: timer.start(0.002))
            until("timer")
        step(lambda: loop.call_soon_threadsafe(note("call")))
        until("call")

        watcher = step(reactor.Signal(loop, signal.SIGUSR1, note("signal")).start)
        signal.raise_signal(signal.SIGUSR1)
        until("signal")
        signal.raise_signal(signal.SIGUSR1)
        step(watcher.stop)

        argv = ["sh", "-c", "exit 3"]
        step(lambda: reactor.spawn(loop, argv, lambda _, code: seen.append(code), stdin=subprocess.DEVNULL))
        until(3)

        forgotten = step(reactor.Io(loop, doomed, nothing).start)
        os.close(doomed)  # Its duplicate keeps it in the epoll set, which has to be rebuilt.
        with warnings.catch_warnings(action="ignore"):
            while forgotten.active:
                step(lambda: loop.run_once(0))
        step(io.start)
        until("io")


def survives(strategy, call, error, when, log):
    ready, duplicate = os.eventfd(1), os.eventfd(1)
    before = open_fds(), signal_state()
    doomed = os.dup(duplicate)
    with failing(call, error, when, log):
        live(strategy, error, ready, doomed)
    assert (open_fds(), signal_state()) == before
    pytest.raises(ChildProcessError, os.waitpid, -1, os.WNOHANG)


@pytest.mark.time_limit(120)
@pytest.mark.parametrize("error", FAULTS)
def test_a_failed_call_is_explained_leaks_nothing_and_leaves_the_loop_usable(strategy, error, tmp_path):
    if not shutil.which("strace") or subprocess.run(["strace", "-o", os.devnull, "true"]).returncode:
        pytest.skip("strace is not installed, or may not trace")
    log, injected = tmp_path / "strace.log", 0
    for call in FAULTS[error]:
        for when in itertools.count(1):
            code = exit_code(fork(lambda call=call, when=when: survives(strategy, call, error, when, log)))
            assert code == 0, f"{call} number {when}:\n{log.read_text()}"
            if "(INJECTED)" not in log.read_text():
                break
            injected += 1
    assert injected >= 8
