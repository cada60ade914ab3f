"""Keeps the services of a TOML file running. Reloads on SIGHUP or a change, and stops on SIGTERM or SIGINT.

Each [services.NAME] table has `command`, a list, and may have `kill_after`, in seconds.
Send the line `status` to the control socket to see them.
"""

import argparse
import os
import pathlib
import re
import signal
import sys
import tomllib
from typing import Any, NamedTuple

import reactor
from reactor.service import DEVNULL, PIPE, Listener, Path, Process, Stream, systemd

FIRST_BACKOFF, LONGEST_BACKOFF = 0.25, 30.0
HEALTHY_AFTER = 10.0  # A service that ran this long starts again from the first backoff.


class Spec(NamedTuple):
    command: list[str]
    kill_after: float = 5.0


def read_specs(path: pathlib.Path) -> dict[str, Spec]:
    text = path.read_text("utf-8-sig")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:  # Quoted in ASCII, to show a no-break space or a curly quote.
        lines = [text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+),", str(error))]
        raise ValueError(" in ".join([f"not valid TOML: {error}", *map(ascii, lines[-1:])])) from None
    if list(document) != ["services"] or not isinstance(document["services"], dict):
        raise ValueError(f"expected only [services.NAME] tables, found {list(document) or 'nothing'}")
    return {name: read_spec(name, table) for name, table in document["services"].items()}


def read_spec(name: str, table: Any) -> Spec:
    if not name.isprintable() or not isinstance(table, dict):
        raise ValueError(f"service {name!r} must be a table with a printable name: [services.NAME]")
    if unknown := table.keys() - Spec._fields:
        raise ValueError(f"service {name!r} has {sorted(unknown)}, but only command and kill_after are known")
    spec = Spec([])._replace(**table)
    words = spec.command if isinstance(spec.command, list) else []
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise ValueError(f'service {name!r}: command must be a list of strings, such as ["sleep", "60"]')
    if type(spec.kill_after) not in (int, float) or not 0 <= spec.kill_after < 1e9:
        raise ValueError(f"service {name!r}: kill_after must be a number of seconds, not {spec.kill_after!r}")
    return spec


class Log:
    """Standard output. A reader that stalls costs lines, beyond 16 MiB of them, but never stops the loop."""

    stream: Stream
    dropped = 0

    def open(self, loop: reactor.Loop) -> None:
        self.stream = Stream(loop, os.dup(sys.stdout.fileno()))
        self.stream.keep_alive, self.stream.on_drain = False, self.on_drain

    def __call__(self, name: str, text: str | bytes) -> None:
        for line in os.fsencode(text).splitlines() or [b""]:
            try:
                self.stream.write(b"[%s] %s\n" % (os.fsencode(name), line))
            except (OSError, BufferError):  # Losing the log is no reason to lose the services.
                self.dropped += 1

    def on_drain(self, stream: Stream) -> None:
        if self.dropped:
            self("supervisor", f"the log's reader was too slow for {self.dropped} lines")
        self.dropped = 0

    def close(self, loop: reactor.Loop) -> None:
        self.stream.keep_alive, self.stream.idle_timeout = True, 1
        self.stream.close()
        loop.run()


log = Log()


class Service:
    """Moves toward `wanted`: a spec to keep running, or None to be stopped."""

    def __init__(self, loop: reactor.Loop, name: str) -> None:
        self.loop, self.name = loop, name
        self.wanted: Spec | None = None
        self.process: Process | None = None
        self.stopping = False
        self.restarts, self.backoff = 0, FIRST_BACKOFF
        self.restart = reactor.Timer(loop, lambda _: self.start())
        self.trial = reactor.Timer(loop, self.on_healthy)
        self.trial.keep_alive = False

    def want(self, spec: Spec | None) -> None:
        if spec == self.wanted:
            return
        self.wanted, self.backoff = spec, FIRST_BACKOFF
        self.restart.stop()
        if self.process is None:
            self.start()
        elif not self.stopping:
            self.stopping = True
            self.process.terminate(self.spec.kill_after, self.on_stopped)

    def start(self) -> None:
        if self.wanted is None:
            return
        self.spec = self.wanted
        self.trial.start(HEALTHY_AFTER)
        try:
            self.process = Process(
                self.loop, self.spec.command, self.on_exit, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
            )
        except OSError as error:
            return self.retry(f"failed: {error.strerror}")
        log("supervisor", f"{self.name} started as pid {self.process.pid}")
        for stream in (self.process.stdout, self.process.stderr):
            stream.read_lines(lambda _, line: log(self.name, line))

    def on_exit(self, process: Process, returncode: int | None) -> None:
        if self.stopping:
            return log("supervisor", f"{self.name} stopped with {returncode}")
        process.terminate(self.spec.kill_after)  # Whatever it left behind in its group.
        self.process = None
        self.retry(f"exited with {returncode}")

    def on_stopped(self, process: Process) -> None:
        self.process, self.stopping = None, False
        self.start()

    def on_healthy(self, timer: reactor.Timer) -> None:
        self.backoff = FIRST_BACKOFF

    def retry(self, what_happened: str) -> None:
        self.trial.stop()
        log("supervisor", f"{self.name} {what_happened}; restarting in {self.backoff:g} s")
        self.restart.start(self.backoff)
        self.restarts, self.backoff = self.restarts + 1, min(2 * self.backoff, LONGEST_BACKOFF)

    def status(self) -> str:
        state = (
            f"{'stopping' if self.stopping else 'running'} pid={self.process.pid}"
            if self.process
            else "waiting"
        )
        return f"{self.name} {state} restarts={self.restarts}\n"


class Supervisor:
    def __init__(self, loop: reactor.Loop, config: pathlib.Path, control: pathlib.Path) -> None:
        self.loop, self.config = loop, config
        self.services: dict[str, Service] = {}
        self.error: Exception | None = None
        for signo in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            reactor.Signal(loop, signo, self.on_signal).start().keep_alive = False
        self.watch = Path(loop, config, lambda _, change: self.reload(f"{config}: {change}")).start()
        specs = read_specs(config)
        self.listener = Listener(loop, control, self.on_client, max_connections=16)
        log.open(loop)
        log("supervisor", f"pid {os.getpid()}, control socket {control}")
        self.apply(specs)
        systemd.start_watchdog(loop)
        systemd.ready()

    def apply(self, specs: dict[str, Spec]) -> None:
        for name in specs:
            if name not in self.services:
                self.services[name] = Service(self.loop, name)
        for name, service in self.services.items():
            service.want(specs.get(name))
        self.services = {name: each for name, each in self.services.items() if each.wanted or each.process}

    def reload(self, reason: str) -> None:
        log("supervisor", f"reloading ({reason})")
        systemd.reloading()
        try:
            specs = read_specs(self.config)
        except (OSError, ValueError) as error:
            log("supervisor", f"error in {self.config}, keeping the old services: {error}")
        else:
            self.apply(specs)
        systemd.ready()

    def on_signal(self, watcher: reactor.Signal, info: reactor.SignalInfo) -> None:
        name = signal.Signals(info.signo).name
        log("supervisor", f"{name} from pid {info.pid}, uid {info.uid}")
        if info.signo != signal.SIGHUP:
            self.shut_down()
        elif self.watch.active:
            self.reload(name)

    def on_error(self, watcher: reactor.Watcher, error: Exception) -> None:
        log("supervisor", f"shutting down because of {error!r}")
        self.error = self.error or error
        self.shut_down()

    def shut_down(self) -> None:
        """The run then ends by itself, once the last process group is gone."""
        systemd.stopping()
        self.watch.stop()
        self.listener.close()
        self.apply({})

    def on_client(self, listener: Listener, stream: Stream) -> None:
        stream.limit, stream.idle_timeout, stream.keep_alive = 1024, 10, False
        stream.read_lines(self.on_command)

    def on_command(self, stream: Stream, line: bytes) -> None:
        lines = [each.status() for each in self.services.values() if each.wanted or each.process]
        stream.write(
            "".join(lines).encode() if line.strip() == b"status" else b"unknown command: try status\n"
        )
        stream.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=pathlib.Path)
    parser.add_argument("--control", type=pathlib.Path, help="the socket's path (default: CONFIG with .sock)")
    options = parser.parse_args()
    with reactor.Loop("signalfd-only") as loop:
        try:
            supervisor = Supervisor(
                loop, options.config, options.control or options.config.with_suffix(".sock")
            )
        except (OSError, ValueError) as error:
            sys.exit(f"supervisor: {options.config}: {error}")
        loop.error_handler = supervisor.on_error
        loop.run()
        log.close(loop)
    if supervisor.error:
        raise supervisor.error


if __name__ == "__main__":
    main()
