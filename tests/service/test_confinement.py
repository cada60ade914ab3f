"""death_signal and rlimits, of spawn and of Process."""

import os
import resource
import signal

import pytest

import reactor
from reactor.service import Process
from tests.helpers import WAIT, exit_code, fork, is_readable, libc, nothing

pytestmark = pytest.mark.parametrize("start", [reactor.spawn, Process])

_BECOME_SUBREAPER = 36


@pytest.mark.parametrize("other_user", [False, True])
def test_the_program_gets_its_death_signal_when_we_die(start, other_user):
    if other_user and os.geteuid():
        pytest.skip("only root can change the user")
    options = {"user": 65534, "cwd": "/"} if other_user else {}
    libc.prctl(_BECOME_SUBREAPER, 1, 0, 0, 0)
    reader, writer = os.pipe()

    def parent():
        child = start(
            reactor.Loop(), ["sleep", "60"], nothing, stdout=writer, death_signal=signal.SIGUSR1, **options
        )
        os.write(writer, b"%d" % child.pid)
        os._exit(0)

    assert exit_code(fork(parent)) == 0
    os.close(writer)
    pid = int(os.read(reader, 20))
    assert is_readable(reader, WAIT)
    assert exit_code(pid) == -signal.SIGUSR1


def test_limits_are_the_programs_alone(loop, start):
    ours, (reader, writer) = resource.getrlimit(resource.RLIMIT_NOFILE), os.pipe()
    limits = {resource.RLIMIT_NOFILE: (20, 30), resource.RLIMIT_CORE: (0, 0)}
    start(loop, ["sh", "-c", "ulimit -Sn; ulimit -Hn; ulimit -Hc"], nothing, stdout=writer, rlimits=limits)
    loop.run()
    assert os.read(reader, 100).split() == [b"20", b"30", b"0"]
    assert resource.getrlimit(resource.RLIMIT_NOFILE) == ours


@pytest.mark.parametrize(
    "options",
    [
        {"death_signal": 1000},
        {"death_signal": "KILL"},
        {"rlimits": {resource.RLIMIT_NOFILE: (30, 20)}},
        {"rlimits": {resource.RLIMIT_NOFILE: 20}},
        {"rlimits": {resource.RLIMIT_NOFILE: (1 << 40, 1 << 40)}},
        {"rlimits": {1000: (1, 1)}},
    ],
)
def test_what_cannot_be_had_raises_and_starts_nothing(loop, start, options):
    with pytest.raises((TypeError, ValueError, OSError)):
        start(loop, ["true"], nothing, **options)
    assert not loop.describe()
