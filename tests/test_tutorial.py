"""Builds the tutorial's daemon as a reader would, and runs each step."""

import os
import re
import socket
import subprocess
import sys
from textwrap import indent

import pytest

from tests.helpers import ROOT, output_of

FIRST, *ADDITIONS, TEST = re.findall(r"```py\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
WATCHERS, METHODS = "        # More watchers go here.", "    # More methods go here."


def daemon_at(step):
    program = FIRST
    for addition in ADDITIONS[: step - 1]:
        rest, _, methods = addition.partition("# Methods:\n")
        imports, _, watchers = rest.partition("# In __init__:\n")
        program = imports + program.replace(WATCHERS, indent(watchers, " " * 8) + WATCHERS)
        program = program.replace(METHODS, indent(methods, " " * 4) + METHODS)
    return program


@pytest.mark.parametrize("step", range(1, 6))
def test_each_step_runs(tmp_path, step):
    os.chdir(tmp_path)
    (tmp_path / "diskd.py").write_text(daemon_at(step))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, socket.socket(socket.AF_UNIX) as client:
        manager.bind("manager")
        os.environ["NOTIFY_SOCKET"] = str(tmp_path / "manager")
        with subprocess.Popen([sys.executable, "diskd.py"], stdout=subprocess.PIPE, text=True) as daemon:
            try:
                assert daemon.stdout.readline().startswith("measuring")
                if step >= 3:
                    client.connect("diskd.sock")
                    assert re.match(rb"free: \d" if step >= 4 else b"free: unknown", client.recv(99))
                if step >= 5:
                    assert manager.recv(99) == b"READY=1"
            finally:
                daemon.terminate()
            assert daemon.stdout.read() == (f"stopped by pid {os.getpid()}\n" if step >= 2 else "")


def test_the_readers_test_passes(tmp_path):
    (tmp_path / "diskd.py").write_text(daemon_at(5))
    (tmp_path / "test_diskd.py").write_text(TEST)
    assert "1 passed" in output_of([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path)
