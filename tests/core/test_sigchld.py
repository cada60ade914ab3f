"""A loop does not take SIGCHLD unasked, and hears of exits all the same."""

import asyncio
import errno
import os
import resource
import signal
import subprocess
import textwrap
from signal import SIGCHLD

import pytest

import reactor
from reactor import aio
from tests.helpers import (
    await_zombie,
    exit_code,
    held_child,
    nothing,
    open_fds,
    python,
    run_until,
    signal_set,
    signal_state,
)
from tests.seccomp import refuse


def pidfds():
    return [fd for fd in open_fds() if "pidfd" in os.readlink(f"/proc/self/fd/{fd}")]


def watch_child(loop, process):
    codes = []
    reactor.Child(loop, process, lambda _, code: codes.append(code)).start()
    return codes


def assert_an_exit_is_heard(loop, release, codes):
    loop.run_once(0)
    release()
    run_until(loop, lambda: codes)
    assert codes == [7]


@pytest.fixture(params=["handles", "blocks"])
def program_has_sigchld(request):
    if request.param == "handles":
        signal.signal(SIGCHLD, nothing)
    else:
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGCHLD])


def test_a_child_watcher_takes_sigchld_until_the_loop_closes(loop):
    pid, release = held_child(7)
    codes = watch_child(loop, pid)
    assert not pidfds()
    assert_an_exit_is_heard(loop, release, codes)
    assert signal_set("SigBlk") == {SIGCHLD}
    loop.close()
    assert not signal_set("SigBlk")


def test_a_pidfd_serves_where_the_program_has_sigchld(any_loop, program_has_sigchld):
    before = signal_state()
    pid, release = held_child(7)
    codes = watch_child(any_loop, pid)
    assert len(pidfds()) == 1
    assert signal_state() == before
    assert_an_exit_is_heard(any_loop, release, codes)
    assert not pidfds()


def test_a_sigchld_that_the_program_blocks_stays_pending_for_it(any_loop):
    signal.pthread_sigmask(signal.SIG_BLOCK, [SIGCHLD])
    pid, release = held_child(7)
    assert_an_exit_is_heard(any_loop, release, watch_child(any_loop, pid))
    assert signal.sigwaitinfo([SIGCHLD]).si_pid == pid


def test_asyncios_children_leave_every_signal_alone(strategy):
    async def main():
        before = signal_state()
        process = await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE)
        pid, release = held_child(7)
        waiting = asyncio.create_task(aio.wait_child(pid))
        await asyncio.sleep(0)
        assert len(pidfds()) == 2
        release()
        process.kill()
        assert await process.wait() == -signal.SIGKILL
        assert await waiting == 7
        assert signal_state() == before

    aio.run(main(), signals=strategy)


def test_an_asyncio_subprocess_needs_no_pidfd_once_the_loop_holds_sigchld():
    async def main():
        reactor.spawn(aio.native_loop(), ["true"], nothing)
        process = await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE)
        assert not pidfds()
        await process.communicate(b"x")

    aio.run(main())


def test_the_programs_handler_hears_of_asyncios_children_and_of_its_own(strategy):
    async def main():
        loop, heard = asyncio.get_running_loop(), asyncio.Queue()
        signal.signal(SIGCHLD, lambda *_: loop.call_soon_threadsafe(heard.put_nowait, None))
        assert await (await asyncio.create_subprocess_exec("false")).wait() == 1
        await heard.get()
        with subprocess.Popen(["true"]):
            await heard.get()

    aio.run(main(), signals=strategy)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EPERM])
def test_the_loop_asks_where_the_kernel_refuses_pidfds(loop, program_has_sigchld, code):
    refuse("pidfd_open", code=code)
    pid, release = held_child(7)
    assert_an_exit_is_heard(loop, release, watch_child(loop, pid))
    loop.run_once(0.03)  # The last time of asking may be yet to come.
    before = loop.stats.turns
    loop.run_once(0.07)
    assert loop.stats.turns - before <= 2


def test_the_loop_asks_where_epoll_refuses_the_pidfd(loop, program_has_sigchld):
    refuse("epoll_ctl", code=errno.ENOSPC)
    pid, release = held_child(7)
    codes = watch_child(loop, pid)
    assert not pidfds()
    assert_an_exit_is_heard(loop, release, codes)


def test_the_loop_asks_where_descriptors_have_run_out(any_loop, program_has_sigchld):
    pid, release = held_child(7)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        assert_an_exit_is_heard(any_loop, release, watch_child(any_loop, pid))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_stopped_watchers_child_is_reaped_through_its_pidfd(loop, program_has_sigchld):
    pid, release = held_child(7)
    reactor.Child(loop, pid, nothing).start().stop()
    release()
    await_zombie(pid)
    loop.run_once(0)
    pytest.raises(ChildProcessError, os.waitpid, pid, 0)
    assert not pidfds()


def test_closing_the_loop_closes_its_pidfds_and_hands_the_child_back(loop, program_has_sigchld):
    pid, release = held_child(7)
    watch_child(loop, pid)
    loop.close()
    assert not pidfds()
    release()
    assert exit_code(pid) == 7


def test_a_child_that_other_code_reaps_is_reported_through_its_pidfd(loop, program_has_sigchld):
    pid, release = held_child(7)
    codes = watch_child(loop, pid)
    release()
    exit_code(pid)
    run_until(loop, lambda: codes)
    assert codes == [None]


def test_two_loops_hear_of_one_child_through_pidfds(loop, program_has_sigchld):
    pid, release = held_child(7)
    with reactor.Loop() as other:
        codes, other_codes = watch_child(loop, pid), watch_child(other, pid)
        assert_an_exit_is_heard(loop, release, codes)
        run_until(other, lambda: other_codes)
        assert other_codes == [7]
        assert not pidfds()


@pytest.mark.parametrize("has_exited", [False, True])
def test_a_handler_that_comes_after_the_watcher_loses_no_exit(any_loop, has_exited):
    pid, release = held_child(7)
    codes = watch_child(any_loop, pid)
    if has_exited:
        release()
        await_zombie(pid)
    signal.signal(SIGCHLD, nothing)
    assert_an_exit_is_heard(any_loop, nothing if has_exited else release, codes)


def test_orphans_are_reaped_after_the_program_takes_sigchld(any_loop):
    codes = []
    reactor.Orphans(any_loop, lambda _, pid, code: codes.append(code)).start()
    signal.signal(SIGCHLD, nothing)
    assert_an_exit_is_heard(any_loop, held_child(7)[1], codes)


def test_an_ignored_sigchld_hides_no_status_from_asyncio(strategy):
    async def main():
        return await (await asyncio.create_subprocess_exec("false")).wait()

    signal.signal(SIGCHLD, signal.SIG_IGN)
    assert aio.run(main(), signals=strategy) == 1
    assert SIGCHLD in signal_set("SigIgn")


def with_inherited_ignore(source):
    start = """
import signal, subprocess, reactor

def is_ignored(status=None):
    status = status or open("/proc/self/status").read()
    return bool(int(status.split("SigIgn:")[1].split()[0], 16) >> signal.SIGCHLD - 1 & 1)

assert is_ignored()
"""
    python(start + textwrap.dedent(source), preexec_fn=lambda: signal.signal(SIGCHLD, signal.SIG_IGN))


@pytest.mark.parametrize("taker", ["first", "second"])
def test_an_inherited_ignore_comes_back_when_the_last_loop_closes(taker):
    with_inherited_ignore(f"""
        for _ in range(2):
            first, second = reactor.Loop(), reactor.Loop()
            assert not is_ignored(subprocess.check_output(["cat", "/proc/self/status"], text=True))
            child = reactor.spawn({taker}, ["false"], print)
            {taker}.run()
            assert child.returncode == 1
            first.close()
            assert not is_ignored()
            second.close()
            assert is_ignored()
    """)


@pytest.mark.parametrize("start", ["held = reserve(); loop = Loop()", "loop = Loop(); held = reserve()"])
@pytest.mark.parametrize("end", [("held.release", "loop.close"), ("loop.close", "held.release")])
def test_an_inherited_ignore_comes_back_whatever_the_order_of_a_reservation_and_a_loop(start, end):
    with_inherited_ignore(f"""
        from reactor import Loop, reserve
        {start}
        {end[0]}()
        assert loop.closed or not is_ignored()
        {end[1]}()
        assert is_ignored()
    """)


@pytest.mark.parametrize("choice", ["signal.SIG_DFL", "print"])
def test_an_inherited_ignore_does_not_undo_what_the_program_chose_since(choice):
    with_inherited_ignore(f"""
        with reactor.Loop():
            signal.signal(signal.SIGCHLD, {choice})
        assert not is_ignored()
    """)
