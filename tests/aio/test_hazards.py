"""The ways in which event loops fail, in asyncio's terms."""

import asyncio
import errno
import gc
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from asyncio.subprocess import PIPE

import pytest

from reactor import aio
from tests.helpers import (
    SIGNALFD_STRATEGIES,
    STRATEGIES,
    await_zombie,
    exit_code,
    fork,
    idle_thread,
    nothing,
    on_thread,
    open_fds,
    python,
    resident_bytes,
    signal_set,
    signal_state,
    sigqueue,
)

running = asyncio.get_running_loop
# signalfd-only refuses, or warns of, what needs a handler. tests/core asserts that.
with_a_guard = pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "signalfd-only"])


def on_signal(signo):
    arrived = asyncio.Event()
    running().add_signal_handler(signo, arrived.set)
    return arrived


def has_no_children():
    return pytest.raises(ChildProcessError, os.waitpid, -1, os.WNOHANG)


# Signals


async def test_a_subprocess_inherits_no_blocked_signal(strategy):
    on_signal(signal.SIGTERM)
    child = await asyncio.create_subprocess_exec("cat", "/proc/self/status", stdout=PIPE)
    assert signal_set("SigBlk", (await child.communicate())[0].decode()) == set()
    child = await asyncio.create_subprocess_shell("exec sleep 60")
    child.terminate()
    assert await child.wait() == -signal.SIGTERM


@pytest.mark.parametrize("strategy", ["signalfd-only"])
async def test_signalfd_only_warns_of_a_subprocess_that_our_launcher_cannot_start(strategy):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, nothing)
    with pytest.warns(RuntimeWarning, match="SIGTERM blocked"):
        child = await asyncio.create_subprocess_exec("false", preexec_fn=nothing)
    assert await child.wait() == 1 and signal.SIGCHLD not in signal_set("SigCgt")


@with_a_guard
async def test_an_older_thread_is_not_fatal(strategy):
    idle_thread()
    terminated = on_signal(signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)
    await terminated.wait()


async def test_no_signal_is_lost_as_a_subprocess_starts():
    with aio.signals(signal.SIGRTMIN) as stream:
        for value in range(100):
            sigqueue(os.getpid(), signal.SIGRTMIN, value)
        await (await asyncio.create_subprocess_exec("true")).wait()
        assert aio.native_loop().signals == "signalfd"
        assert [(await anext(stream)).value for _ in range(100)] == list(range(100))


async def test_sigterm_survives_a_flood_of_calls_and_signals(strategy):
    loop, terminated = running(), on_signal(signal.SIGTERM)
    on_signal(signal.SIGUSR1)
    on_thread(lambda: [loop.call_soon_threadsafe(nothing) for _ in range(5000)])
    for _ in range(80_000):
        os.kill(os.getpid(), signal.SIGUSR1)
    os.kill(os.getpid(), signal.SIGTERM)
    await terminated.wait()


async def test_an_unread_stream_is_bounded_and_keeps_each_distinct_signal():
    with aio.signals(signal.SIGRTMIN, signal.SIGTERM) as stream:
        for value in range(70_000):
            sigqueue(os.getpid(), signal.SIGRTMIN, value)
            await asyncio.sleep(0)
        terminated = on_signal(signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
        await terminated.wait()
        signos = [(await anext(stream)).signo for _ in range(65_537)]
    assert signos.index(signal.SIGTERM) == 65_536


@pytest.mark.parametrize("strategy", SIGNALFD_STRATEGIES)
async def test_real_time_signals_keep_their_values_and_order(strategy):
    with aio.signals(signal.SIGRTMIN) as stream:
        for value in range(10_000):
            sigqueue(os.getpid(), signal.SIGRTMIN, value)
        assert [(await anext(stream)).value for _ in range(10_000)] == list(range(10_000))


async def test_a_forked_childs_signal_is_its_own(strategy):
    terminated = on_signal(signal.SIGTERM)
    pid = fork(lambda: time.sleep(60))
    os.kill(pid, signal.SIGTERM)
    assert await aio.wait_child(pid) == -signal.SIGTERM
    assert not terminated.is_set()


async def test_removing_a_handler_with_its_signal_pending(strategy):
    signal.signal(signal.SIGTERM, earlier := lambda *_: pytest.fail("the pending signal got through"))
    before, terminated = signal_state(), on_signal(signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)
    assert running().remove_signal_handler(signal.SIGTERM)
    await asyncio.sleep(0.001)
    assert not terminated.is_set()
    assert signal_state() == before and signal.getsignal(signal.SIGTERM) is earlier


async def test_an_ignored_or_blocked_signal_can_be_handled(strategy):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    for signo in (signal.SIGHUP, signal.SIGUSR1):
        arrived = on_signal(signo)
        os.kill(os.getpid(), signo)
        await arrived.wait()


async def test_a_library_may_save_and_restore_the_handler(strategy):
    terminated = on_signal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, nothing))
    os.kill(os.getpid(), signal.SIGTERM)
    await terminated.wait()


@pytest.mark.parametrize(("stuck", "ending"), [(False, "cancelled\n"), (True, "")])
def test_ctrl_c_is_as_in_asyncio_run(stuck, ending):
    program = """
        import asyncio, os, signal, sys, time, reactor.aio

        async def main(stuck):
            os.system("(sleep 0.05; kill -INT %d) &" % os.getpid())
            if stuck:
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(60)
            try:
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                print("cancelled")
                raise

        try:
            reactor.aio.run(main(sys.argv[1] == "True"))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert python(program, str(stuck)) == f"{ending}interrupted\n"


@with_a_guard
def test_signals_and_subprocesses_work_off_the_main_thread(strategy):
    async def main():
        terminated = on_signal(signal.SIGTERM)
        child = await asyncio.create_subprocess_shell("kill $PPID; exit 3")
        await terminated.wait()
        return await child.wait()

    assert on_thread(lambda: aio.run(main(), signals=strategy)) == 3


# Children


@pytest.mark.time_limit(120)
async def test_children_that_exit_together_are_each_reported():
    reader, writer = os.pipe()
    commands = [f"read line; exit {number % 200}" for number in range(2000)]
    children = [await asyncio.create_subprocess_shell(command, stdin=reader) for command in commands]
    os.close(writer)
    assert [await child.wait() for child in children] == [number % 200 for number in range(2000)]
    assert has_no_children()


async def test_a_child_that_has_exited_already_is_reported():
    await_zombie(pid := fork(lambda: 5))
    assert await aio.wait_child(pid) == 5


def test_an_inherited_ignore_of_sigchld_is_undone():
    program = """
        import asyncio, reactor.aio
        async def main():
            print(await (await asyncio.create_subprocess_shell("exit 6")).wait())
        reactor.aio.run(main())
    """
    assert python(program, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)) == "6\n"


async def test_an_unwatched_popen_keeps_its_status():
    other = subprocess.Popen(["sh", "-c", "exit 7"])
    await_zombie(other.pid)
    assert await (await asyncio.create_subprocess_shell("exit 1")).wait() == 1
    assert other.wait() == 7


async def test_a_status_that_other_code_took_is_not_invented(caplog):
    child = await asyncio.create_subprocess_exec("sleep", "60")
    child.kill()
    assert exit_code(child.pid) == -signal.SIGKILL
    child.terminate()
    assert await child.wait() == 255 and "other code reaped" in caplog.text


async def test_exit_is_reported_while_a_grandchild_holds_the_pipes_and_no_signal_follows(monkeypatch):
    child = await asyncio.create_subprocess_shell("sleep 60 & echo $!; exit 2", stdout=PIPE)
    assert await child.wait() == 2
    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", lambda *_: pytest.fail("the pid may be another process's"))
        child.terminate()
    os.kill(int(await child.stdout.readline()), signal.SIGKILL)
    assert await child.stdout.read() == b""


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("turns", range(1, 8))
async def test_cancelling_a_spawn_leaves_no_process_and_no_hang(turns, everything):
    before = open_fds()
    spawn = asyncio.create_subprocess_exec("sleep", "60", stdin=PIPE, stdout=PIPE, stderr=PIPE)
    task = asyncio.create_task(spawn)
    for _ in range(turns):
        await asyncio.sleep(0)
    assert not task.done()
    for victim in asyncio.all_tasks() - {asyncio.current_task()} if everything else [task]:
        victim.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    del task, spawn, victim
    gc.collect()
    assert has_no_children() and open_fds() == before


async def test_a_long_line_and_an_unfinished_one_arrive_before_the_end():
    program = "import sys; sys.stdout.write('x' * 70_000 + '\\nlast')"
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", program, stdout=PIPE, limit=1 << 20)
    assert [line async for line in child.stdout] == [b"x" * 70_000 + b"\n", b"last"]
    assert await child.wait() == 0


# Timers


async def test_short_sleeps_are_never_early_nor_rounded_to_milliseconds():
    rng, taken = random.Random(1), []
    for delay in [rng.uniform(0.0002, 0.0025) for _ in range(100)] + [0.0002] * 100:
        began = time.monotonic()
        await asyncio.sleep(delay)
        taken.append(time.monotonic() - began)
        assert taken[-1] >= delay
    assert min(taken) < 0.001


async def test_timers_with_one_deadline_fire_in_order_even_when_it_has_passed():
    fired = []
    for number in range(50):
        running().call_at(0, fired.append, number)
    await asyncio.sleep(1e-9)
    assert fired == list(range(50))


async def test_a_timer_that_rearms_at_zero_shares_each_turn_with_a_reader(ready_pipe):
    calls, done = [], asyncio.Event()

    def again():
        calls.append("timer")
        running().call_later(0, again) if len(calls) < 20 else done.set()

    running().add_reader(ready_pipe(), calls.append, "reader")
    running().call_later(0, again)
    await done.wait()
    assert calls[:20] == ["reader", "timer"] * 10


async def test_a_delay_counts_from_now_and_not_from_the_start_of_the_turn():
    time.sleep(0.05)
    began = time.monotonic()
    await asyncio.sleep(0.01)
    assert time.monotonic() - began >= 0.01


@pytest.mark.time_limit(120)
async def test_cancelled_timers_take_no_memory():
    call_later, before = running().call_later, resident_bytes()
    for _ in range(10_000_000):
        call_later(60, nothing).cancel()
    assert resident_bytes() - before < 10 << 20


# Descriptors and streams


async def test_a_reader_closed_while_a_duplicate_lives_does_not_spin(ready_pipe):
    os.dup(fd := ready_pipe())
    running().add_reader(fd, os.read, fd, 1)
    os.close(fd)
    with pytest.warns(RuntimeWarning, match="read.* was stopped"):
        await asyncio.sleep(0.02)
    assert aio.native_loop().stats.turns < 20


async def test_a_reused_number_can_be_watched_and_a_closed_socket_removed(ready_pipe):
    sock, readable = socket.socket(type=socket.SOCK_DGRAM), asyncio.Event()
    running().add_reader(sock, nothing)
    sock.close()
    assert running().remove_reader(sock)
    running().add_reader(fd := os.eventfd(0), nothing)
    os.dup2(ready_pipe(), fd)
    with pytest.warns(RuntimeWarning, match="closed while being watched"):
        running().add_reader(fd, readable.set)
    await readable.wait()


async def test_what_cannot_be_watched_is_named():
    with open(__file__) as file:
        pytest.raises(PermissionError, running().add_reader, file, nothing).match("regular files")
        closed = file.fileno()
    pytest.raises(OSError, running().add_reader, closed, nothing).match("it is closed")
    pytest.raises(ValueError, running().add_writer, -1, nothing).match("fd -1")
    assert not running().remove_reader(closed)


async def test_a_server_out_of_descriptors_reports_once_and_resumes(reports):
    served = asyncio.Queue()
    async with await asyncio.start_server(lambda _, writer: served.put_nowait(writer), "127.0.0.1") as server:
        with socket.create_connection(server.sockets[0].getsockname()):
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            try:
                await asyncio.sleep(0.25)  # Long enough for two more attempts.
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            assert len(aio.native_loop().describe()) == 2  # One retry, and the test's time limit.
            assert reports.pop()["exception"].errno == errno.EMFILE
            (await served.get()).close()


def test_an_event_loop_that_cannot_be_made_leaves_nothing():
    before, limits = open_fds(), resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(first_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (first_free + 1, limits[1]))
    try:
        pytest.raises(OSError, aio.new_event_loop).match(os.strerror(errno.EMFILE))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    gc.collect()
    assert open_fds() == before


async def test_a_peer_that_never_reads_or_never_ends_its_line():
    (reader, idle), (_, writer) = [await asyncio.open_connection(sock=sock) for sock in socket.socketpair()]
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.1):
            while True:
                writer.write(bytes(10_000))
                await writer.drain()
    assert writer.transport.get_write_buffer_size() < 100_000
    with pytest.raises(ValueError, match="limit"):
        await reader.readline()
    writer.transport.abort()
    idle.close()
