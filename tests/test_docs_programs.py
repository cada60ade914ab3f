"""The manual's longer programs, which are fenced as python3, run and do what their pages say."""

import os
import re
import socket
import subprocess
import sys

import pytest

from tests.helpers import ROOT, output_of

OUTPUTS = {
    "monitor.md": "Timer compress\n",
    "coroutines.md": "b'HELLO\\n'\n",
    "files.md": "b'one\\n'\nb'two\\n'\n",
}


def program_of(page):
    (program,) = re.findall(r"```python3\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [sys.executable, "-W", "error", "-c", program]


@pytest.mark.parametrize("page", OUTPUTS)
def test_a_program_prints_what_it_should(page, tmp_path):
    assert output_of(program_of(page), cwd=tmp_path) == OUTPUTS[page]


def test_the_tail_goes_on_from_where_it_left_off(tmp_path):
    output_of(program_of("files.md"), cwd=tmp_path)
    assert output_of(program_of("files.md"), cwd=tmp_path) == ""


def test_the_tutorials_daemon_runs_as_coroutines(tmp_path):
    os.chdir(tmp_path)
    with (
        subprocess.Popen(program_of("tutorial.md"), stdout=subprocess.PIPE, text=True) as daemon,
        socket.socket(socket.AF_UNIX) as client,
    ):
        try:
            assert daemon.stdout.readline().startswith("measuring gave")
            client.connect("diskd.sock")
            assert re.match(rb"free: \d", client.recv(99))
        finally:
            daemon.terminate()
        assert daemon.stdout.read() == f"stopped by pid {os.getpid()}\n"
    assert daemon.returncode == 0
