import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

from reactor.service import systemd
from tests.helpers import ROOT


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path):
    address = f"{tmp_path}/@n" if request.param == "path" else f"@reactor-{os.getpid()}"
    os.environ["NOTIFY_SOCKET"] = address
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.bind(address if request.param == "path" else f"\0{address[1:]}")
        yield lambda: sock.recv(4096).decode()


def test_notifications(manager):
    before = time.monotonic_ns() // 1000
    assert systemd.ready() and systemd.reloading() and systemd.status("é\nMAINPID=1") and systemd.stopping()
    assert manager() == "READY=1"
    assert (
        before <= int(manager().removeprefix("RELOADING=1\nMONOTONIC_USEC=")) <= time.monotonic_ns() // 1000
    )
    assert (manager(), manager()) == ("STATUS=é MAINPID=1", "STOPPING=1")


def test_the_watchdog_pings_at_half_the_interval_and_only_for_its_own_process(loop, manager):
    os.environ.update(WATCHDOG_USEC="60000000", WATCHDOG_PID="1")
    assert systemd.start_watchdog(loop) is None
    os.environ["WATCHDOG_PID"] = str(os.getpid())
    timer = systemd.start_watchdog(loop)
    loop.run_once()
    assert manager() == "WATCHDOG=1" and 20 < timer.remaining <= 30 and not timer.keep_alive


def test_outside_systemd_nothing_happens(loop, tmp_path, caplog):
    os.environ.pop("NOTIFY_SOCKET", None)
    os.environ.update(LISTEN_PID="1", LISTEN_FDS="2")
    assert (systemd.ready(), systemd.start_watchdog(loop), systemd.listen_fds()) == (False, None, [])
    os.environ["NOTIFY_SOCKET"] = f"{tmp_path}/gone"
    assert not systemd.ready() and "cannot notify" in caplog.text


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({"LISTEN_FDS": "two"}, "not a number"), ({"LISTEN_FDS": "1", "LISTEN_FDNAMES": "a:b"}, "2 names")],
)
def test_a_bad_environment_is_named(variables, cause):
    os.environ.update(variables, LISTEN_PID=str(os.getpid()))
    with pytest.raises(ValueError, match=cause):
        systemd.listen_fds()


ACTIVATED = """
import os, reactor
from reactor.service import Listener, systemd

[(first, _), (second, fd)] = systemd.listen_fds()

def answer(listener, stream):
    stream.write(f"{first} {second} {os.get_inheritable(fd)} {systemd.listen_fds()}".encode())
    stream.close()
    listener.close()

with reactor.Loop() as loop:
    Listener(loop, fd, answer)
    loop.run()
"""


def test_socket_activation(tmp_path):
    if not shutil.which("systemd-socket-activate"):
        pytest.skip("systemd-socket-activate is not installed")
    passed_on = [f"--setenv={name}" for name in ("LD_PRELOAD", "ASAN_OPTIONS") if name in os.environ]
    command = [
        "systemd-socket-activate",
        "-l",
        tmp_path / "a",
        "-l",
        tmp_path / "b",
        "--fdname=web:admin",
        *passed_on,
    ]
    with subprocess.Popen(
        [*command, sys.executable, "-c", ACTIVATED], stderr=subprocess.PIPE, cwd=ROOT
    ) as service:
        assert b"Listening" in service.stderr.readline() and b"Listening" in service.stderr.readline()
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(f"{tmp_path}/b")
            assert client.recv(100) == b"web admin False []"
        service.communicate()
    assert service.returncode == 0
