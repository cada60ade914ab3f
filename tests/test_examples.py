import signal
import socket
import subprocess
import sys

import pytest

from tests.helpers import ROOT, output_of


def example(name, *arguments):
    return [sys.executable, "-W", "error", ROOT / "examples" / name, *arguments]


def test_tour():
    output = output_of(example("tour.py"))
    events = [line.split(":")[0] for line in output.splitlines()[:5]]
    assert events == ["timer", "socket", "socket", "signal", "child"]
    for text in (
        "[timerfd]",
        "[signalfd]",
        "[eventfd]",
        "SIGHUP: blocked, no",
        "SIGCHLD: blocked, no handler",
    ):
        assert text in output


@pytest.mark.parametrize(("command", "code"), [(["sh", "-c", "exit 3"], 3), (["no-such-program"], 127)])
def test_init_exits_as_its_child_did(command, code):
    assert subprocess.run(example("init.py", *command)).returncode == code


def test_init_reaps_orphans_and_forwards_signals():
    command = example("init.py", "sh", "-c", "( (sleep 0.05; exit 4) & ); exec sleep 60")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as init:
        assert init.stderr.readline().endswith("which exited with 4\n")
        init.terminate()
    assert init.returncode == 128 + signal.SIGTERM


def test_init_as_pid_1():
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("this user may not make a pid namespace")
    done = subprocess.run(namespace + example("init.py", "sh", "-c", "kill -TERM 1; exec sleep 60"))
    assert done.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize("ending", ["terminated", "idle"])
@pytest.mark.parametrize("api", ["native", "uloop", "libevent"])
def test_one_service_written_three_ways(api, ending):
    with subprocess.Popen(example(f"echo_{api}.py"), stdout=subprocess.PIPE, text=True) as service:
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.sendto(b"hello", ("127.0.0.1", int(service.stdout.readline().split()[1])))
            assert client.recv(100) == b"hello"
        if ending == "terminated":
            service.terminate()
        assert service.stdout.read() == f"{ending}\n"
    assert service.returncode == 0
