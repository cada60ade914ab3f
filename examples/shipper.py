"""Ships logs and a spool folder over TLS, and loses nothing: `python shipper.py shipper.toml`.

    upstream = ["logs.example.org", 6514]
    authority = "ca.pem"
    logs = ["/var/log/app.log"]
    spool = "/var/spool/shipper"
    state = "/var/lib/shipper"

Each record is a line with its length and its source, and then its bytes. The upstream answers each with a
line. A position is saved, and a spool file removed, only after that answer, so a crash can repeat records but
not lose them. Give each spool file a name of its own. Hidden and unreadable ones are left alone.
"""

import asyncio
import hashlib
import os
import signal
import ssl
import sys
import tomllib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import reactor.aio
from reactor.service import systemd
from reactor.service.aio import Directory, Stream, Tail, connect

WINDOW = 2000  # The most records that wait for an answer.
DRAIN_SECONDS = 10


class Session:
    """One connection. The next begins again from what has been saved."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.turn = stream, asyncio.Lock()
        self.unanswered: asyncio.Queue[tuple[Path, Callable[[], object]]] = asyncio.Queue(WINDOW)

    async def send(self, source: Path, data: bytes, commit: Callable[[], object]) -> None:
        async with self.turn:  # So that the queue has the order of the stream.
            if self.unanswered.full():
                await self.unanswered.join()
            await self.stream.send(b"%d %s\n%s" % (len(data), quote(bytes(source)).encode(), data))
            self.unanswered.put_nowait((source, commit))

    async def follow(self, log: Path, saved: Path) -> None:
        async with Tail(log, position=saved.read_text()) as tail:
            async for line in tail:
                await self.send(log, line, partial(save, saved, tail.position))

    async def empty(self, spool: Path) -> None:
        async with Directory(spool, completed=True, existing=True, exclude=lambda n: n[0] == ".") as changes:
            async for change, name in changes:
                if change == "completed" and (file := spool / name).is_file() and os.access(file, os.R_OK):
                    commit = partial(remove, file, version_of(file))
                    await self.send(file, file.read_bytes(), commit)

    async def hear_answers(self) -> None:
        while answers := await self.stream.read_chunk():
            if (count := answers.count(b"\n")) > self.unanswered.qsize():
                raise ConnectionError("the upstream has answered more than was sent")
            answered = [self.unanswered.get_nowait() for _ in range(count)]
            for commit in dict(answered).values():  # Each source's latest covers its earlier ones.
                commit()
            for _ in answered:
                self.unanswered.task_done()
        raise ConnectionResetError("the upstream has closed the connection")


def save(path: Path, position: str) -> None:
    with open(f"{path}.new", "w") as file:
        file.write(position)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


def version_of(file: Path) -> object:
    return attrgetter("st_ino", "st_size", "st_mtime_ns")(file.stat())


def remove(file: Path, sent: object) -> None:
    with suppress(FileNotFoundError):
        if version_of(file) == sent:  # If not, it holds what has yet to be sent.
            file.unlink()


async def ship(config: dict[str, Any], leaving: asyncio.Event) -> None:
    delay, clock = 0.0, asyncio.get_running_loop().time
    while not leaving.is_set():
        began = clock()
        try:
            stream = await connect(tuple(config["upstream"]), ssl=config["tls"])
            async with stream, asyncio.TaskGroup() as group:
                session = Session(stream)
                hearing = group.create_task(session.hear_answers())
                sources = [group.create_task(session.empty(Path(config["spool"])))]
                sources += [group.create_task(session.follow(*each)) for each in config["saved"].items()]
                await leaving.wait()
                for source in sources:
                    source.cancel()
                await session.unanswered.join()
                hearing.cancel()
        except* (OSError, EOFError, ValueError) as failures:  # The last, if a log is not a file.
            delay = 0.05 if clock() - began > 60 else min(2 * delay or 0.05, 5)  # A long session was sound.
            print(f"will retry in {delay:g} s: {failures.exceptions[0]}", file=sys.stderr)
            with suppress(TimeoutError):
                await asyncio.wait_for(leaving.wait(), delay)


async def load(path: str) -> dict[str, Any]:
    config = tomllib.loads(Path(path).read_text("utf-8-sig"))
    match config.get("upstream"), config.get("logs"):
        case [str(host), int(port)], [*logs] if 0 < port < 65536 and all(type(log) is str for log in logs):
            pass
        case _:
            raise ValueError('it needs upstream = ["host", port] and logs = ["path", ...]')
    if not all(0 < len(label) < 64 for label in host.removesuffix(".").split(".")):
        raise ValueError(f"{host!r} is not the name of a host")
    for key in ("spool", "state"):
        if not isinstance(config.get(key), str) or not os.path.isdir(config[key]):
            raise ValueError(f"{key} must name a folder that exists")
    if unexpanded := [log for log in logs if log.startswith("~") or "*" in log]:
        raise ValueError(f"~ and * are not expanded, so write out {unexpanded[0]!r}")
    files = [Path(each).absolute() for each in (*logs, path, str(config.get("authority", path)))]
    folders = [config["state"], *(each.parent for each in files), *(each.resolve().parent for each in files)]
    if Path(config["spool"]).resolve() in {Path(each).resolve() for each in folders}:
        raise ValueError("spool must be a folder of its own, since every file in it is removed")
    try:
        config["tls"] = ssl.create_default_context(cafile=config.get("authority"))
    except (OSError, TypeError) as error:
        raise ValueError(f"cannot load the authority {config['authority']!r}: {error}") from None
    logs = files[: len(logs)]
    config["saved"] = {log: Path(config["state"], hashlib.sha256(bytes(log)).hexdigest()) for log in logs}
    for log, saved in config["saved"].items():  # A log may be rotated before the first connection.
        try:
            async with Tail(log, True, position=saved.read_text() if saved.exists() else None) as tail:
                save(saved, tail.position)
        except ValueError as error:
            raise ValueError(f"{error} (the position of {log} is in {saved})") from None
    return config


async def main(path: str) -> None:
    try:
        config = await load(path)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot start: {path}: {error}")
    with reactor.aio.signals(signal.SIGHUP, signal.SIGTERM) as signals:
        while True:
            async with asyncio.TaskGroup() as group:
                shipping = group.create_task(ship(config, leaving := asyncio.Event()))
                systemd.ready()
                is_last = (await anext(signals)).signo == signal.SIGTERM
                (systemd.stopping if is_last else systemd.reloading)()
                leaving.set()
                await asyncio.wait([shipping], timeout=DRAIN_SECONDS)
                shipping.cancel()
            if is_last:
                return
            try:
                config = await load(path)
            except (OSError, ValueError) as error:
                print(f"keeping the old settings: {path}: {error}", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: shipper.py SETTINGS.toml")
    reactor.aio.run(main(sys.argv[1]))
