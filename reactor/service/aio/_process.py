"""Process for coroutines."""

import asyncio
import resource
import signal
from typing import Any, Self, Unpack

from reactor import service
from reactor.service import ProcessOptions
from reactor.service._arguments import known_options, time_limit
from reactor.service._process.process import Argv
from reactor.service.aio._pull import Changes, native_loop
from reactor.service.aio._stream import Stream


class Process:
    """Runs a program for the length of its block, in a process group of its own.

    Leaving the block, even by cancellation, sends the group SIGTERM, and SIGKILL after `kill_after` seconds,
    and waits until it has gone. A stream that is given as `PIPE` becomes the attribute of its name.
    """

    # With Any in place of None, users need not rule that out for a stream which they asked for.
    stdin: Stream | Any = None
    stdout: Stream | Any = None
    stderr: Stream | Any = None
    terminal: Stream | Any = None

    def __init__(
        self, argv: Argv, *, kill_after: float | None = 5.0, **options: Unpack[ProcessOptions]
    ) -> None:
        known_options("Process", options, ProcessOptions)
        self._argv, self._options, self._kill_after = argv, options, time_limit("kill_after", kill_after)
        self._loop, self._changes = native_loop("Process"), Changes("Process")
        self._started: service.Process | None = None
        self._has_exited = self._has_stopped = False

    async def __aenter__(self) -> Self:
        if self._started is not None:
            raise RuntimeError("a Process runs only once")
        self._started = twin = service.Process(self._loop, self._argv, self._on_exit, **self._options)
        self.stdin, self.stdout, self.stderr, self.terminal = (
            stream and Stream._around(stream)
            for stream in (twin.stdin, twin.stdout, twin.stderr, twin.terminal)
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        cancellation = None
        try:
            if not self._loop.closed:
                self._twin.terminate(self._kill_after, self._on_stopped)
            while not self._has_stopped and not self._loop.closed:
                try:
                    await self._changes.until(lambda: self._has_stopped)
                except asyncio.CancelledError as error:  # It is raised once the group has gone.
                    cancellation = error
        finally:
            if not self._has_stopped:  # The loop has closed, or Ctrl-C came, so there is no waiting.
                self._twin._signal_all(signal.SIGKILL)
            for stream in filter(None, (self.stdin, self.stdout, self.stderr, self.terminal)):
                stream.abort()
        if cancellation is not None:
            raise cancellation

    def _served(self) -> list[object]:
        return self._changes._served()

    def _on_exit(self, twin: service.Process, returncode: int | None) -> None:
        self._has_exited = True
        self._changes.announce()

    def _on_stopped(self, twin: service.Process) -> None:
        self._has_stopped = True
        self._changes.announce()

    @property
    def _twin(self) -> service.Process:
        if self._started is None:
            raise RuntimeError("a Process starts with its `async with` block")
        return self._started

    async def wait(self) -> int | None:
        """Returns the program's returncode once it has exited. Its output can still be read after that."""
        twin = self._twin
        await self._changes.until(lambda: self._has_exited)
        return twin.returncode

    def send_signal(self, signo: int) -> bool:
        """Signals the program itself, unless it has been reaped. Returns whether it did."""
        return self._twin.send_signal(signo)

    def resize(self, rows: int, columns: int) -> None:
        """Sets the size of its terminal."""
        self._twin.resize(rows, columns)

    @property
    def pid(self) -> int:
        """Also the id of its group."""
        return self._twin.pid

    @property
    def returncode(self) -> int | None:
        """Negative for a signal. It is None until the exit, and if other code reaped the program."""
        return self._twin.returncode

    @property
    def usage(self) -> resource.struct_rusage | None:
        """What the program and its reaped children used. It is None until the exit."""
        return self._twin.usage

    def __repr__(self) -> str:
        return f"<Process {self._argv!r}, not started>" if self._started is None else repr(self._started)
