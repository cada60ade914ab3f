import os
import resource
import signal
import subprocess
import sys

import pytest

import reactor
from tests.core.test_children import has_children
from tests.helpers import nothing, open_fds, signal_set


def output(loop, argv, **options):
    reader, writer = os.pipe()
    reactor.spawn(loop, argv, nothing, stdout=writer, **options)
    os.close(writer)
    loop.run_once()
    with open(reader) as pipe:
        return pipe.read()


def test_the_child_has_nothing_blocked_or_ignored(any_loop):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    reactor.Signal(any_loop, signal.SIGTERM, nothing).start()
    status = output(any_loop, ["cat", "/proc/self/status"])
    assert signal_set("SigBlk", status) == set()
    assert "SigIgn:\t0000000000000000" in status


def test_environment_and_directory(loop, tmp_path):
    (tmp_path / "hello").write_text('#!/bin/sh\necho "$GREETING $PWD $HOME"')
    (tmp_path / "hello").chmod(0o755)
    env = {"GREETING": "hi", "PATH": str(tmp_path)}
    assert output(loop, ["hello"], env=env, cwd="/") == "hi / \n"
    assert output(loop, ["./hello"], env=env, cwd=tmp_path) == f"hi {tmp_path} \n"


def test_arguments_stay_text(loop):
    assert output(loop, ["printf", "%s|", "$HOME; *", "", "é"]) == "$HOME; *||é|"


def test_stdio_takes_files_and_subprocess_constants(loop, tmp_path):
    (tmp_path / "in").write_text("text\n")
    with open(tmp_path / "in") as source:
        assert output(loop, ["sh", "-c", "cat >&2"], stdin=source, stderr=subprocess.STDOUT) == "text\n"
    assert output(loop, ["readlink", "/proc/self/fd/0"], stdin=subprocess.DEVNULL) == "/dev/null\n"


def test_streams_can_be_swapped(loop, capfd):
    reactor.spawn(loop, ["sh", "-c", "echo out; echo err >&2"], nothing, stdout=2, stderr=1)
    loop.run()
    assert tuple(capfd.readouterr()) == ("err\n", "out\n")


def test_process_group_and_session(loop):
    for options, own_group, own_session in [
        ({}, False, False),
        ({"process_group": 0}, True, False),
        ({"start_new_session": True}, True, True),
    ]:
        child = reactor.spawn(loop, ["true"], nothing, **options)
        assert (os.getpgid(child.pid) == child.pid, os.getsid(child.pid) == child.pid) == (
            own_group,
            own_session,
        )


@pytest.mark.parametrize(
    ("argv", "options", "error", "cause"),
    [
        (["no-such-program"], {}, FileNotFoundError, "'no-such-program': it is not on PATH"),
        (["/no/such"], {}, FileNotFoundError, "'/no/such'"),
        (["/etc/passwd"], {}, PermissionError, "'/etc/passwd'"),
        (["true"], {"cwd": "/no/such"}, FileNotFoundError, "no such directory"),
        (["true"], {"stdout": 987}, OSError, "987 as stdout"),
        (["true"], {"stdout": subprocess.PIPE}, ValueError, "Process"),
        (["true"], {"env": {"A=B": ""}}, ValueError, "environment variable"),
        (["true", "a\0"], {}, ValueError, "null byte"),
        ("true", {}, TypeError, "list"),
        ([], {}, ValueError, "empty"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(loop, argv, options, error, cause):
    before = open_fds()
    with pytest.raises(error, match=cause):
        reactor.spawn(loop, argv, nothing, stdin=subprocess.DEVNULL, **options)
    assert (open_fds(), loop.describe(), has_children()) == (before, [], False)


def test_usage_is_what_the_kernel_adds_to_our_childrens_total(loop):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    child = reactor.spawn(loop, [sys.executable, "-c", "sum(range(10**6))"], nothing)
    assert child.usage is None
    loop.run()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    for field in ("ru_utime", "ru_stime", "ru_minflt", "ru_majflt", "ru_nvcsw", "ru_nivcsw"):
        added = getattr(after, field) - getattr(before, field)
        assert getattr(child.usage, field) == pytest.approx(added, abs=0.005 if "time" in field else 2), field


def test_a_bad_callback_starts_nothing(loop):
    with pytest.raises(TypeError, match="callable"):
        reactor.spawn(loop, ["true"], None)
    assert not has_children()


def test_a_folder_on_path_that_we_may_not_search_does_not_hide_the_cause(loop, tmp_path):
    tmp_path.chmod(0)
    options = {"user": "nobody"} if os.geteuid() == 0 else {}
    with pytest.raises(FileNotFoundError, match="not on PATH"):
        reactor.spawn(loop, ["no-such-program"], nothing, env={"PATH": str(tmp_path)}, **options)
    tmp_path.chmod(0o700)
