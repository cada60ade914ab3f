"""asyncio's subprocess transport, on our launcher and our reaper."""

from __future__ import annotations

import asyncio
import io
import logging
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from reactor._core.api import (
    Child,
    Plan,
    UnobtrusiveChild,
    own_mask,
    prepare_for_child,
    start_program,
    watched_signals,
)
from reactor.aio._patches import Skipped, all_untouched, standard_class
from reactor.aio._scheduler import Scheduler
from reactor.aio._transports import posing_as

_UNKNOWN_STATUS = 255  # asyncio's own.
_RESTORED = (int(signal.SIGPIPE), int(signal.SIGXFSZ))
_WITHOUT_EFFECT = {"preexec_fn": None, "startupinfo": None, "creationflags": 0, "pipesize": -1}
_PIPE, _STDOUT = subprocess.PIPE, subprocess.STDOUT

Popen = standard_class(object, "subprocess", "Popen")
_SKIPPED = (
    Skipped(subprocess, "Popen"),
    Skipped(subprocess, "_fork_exec"),
    Skipped(Popen, "__init__"),
    Skipped(Popen, "_get_handles"),
    Skipped(Popen, "_execute_child"),
)

_log = logging.getLogger("asyncio")


def _plan(args: Any, shell: bool, options: dict[str, Any]) -> Plan | None:
    """None if it takes a real Popen: to honour an option, to refuse one, or since that is patched."""
    if not all_untouched(_SKIPPED) or (options.get("pass_fds") and not options.get("close_fds", True)):
        return None
    wanted: dict[str, Any] = {"close_fds": True}
    for name, value in options.items():
        if _WITHOUT_EFFECT.get(name, ...) != value:
            wanted[name] = value
    defaulted = _RESTORED if wanted.pop("restore_signals", True) else ()
    try:
        plan = Plan([wanted.get("executable") or "/bin/sh", "-c", args] if shell else args, **wanted)
    except (OSError, TypeError, ValueError, KeyError):
        return None
    plan.mask, plan.defaulted = (
        own_mask(),
        [*defaulted, *watched_signals()],
    )  # Those would have a handler under asyncio.
    return plan


class _Pipe:
    """Passes what happens to one of the child's pipes on to the subprocess's protocol."""

    def __init__(self, owner: SubprocessBase, number: int) -> None:
        self._owner, self._number = owner, number

    def connection_made(self, transport: object) -> None:
        pass

    def eof_received(self) -> None:
        pass

    def data_received(self, data: bytes) -> None:
        self._owner._tell("pipe_data_received", (self._number, data))

    def connection_lost(self, error: Exception | None) -> None:
        self._owner._pipes_open -= 1
        self._owner._tell("pipe_connection_lost", (self._number, error))
        self._owner._finish_if_over()

    def pause_writing(self) -> None:
        self._owner._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._owner._protocol.resume_writing()


class SubprocessBase:
    """`launch` starts it. `as_popen(args, pid)` makes a Popen of a running child, if one is asked for."""

    _is_live: bool  # It has a child, and has not been closed.
    _child: Any

    def __init__(self, loop: Scheduler, protocol: Any, as_popen: Callable[[Any, int], Any]) -> None:
        self._loop, self._protocol, self._as_popen = loop, protocol, as_popen
        self._popen: Any = None
        self._returncode: int | None = None
        self._files: list[Any] = [None, None, None]  # Our ends of its pipes.
        self._pipes: dict[int, Any] = {}
        self._pipes_open = 0
        self._untold: list[tuple[str, tuple[Any, ...]]] | None = []  # What came before connection_made.
        self._waiters: dict[asyncio.Future[int], None] = {}

    async def launch(self, args: Any, shell: bool, streams: list[Any], options: dict[str, Any]) -> None:
        self._args = args
        plan = _plan(args, shell, options)
        if plan is None or _STDOUT in streams[:2]:
            self._start_with_popen(shell, streams, options)
        else:
            self._start_with_plan(plan, streams, options)
        self._is_live = True
        if self._loop._debugging:
            _log.debug("process %r created: pid %s", args if shell else args[0], self._child.pid)
        try:
            await self._connect()
        except BaseException as error:
            self.close()
            for number, file in enumerate(self._files):
                if file is not None and number not in self._pipes:
                    file.close()
            if self._loop._usable and not isinstance(error, GeneratorExit):  # A collected task cannot wait.
                await self._wait()
            raise

    def _start_with_plan(self, plan: Plan, streams: list[Any], options: dict[str, Any]) -> None:
        argv = list(self._args) if type(self._args) is tuple else ["/bin/sh", "-c", self._args]
        self._program, self._cwd = options.get("executable") or argv[0], options.get("cwd")
        sys.audit("subprocess.Popen", self._program, argv, self._cwd, options.get("env"))
        childs_ends = []
        try:
            for number in range(3):
                if streams[number] == _PIPE:
                    reader, writer = os.pipe()
                    ours, streams[number] = (reader, writer) if number else (writer, reader)
                    childs_ends.append(streams[number])
                    self._files[number] = io.FileIO(ours, "r" if number else "w")
            self._child = start_program(
                self._loop._engine, plan, streams, self._on_exit, self._explain, UnobtrusiveChild
            )
        except BaseException:
            for file in filter(None, self._files):
                file.close()
            raise
        finally:
            for fd in childs_ends:
                os.close(fd)

    def _explain(self, plan: Plan, code: int, step: str) -> OSError:
        """As Popen would."""
        return OSError(code, os.strerror(code), {"cwd": self._cwd, "program": self._program}.get(step))

    def _start_with_popen(self, shell: bool, streams: list[Any], options: dict[str, Any]) -> None:
        prepare_for_child(self._loop._engine, False)
        named = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        self._popen = popen = subprocess.Popen(self._args, shell=shell, bufsize=0, **named, **options)
        self._files = [popen.stdin, popen.stdout, popen.stderr]
        try:
            self._child = UnobtrusiveChild(
                self._loop._engine, popen if isinstance(popen, Popen) else popen.pid, self._on_exit
            )
            self._child.start()
        except BaseException:
            with popen:
                popen.kill()
            raise

    async def _connect(self) -> None:
        loop: Any = self._loop
        self._pipes_open = 3 - self._files.count(None)
        for number, file in enumerate(self._files):
            if file is not None:
                connect = loop.connect_read_pipe if number else loop.connect_write_pipe
                self._pipes[number] = (await connect(partial(_Pipe, self, number), file))[0]
        untold, self._untold = self._untold or [], None
        for method, arguments in [("connection_made", (self,)), *untold]:
            self._tell(method, arguments)
        await asyncio.sleep(0)  # The protocol's connection_made is on its way.

    def _tell(self, method: str, arguments: tuple[Any, ...]) -> None:
        if self._untold is not None:
            self._untold.append((method, arguments))
        else:
            self._loop._soon(getattr(self._protocol, method), arguments, None)
            if method == "connection_lost":
                self._protocol = None

    def _on_exit(self, child: Child, returncode: int | None) -> None:
        if not self._loop._usable:
            return
        if returncode is None:
            returncode = _UNKNOWN_STATUS
            _log.warning("other code reaped pid %d: its returncode is given as %d", child.pid, returncode)
        if self._loop._debugging:
            _log.info("%r exited with return code %r", self, returncode)
        self._returncode = returncode
        child.callback = id  # Breaks the cycle, so that the transport is freed at once.
        if self._popen is not None:
            self._popen.returncode = returncode
        self._tell("process_exited", ())
        self._finish_if_over()
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(returncode)

    def _finish_if_over(self) -> None:
        if self._returncode is not None and not self._pipes_open:
            self._tell("connection_lost", (None,))

    async def _wait(self) -> int:
        """asyncio's `Process.wait` calls this. It does not wait for pipes, which a grandchild may hold."""
        if self._returncode is not None:
            return self._returncode
        waiter: asyncio.Future[int] = self._loop.create_future()
        self._waiters[waiter] = None
        try:
            return await waiter
        finally:
            del self._waiters[waiter]

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "subprocess" and self._popen is None:
            self._popen = self._as_popen(self._args, self._child.pid)
            self._popen.stdin, self._popen.stdout, self._popen.stderr = self._files
            self._popen.returncode = self._child.returncode if self._returncode is None else self._returncode
            if self._popen.returncode is None and self._child.active:
                # Watched for a moment, so that the reaper shares the status with it.
                UnobtrusiveChild(self._loop._engine, self._popen, lambda *_: None).start().stop()
        return self._popen if name == "subprocess" else default

    def close(self) -> None:
        if not self._is_live:
            return
        self._is_live = False
        if self._loop._usable:
            for pipe in self._pipes.values():
                pipe.close()
        if self._returncode is None and (self._popen is None or self._popen.poll() is None):
            if self._loop._debugging:
                _log.warning("Close running child process: kill %r", self)
            with suppress(ProcessLookupError, PermissionError):
                self._child.send_signal(signal.SIGKILL) if self._popen is None else self._popen.kill()

    def __del__(self) -> None:
        if self._is_live:
            warnings.warn(f"unclosed transport {self!r}", ResourceWarning, stacklevel=1, source=self)
            self.close()

    def __repr__(self) -> str:
        state = "running" if self._returncode is None else f"returncode={self._returncode}"
        pid = self._child.pid if self._child is not None else None
        return f"<SubprocessTransport{'' if self._is_live else ' closed'} pid={pid} {state}>"

    def is_closing(self) -> bool:
        return not self._is_live

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: Any) -> None:
        self._protocol = protocol

    def get_pid(self) -> int:
        return int(self._child.pid)

    def get_returncode(self) -> int | None:
        return self._returncode

    def get_pipe_transport(self, fd: int) -> Any:
        return self._pipes.get(fd)

    def send_signal(self, signal: int) -> None:
        if self._protocol is None:
            raise ProcessLookupError
        self._child.send_signal(signal)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class SubprocessTransport(SubprocessBase):
    __class__ = posing_as("SubprocessTransport", asyncio.SubprocessTransport)
