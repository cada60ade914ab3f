import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from reactor.service import PIPE, Process
from reactor.service._process.terminal import jobs_of
from tests.helpers import nothing, run_until


def on_terminal(loop, argv, **options):
    output = bytearray()
    process = Process(loop, argv, nothing, pty=True, **options)
    process.terminal.read_chunks(lambda _, data: output.extend(data))
    return process, output


def test_cat_is_never_hung_up_on(loop):
    cats = [on_terminal(loop, ["cat"])[0] for _ in range(40)]
    for cat in cats:
        cat.terminal.write(b"line\n\x04")
    loop.run()
    assert {cat.returncode for cat in cats} == {0}


def test_a_program_that_closes_its_streams_goes_on(loop):
    script = "exec </dev/null >/dev/null 2>&1; echo closed >/dev/tty; read word </dev/tty; exit $word"
    process, output = on_terminal(loop, ["sh", "-c", script])
    run_until(loop, lambda: b"\n" in output)
    loop.run_once(0)
    process.terminal.write(b"7\n")
    loop.run()
    assert process.returncode == 7


def test_closing_the_terminal_hangs_up(loop):
    process, _ = on_terminal(loop, ["sleep", "60"])
    process.terminal.close()
    loop.run()
    assert process.returncode == -signal.SIGHUP
    process.resize(1, 1)


@pytest.mark.parametrize(("size", "shown"), [(None, b"24 80"), ((50, 132), b"50 132")])
def test_it_has_its_size_from_the_start_until_it_is_resized(loop, size, shown):
    process, output = on_terminal(loop, ["sh", "-c", "stty size; read _; stty size"], terminal_size=size)
    run_until(loop, lambda: b"\n" in output)
    process.resize(3, 4)
    process.terminal.write(b"\n")
    loop.run()
    assert output == shown + b"\r\n\r\n3 4\r\n"


@pytest.mark.parametrize(
    "options",
    [{"terminal_size": (1, 1)}, {"pty": True, "terminal_size": (-1, 1)}, {"pty": True, "stdin": PIPE}],
)
def test_options_that_do_not_fit_a_terminal_are_refused(loop, options):
    with pytest.raises(ValueError, match=r"pty=True|65535"):
        Process(loop, ["true"], nothing, **options)


def test_backspace_erases_a_whole_character(loop):
    process, _ = on_terminal(loop, ["head", "-n1"], stdout=PIPE)
    lines = []
    process.stdout.read_lines(lambda _, line: lines.append(line))
    process.terminal.write("<\N{EURO SIGN}\x7f>\n".encode())
    loop.run()
    assert lines == [b"<>\n"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change the user")
def test_it_belongs_to_the_programs_user(loop):
    argv = ["sh", "-c", 'id -G >"$(tty)"']
    _, output = on_terminal(loop, argv, user=65534, group=65534, extra_groups=[], cwd="/")
    loop.run()
    assert output == b"65534\r\n"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("argv", [["sh", "-i"], ["bash", "--norc", "-i"]])
def test_terminating_a_shell_ends_its_jobs(loop, argv):
    assert shutil.which(argv[0])
    shell, output = on_terminal(loop, argv, env={"PATH": os.defpath, "TERM": "dumb", "HISTFILE": ""})
    shell.terminal.write(b"sh -c 'echo job=$$; exec sleep 60' &\n")
    run_until(loop, lambda: re.search(rb"job=\d+\r", output))
    job, left = int(re.search(rb"job=(\d+)", output)[1]), []
    shell.terminate(kill_after=None, on_stopped=lambda _: left.append(is_running(job)))
    run_until(loop, lambda: left)
    assert left == [False]


def test_a_job_that_is_being_reaped_is_not_signalled(loop):
    """For that moment its group is -1 in /proc, which killpg refuses."""
    shell, output = on_terminal(loop, ["sh", "-c", "echo on; while :; do /bin/true & /bin/true; wait; done"])
    run_until(loop, lambda: output)
    found, end = set(), time.monotonic() + 1.5
    while time.monotonic() < end:
        found |= jobs_of(shell.pid)
    shell.terminate()
    loop.run()
    assert found == set()
