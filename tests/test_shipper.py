"""The real examples/shipper.py, against an upstream on loopback."""

import asyncio
import json
import os
import random
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from subprocess import PIPE
from urllib.parse import quote, unquote

import pytest

import reactor.aio
from reactor.service.aio import Datagram, Listener, Process, Tail
from tests import certificates
from tests.helpers import ROOT, WAIT, signal_set

COMMAND = [sys.executable, "-W", "error", ROOT / "examples" / "shipper.py"]
WINDOW = 2000  # The shipper's.
WATCHED = {signal.SIGHUP, signal.SIGTERM}


def line(number):
    return b"line %d\n" % number


def spooled(name):
    return name.encode() * 3000


class Scene:
    """The shipper's surroundings. The upstream serves one connection at a time, and checks each record."""

    def __init__(self, folder):
        self.folder, self.log, self.settings = folder, folder / "logs" / "app.log", folder / "shipper.toml"
        self.spool, self.state = folder / "spool", folder / "state"
        for each in (self.log.parent, self.spool, self.state):
            each.mkdir()
        certificates.issued()[0].cert_pem.write_to_path(folder / "ca.pem")
        # Bound for good, so that nothing else can get the port while the upstream is down.
        self.port = socket.socket()
        self.port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.port.bind(("127.0.0.1", 0))
        self.configure()
        self.written = self.rotations = self.repeats = self.connections = 0
        self.arrived = self.answered = 0  # How many lines, from the first.
        self.saved = None  # The line that the next connection must begin with, if that is known.
        self.others = Counter()  # The records of any other source than the log.
        self.answering, self.progress = asyncio.Event(), asyncio.Event()
        self.answering.set()

    def configure(self, **changes):
        settings = {
            "upstream": ["localhost", self.port.getsockname()[1]],  # A name, which takes a thread.
            "authority": self.folder / "ca.pem",
            "logs": [self.log],
            "spool": self.spool,
            "state": self.state,
        } | changes
        self.settings.write_text(
            "".join(f"{k} = {json.dumps(v, default=str)}\n" for k, v in settings.items())
        )

    def write(self, count):
        with open(self.log, "ab") as file:
            file.writelines(map(line, range(self.written, self.written + count)))
        self.written += count

    def rotate(self):
        for age in range(self.rotations, 0, -1):
            Path(f"{self.log}.{age}").rename(f"{self.log}.{age + 1}")
        self.log.rename(f"{self.log}.1")
        self.log.touch()
        self.rotations += 1

    def shipper(self, **options):
        environment = os.environ | {"NOTIFY_SOCKET": f"{self.folder}/notify"}
        return Process([*COMMAND, self.settings], env=environment, kill_after=3 * WAIT, **options)

    async def until(self, holds):
        async with asyncio.timeout(3 * WAIT):
            while not holds():
                self.progress.clear()
                await self.progress.wait()

    async def serve(self):
        context = certificates.contexts()[0]
        async with Listener(self.port.getsockname(), ssl=context, reuse_port=True) as listener:
            async for stream in listener:
                self.connections += 1
                with suppress(OSError, EOFError):
                    async with stream:
                        await self.converse(stream)

    async def converse(self, stream):
        expected, unanswered, log = None, asyncio.Queue(), quote(str(self.log)).encode()
        answering = asyncio.create_task(self.answer(stream, unanswered))
        try:
            while (header := await stream.read_line()).endswith(b"\n"):
                size, source = header.split()
                if len(data := await stream.read_exactly(int(size))) < int(size):
                    break
                if source == log:
                    if expected is None:
                        expected = self.check_resumption(int(data.split()[1]))
                    assert data == line(expected)
                    self.repeats += expected < self.arrived
                    expected += 1
                    self.arrived = max(self.arrived, expected)
                else:
                    self.others[Path(unquote(source)).name, data] += 1
                unanswered.put_nowait(expected or 0)
                self.progress.set()
        finally:
            answering.cancel()

    async def answer(self, stream, unanswered):
        with suppress(OSError):
            while True:
                numbers = [await unanswered.get()]
                await self.answering.wait()
                numbers += [unanswered.get_nowait() for _ in range(unanswered.qsize())]
                self.answered = max(self.answered, *numbers)
                await stream.send(b"ok\n" * len(numbers))

    def check_resumption(self, first):
        assert first <= self.answered, "a line was skipped that had not been answered"
        assert first >= self.arrived - WINDOW, "more was repeated than can wait for an answer"
        assert self.saved in (None, first), "it did not go on from what it had saved"
        self.saved = None
        return first

    async def first_unsaved(self):
        """The number of the line after the saved position. There must be one."""
        saved = [each.read_text() for each in self.state.glob(sha256(bytes(self.log)).hexdigest())]
        async with Tail(self.log, from_start=True, position=saved[0] if saved else None) as tail:
            return int((await anext(tail)).split()[1])


def play(story, folder):
    async def main():
        scene = Scene(folder)
        with scene.port:
            async with Datagram(folder / "notify") as scene.systemd, asyncio.TaskGroup() as scene.group:
                scene.upstream = scene.group.create_task(scene.serve())
                await story(scene)
                scene.upstream.cancel()

    reactor.aio.run(main())


async def notified(scene):
    async with asyncio.timeout(3 * WAIT):
        return (await scene.systemd.receive())[0].split()[0].decode()


def assert_no_handler(shipper):
    status = Path(f"/proc/{shipper.pid}/status").read_text()
    assert not signal_set("SigCgt", status) & WATCHED
    assert signal_set("SigBlk", status) >= WATCHED


@pytest.mark.time_limit(240)
@pytest.mark.parametrize("seed", [1])
def test_every_line_arrives_through_rotations_stalls_restarts_and_kills(seed, tmp_path):
    rng, lives, rounds, batch, names = random.Random(seed), 10, 4, 5000, []

    async def stall(scene):
        scene.answering.clear()
        await scene.until(lambda: scene.arrived >= min(scene.written, scene.answered + WINDOW // 2))
        asyncio.get_running_loop().call_later(rng.uniform(0, 0.02), scene.answering.set)

    async def restart(scene):
        scene.upstream.cancel()
        await asyncio.wait([scene.upstream])
        scene.upstream = scene.group.create_task(scene.serve())

    async def produce(scene):
        """The spool file is written in place, and is half done while the lines are on their way."""
        names.append(name := f"file-{len(names)}")
        with open(scene.spool / name, "wb", buffering=0) as file:
            file.write(spooled(name)[:100])
            scene.write(first := rng.randrange(batch))
            if rng.random() < 0.5:
                scene.rotate()
            scene.write(batch - first)
            goal = scene.written - rng.randrange(batch)
            await scene.until(lambda: scene.arrived >= goal)
            file.write(spooled(name)[100:])

    async def story(scene):
        for life in range(lives):
            async with scene.shipper() as shipper:
                assert await notified(scene) == "READY=1"
                for turn in range(rounds):
                    await produce(scene)
                    assert_no_handler(shipper)
                    if turn == life % rounds:
                        await (stall if life % 2 else restart)(scene)
                await asyncio.sleep(rng.uniform(0, 0.01))  # The random moment.
                shipper.send_signal(signal.SIGKILL)
                assert await shipper.wait() == -signal.SIGKILL
            await restart(scene)  # So that nothing of the dead one's is still on its way.
            if life % 3 == 0:
                scene.rotate()
            scene.write(1)
            scene.saved = await scene.first_unsaved()
        async with scene.shipper() as shipper:
            await scene.until(lambda: scene.arrived == scene.written and len(scene.others) >= len(names))
        assert shipper.returncode == 0
        assert scene.arrived >= 200_000
        assert set(scene.others) == {(name, spooled(name)) for name in names}
        print(f"{scene.repeats} repeats in {scene.connections} connections, {scene.rotations} rotations")

    play(story, tmp_path)


@pytest.mark.time_limit(90)
def test_sighup_reloads_and_sigterm_drains_so_that_nothing_is_repeated(tmp_path):
    async def signal_while_unanswered(scene, shipper, signo, notice):
        scene.answering.clear()
        scene.write(100)
        await scene.until(lambda: scene.arrived == scene.written)
        assert_no_handler(shipper)
        shipper.send_signal(signo)
        assert await notified(scene) == notice
        scene.answering.set()

    async def story(scene):
        (other := tmp_path / "other.log").write_bytes(b"other\n")
        (scene.spool / ".hidden").write_bytes(b"unfinished")
        (scene.spool / "empty").touch()
        async with scene.shipper(stderr=PIPE) as shipper:
            assert await notified(scene) == "READY=1"
            await scene.until(lambda: scene.others)
            for changes in ({"authority": "/missing"}, {"logs": [scene.log, other]}):
                scene.configure(**changes)
                await signal_while_unanswered(scene, shipper, signal.SIGHUP, "RELOADING=1")
                assert await notified(scene) == "READY=1"
            assert (await shipper.stderr.read_line()).startswith(b"keeping the old settings")
            await scene.until(lambda: len(scene.others) == 2)
            await signal_while_unanswered(scene, shipper, signal.SIGTERM, "STOPPING=1")
            assert await shipper.wait() == 0
            assert await shipper.stderr.read_chunk() == b""
        scene.write(1)
        assert await scene.first_unsaved() == 300
        assert scene.repeats == 0
        assert scene.others == {("empty", b""): 1, ("other.log", b"other\n"): 1}
        assert [each.name for each in scene.spool.iterdir()] == [".hidden"]

    play(story, tmp_path)


@pytest.mark.time_limit(90)
def test_a_spool_file_that_replaces_an_unanswered_one_is_not_removed_unsent(tmp_path):
    async def story(scene):
        scene.answering.clear()
        (scene.spool / "report").write_bytes(b"first")
        async with scene.shipper():
            await scene.until(lambda: scene.others)
            (scene.spool / "report").unlink()
            with open(scene.spool / "report", "wb") as file:
                scene.answering.set()
                scene.write(WINDOW + 1)  # The last can only come once the answer has been heard.
                await scene.until(lambda: scene.arrived == scene.written)
                file.write(b"second")
            await scene.until(lambda: ("report", b"second") in scene.others)

    play(story, tmp_path)


@pytest.mark.time_limit(90)
def test_it_backs_off_while_the_upstream_is_down_and_still_heeds_sigterm(tmp_path):
    async def story(scene):
        scene.upstream.cancel()
        scene.configure(upstream=scene.port.getsockname())
        async with scene.shipper(stderr=PIPE) as shipper:
            for delay in (b"0.05", b"0.1", b"0.2"):
                assert (await shipper.stderr.read_line()).startswith(b"will retry in %s s" % delay)
        assert shipper.returncode == 0

    play(story, tmp_path)


@pytest.mark.time_limit(90)
def test_a_rotation_before_the_first_connection_loses_nothing(tmp_path):
    async def story(scene):
        scene.upstream.cancel()
        async with scene.shipper():
            assert await notified(scene) == "READY=1"
            for _ in range(2):
                scene.write(10)
                scene.rotate()
            scene.write(10)
            scene.upstream = scene.group.create_task(scene.serve())
            await scene.until(lambda: scene.arrived == 30)

    play(story, tmp_path)


@pytest.mark.time_limit(90)
def test_a_spool_file_whose_mode_changes_before_the_answer_is_removed(tmp_path):
    async def story(scene):
        scene.answering.clear()
        (report := scene.spool / "report").write_bytes(b"first")
        async with scene.shipper():
            await scene.until(lambda: scene.others)
            report.chmod(0o400)
            scene.answering.set()
        assert not report.exists()

    play(story, tmp_path)


@pytest.mark.time_limit(90)
def test_a_log_that_stops_being_a_file_does_not_end_it(tmp_path):
    async def story(scene):
        async with scene.shipper(stderr=PIPE) as shipper:
            assert await notified(scene) == "READY=1"
            scene.log.mkdir()
            shipper.send_signal(signal.SIGHUP)
            while not (await shipper.stderr.read_line()).startswith(b"will retry"):
                assert shipper.returncode is None
            scene.log.rmdir()
            scene.write(1)
            await scene.until(lambda: scene.arrived == 1)

    play(story, tmp_path)


VALID = 'upstream = ["localhost", 1]\nlogs = []\nspool = "spool"\nstate = "."\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("upstream = ", "Invalid value"),
        (VALID.replace(", 1", ""), "upstream"),
        (VALID.replace('state = "."', 'state = "missing"'), "state must name a folder"),
        (VALID.replace("[]", '["/"]'), "not a regular file"),
        (VALID.replace('"spool"', '"."'), "folder of its own"),
        (VALID.replace("[]", '["spool/app.log"]'), "folder of its own"),
        (VALID.replace("[]", '["~/app.log"]'), "not expanded"),
        (VALID.replace("[]", '["*.log"]'), "not expanded"),
        (VALID.replace("localhost", "localhost.."), "not the name of a host"),
        (VALID + 'authority = "missing.pem"', "missing.pem"),
    ],
)
def test_bad_settings_give_one_line_that_names_the_cause(text, cause, tmp_path):
    (tmp_path / "spool").mkdir()
    if text is not None:
        (tmp_path / "settings").write_text(text)
    done = subprocess.run(
        [*COMMAND, "settings"], cwd=tmp_path, capture_output=True, text=True, timeout=3 * WAIT
    )
    assert done.returncode == 1
    [message] = done.stderr.splitlines()
    assert cause in message
