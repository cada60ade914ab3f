import queue
import select
import signal
import sys
import time

import pytest

from reactor.service import PIPE, STDOUT, Process, RunQueue
from tests.helpers import WAIT, await_zombie, nothing, open_fds, run_until
from tests.isolation import pidfd_open


def shell(loop, script, log, **options):
    process = Process(loop, ["sh", "-c", script], lambda _, code: log.append(code), stdout=PIPE, **options)
    process.stdout.read_lines(lambda _, line: log.append(line))
    return process


def test_a_long_line_and_an_unfinished_one_come_before_the_end(any_loop):
    log, program = [], "import sys; sys.stdout.write('x' * 70_000 + '\\nlast')"
    process = Process(any_loop, [sys.executable, "-c", program], lambda *_: log.append("exit"), stdout=PIPE)
    process.stdout.read_lines(lambda _, line: log.append(len(line)))
    process.stdout.on_eof = lambda stream: (log.append("eof"), stream.close())
    any_loop.run()
    assert log == [70_001, 4, "eof", "exit"]


def test_all_three_streams(loop):
    log, errors, before = [], [], open_fds()
    process = shell(loop, "tr a-z A-Z; echo oops >&2; exit 3", log, stdin=PIPE, stderr=PIPE)
    process.stderr.read_chunks(lambda _, data: errors.append(data))
    process.stdin.write(b"line\n" * 50_000)
    process.stdin.close()
    loop.run()
    assert (log, errors, open_fds()) == ([b"LINE\n"] * 50_000 + [3], [b"oops\n"], before)


def test_the_exit_is_reported_though_a_grandchild_holds_the_pipe(loop):
    log = []
    process = shell(loop, "sleep 60 & printf unfinished >&2", log, stderr=STDOUT)
    loop.run()
    assert log == [b"unfinished", 0] and not process.stdout.closed
    process.terminate(0)
    run_until(loop, lambda: process.stdout.closed)


def test_output_that_was_paused_at_the_exit_is_not_lost(loop):
    log = []
    process = shell(loop, "echo late", log)
    process.stdout.pause_reading()
    loop.run()
    process.stdout.resume_reading()
    loop.run()
    assert log == [0, b"late\n"]


@pytest.mark.parametrize(
    ("script", "code", "waits"),
    [
        ("echo $$; exec sleep 60", -15, False),
        ("echo $$; kill -STOP $$", -15, False),
        ("trap '' TERM; echo $$; exec sleep 60", -9, True),
        ("sh -c 'trap \"\" TERM; echo $$; exec sleep 60' & wait", -15, True),
    ],
)
def test_terminate_ends_the_whole_group_by_the_deadline(loop, script, code, waits):
    log = []
    process = shell(loop, script, log)
    run_until(loop, lambda: log)
    last_to_go, started = pidfd_open(int(log.pop())), time.monotonic()
    process.terminate(3600)
    process.terminate(0.1 if waits else 7200, lambda _: log.append("stopped"))
    loop.run()
    assert log == [code, "stopped"] and select.select([last_to_go], [], [], WAIT)[0]
    assert time.monotonic() - started >= 0.1 * waits
    assert not process.send_signal(signal.SIGTERM)
    process.stdout.close()


def test_a_program_that_cannot_start_leaves_no_pipe(loop):
    before = open_fds()
    with pytest.raises(FileNotFoundError):
        Process(loop, ["no-such-program"], nothing, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    assert open_fds() == before


def test_a_run_queue_keeps_to_its_limit_and_order(loop):
    log, peaks = [], []
    tasks = RunQueue(loop, 3, on_empty=lambda _: log.append("empty"))

    def start(task, number):
        log.append(number)
        peaks.append(tasks.running)
        loop.call_soon(task.complete)

    added = [tasks.add(lambda task, number=number: start(task, number)) for number in range(10)]
    added[4].cancel()
    assert (tasks.waiting, tasks.running) == (9, 0)
    loop.run()
    assert log == [0, 1, 2, 3, 5, 6, 7, 8, 9, "empty"] and max(peaks) == 3


def test_a_task_that_overruns_is_cancelled_and_then_given_up(loop):
    log, tasks = [], RunQueue(loop, 1)
    stubborn = tasks.add(
        nothing, cancel=lambda task: log.append(task.state), run_timeout=0.01, cancel_timeout=0.01
    )
    tasks.add(lambda task: (log.append(stubborn.state), task.complete()))
    loop.run()
    assert log == ["cancelling", "done"] and stubborn.timed_out and stubborn.cancelled


def test_queued_processes_succeed_fail_or_are_killed(loop):
    done, lines, tasks = [], [], RunQueue(loop, 1)

    def cancel_when_ready(task):
        task.process.stdout.read_lines(lambda _, line: (lines.append(line), task.cancel()))

    stubborn = ["sh", "-c", "trap '' TERM; echo ready; exec sleep 60"]
    tasks.add_process(["sh", "-c", "exit 3"], on_done=done.append)
    tasks.add_process(["no-such-program"], on_done=done.append)
    tasks.add_process(["sleep", "60"], on_done=done.append, run_timeout=0.02)
    tasks.add_process(
        stubborn, on_start=cancel_when_ready, on_done=done.append, cancel_timeout=0.02, stdout=PIPE
    )
    loop.run()
    assert [task.process and task.process.returncode for task in done] == [3, None, -15, -9]
    assert [task.timed_out for task in done] == [False, False, True, False]
    assert isinstance(done[1].error, FileNotFoundError) and lines == [b"ready\n"]


def test_an_error_that_no_callback_would_see_leaves_the_run_and_the_queue_goes_on(loop):
    tasks = RunQueue(loop, 2, max_waiting=2)
    tasks.add(lambda _: 1 / 0)
    second = tasks.add(nothing)
    pytest.raises(queue.Full, tasks.add, nothing)
    pytest.raises(ZeroDivisionError, loop.run)
    loop.run_once()
    assert second.state == "running"
    tasks.cancel_all()
    loop.run()
    assert second.state == "done"


def test_input_that_the_program_never_took_is_an_error(loop):
    endings = []
    process = Process(loop, ["true"], nothing, stdin=PIPE)
    process.stdin.on_close = lambda _, error: endings.append(type(error))
    process.stdin.write(bytes(1_000_000))
    process.stdin.close()
    loop.run()
    assert endings == [BrokenPipeError]


def test_the_output_comes_before_the_exit_though_its_callback_raises(loop):
    log, loop.error_handler = [], nothing
    process = shell(loop, "echo 1; echo 2", log)
    process.stdout.read_lines(lambda _, line: (log.append(line), 1 / 0))
    await_zombie(process.pid)
    loop.run()
    assert log == [b"1\n", b"2\n", 0]
