import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import reactor.service
from tests.helpers import ROOT, WAIT, nothing, run_until, signal_set
from tests.isolation import pidfd_open

COMMAND = [sys.executable, ROOT / "examples" / "supervisor.py"]


def service(name, script, extra=""):
    return f"[services.{name}]\ncommand = {json.dumps(['sh', '-c', script])}\n{extra}\n"


class Supervisor(subprocess.Popen):
    def expect(self, pattern):
        for line in self.stdout:
            if match := re.search(pattern, line):
                return match
        pytest.fail(f"the log ended without {pattern!r}")


@pytest.fixture
def start(tmp_path):
    started = []

    def start(text):
        (tmp_path / "services.toml").write_text(text)
        started.append(
            Supervisor([*COMMAND, "services.toml"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        )
        return started[0]

    yield start
    started[0].terminate()
    started[0].communicate()


def ask(tmp_path, request):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"{tmp_path}/services.sock")
        client.sendall(request)
        with client.makefile() as reply:
            return reply.read()


def test_logs_are_prefixed_and_restarts_back_off(start):
    supervisor = start(
        service("noisy", "head -c 70000 /dev/zero | tr '\\0' x; printf '\\nlast'; sleep 60 & exit 3")
    )
    for delay in ("0.25", "0.5"):
        assert len(supervisor.expect(r"^\[noisy\] (x+)$")[1]) == 70_000
        supervisor.expect(r"^\[noisy\] last$")
        assert supervisor.expect(r"noisy exited with 3; restarting in (\S+) s")[1] == delay


def test_sigterm_stops_every_group_and_kills_stragglers_with_no_handler(start, tmp_path):
    straggler = "sh -c 'trap \"\" TERM; echo $$; exec sleep 60' & wait"
    supervisor = start(
        service("a", straggler, "kill_after = 0.2") + '[services.b]\ncommand = ["no-such-program"]'
    )
    last_to_go = pidfd_open(int(supervisor.expect(r"^\[a\] (\d+)")[1]))
    assert re.fullmatch(
        r"a running pid=\d+ restarts=0\nb waiting restarts=\d+\n", ask(tmp_path, b"status\r\n")
    )
    assert "unknown" in ask(tmp_path, b"reboot\n")
    caught = signal_set("SigCgt", Path(f"/proc/{supervisor.pid}/status").read_text())
    assert not caught & {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGCHLD}
    supervisor.terminate()
    supervisor.expect(f"SIGTERM from pid {os.getpid()}")
    assert supervisor.wait() == 0 and select.select([last_to_go], [], [], WAIT)[0]
    assert not (tmp_path / "services.sock").exists()


def test_a_reload_touches_only_what_changed_and_a_bad_file_nothing(start, tmp_path):
    idle, config = "exec sleep 60", tmp_path / "services.toml"
    supervisor = start(service("same", idle) + service("changed", idle) + service("gone", idle))
    supervisor.expect("gone started")
    before = ask(tmp_path, b"status\n")
    config.write_text("[services.same]\ncommand = 'sleep 60'")
    supervisor.expect("keeping the old services: service 'same': command must be a list")
    supervisor.send_signal(signal.SIGHUP)
    supervisor.expect(f"SIGHUP from pid {os.getpid()}")
    supervisor.expect("keeping the old services")
    assert ask(tmp_path, b"status\n") == before

    text = service("same", idle) + service("changed", f"echo again; {idle}") + service("new", idle)
    (tmp_path / "edit").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "edit").replace(config)
    supervisor.expect(r"^\[changed\] again")
    after = [line for line in ask(tmp_path, b"status\n").splitlines() if " running " in line]
    assert [line.split()[0] for line in after] == ["same", "changed", "new"]
    assert after[0] in before and after[1] not in before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found nothing"),
        ("[service.a]\ncommand = ['true']", r"found \['service'\]"),
        ("[services.a]\ncommand = [true", "Unclosed array"),
        ("[services.a]\ncommand =\xa0['true']", r"line 2.*command =\\xa0"),
        ("[services.a]\ncommand = ['sleep', 5]", "list of strings"),
        ("[services.a]\ncommand = ['true']\nkill-after = 1", "kill-after"),
        ("[services.a]\ncommand = ['true']\nkill_after = '5s'", "number of seconds"),
    ],
)
def test_a_bad_file_at_the_start_is_named(tmp_path, text, cause):
    (tmp_path / "services.toml").write_text(text)
    done = subprocess.run([*COMMAND, tmp_path / "services.toml"], capture_output=True, text=True)
    assert done.returncode == 1 and re.search(cause, done.stderr) and "Traceback" not in done.stderr


def test_the_sample_file_runs(start):
    start((ROOT / "examples" / "services.toml").read_text()).expect(r"^\[flaky\] starting")


def test_a_log_that_nobody_reads_holds_up_neither_status_nor_sigterm(start, tmp_path):
    supervisor = start(service("noisy", "seq 100000; echo > done; exec sleep 60"))
    supervisor.expect("noisy started")
    with reactor.Loop() as loop:
        watch = reactor.service.Path(loop, tmp_path / "done", nothing).start()
        run_until(loop, (tmp_path / "done").exists)
        watch.stop()
    assert "running" in ask(tmp_path, b"status\n")
    supervisor.terminate()
    assert supervisor.wait() == 0


def test_the_log_can_be_a_file(tmp_path):
    (tmp_path / "services.toml").write_text(service("once", "echo hello; kill $PPID; exec sleep 60"))
    with open(tmp_path / "log", "w") as log:
        subprocess.run([*COMMAND, tmp_path / "services.toml"], stdout=log, check=True)
    assert "[once] hello\n" in (tmp_path / "log").read_text()
