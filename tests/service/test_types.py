import os
import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT

RIGHT = """\
import reactor
from reactor.service import (
    Address, Datagram, Directory, DirectoryChange, Listener, Path, PathChange, Process, ProcessOptions,
    RunQueue, Stream, Tail, connect,
)

def on_line(tail: Tail, line: bytes) -> None: ...
def on_text(tail: Tail, line: str) -> None: ...
def on_change(path: Path, change: PathChange) -> None: ...
def on_changes(directory: Directory, changes: list[DirectoryChange]) -> None: ...
def on_data(stream: Stream, data: bytes) -> None: ...
def on_exit(process: Process, code: int | None) -> None: ...
def greet(name: str) -> None: ...
def connected(stream: Stream | None, error: BaseException | None) -> None:
    if stream is not None:
        stream.read_lines(on_data).write(b"hello")
def trusting(stream: Stream, error: BaseException | None) -> None: ...

loop = reactor.Loop()
address: Address = ("127.0.0.1", 1)
options: ProcessOptions = {"pty": True}
with Tail(loop, "log", on_line, position=None) as tail:
    greet(tail.position)
Path(loop, "file", on_change).start()
Directory(loop, ".", on_changes, completed=True).start()
Listener(loop, address, lambda listener, stream: stream.read_chunks(on_data))
Datagram(loop, address, lambda datagram, data, sender: datagram.send(data, sender))
Process(loop, ["true"], on_exit, **options)
RunQueue(loop, 1).add_process(["true"], cwd="/", run_timeout=None)
connect(loop, address, connected, timeout=None)
loop.call_later(1, greet, "you")
"""
WRONG = [
    'Tail(loop, "log", on_text)',
    'Tail(loop, "log", on_data)',
    'Path(loop, "file", on_changes)',
    "Listener(loop, address, on_data)",
    "Datagram(loop, address, lambda datagram, data, sender: datagram.sned(data))",
    "Stream(loop, 0).read_lines(on_line)",
    "tail.on_caught_up = greet",
    'Directory(loop, ".", on_changes, complete=True)',
    'Process(loop, ["true"], on_exit, ptty=True)',
    'RunQueue(loop, 1).add_process(["true"], cdw="/")',
    'reactor.spawn(loop, ["true"], print, death_singal=9)',
    "loop.call_later(1, greet, 5)",
    "loop.call_later(1, greet)",
    'connect(loop, address, lambda stream, error: stream.write(b""))',
    "connect(loop, address, trusting)",
]


@pytest.mark.time_limit(120)
def test_strict_mypy_rejects_each_mistake_and_nothing_else(tmp_path):
    lines = RIGHT.splitlines() + WRONG
    (tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--cache-dir=/dev/null"]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    done = subprocess.run(
        [*command, "program.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    rejected = {int(number) for number in re.findall(r"^program.py:(\d+): error", done.stdout, re.MULTILINE)}
    assert [lines[number - 1] for number in sorted(rejected)] == WRONG, done.stdout + done.stderr
