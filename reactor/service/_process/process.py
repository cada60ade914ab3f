"""A child with streams for its stdio, in a process group of its own."""

import errno
import math
import os
import resource
import signal
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from subprocess import PIPE
from typing import Any, Self, TypedDict

from reactor import Child, Loop
from reactor._core.api import HasFileno, Plan, checked_callback, hide, must_wait, start_program
from reactor.service._base import Anchored
from reactor.service._process.stops import stop_reporter
from reactor.service._process.terminal import USUAL_SIZE, Terminal, ignores_termination, jobs_of
from reactor.service._stream.stream import Stream

_GROUP_POLL = 0.02  # No event says that a process group has emptied.

Argv = Sequence[str | bytes | os.PathLike[str]]


class ProcessOptions(TypedDict, total=False):
    """The options of `Process`, for a function that passes them on."""

    stdin: int | HasFileno | None
    stdout: int | HasFileno | None
    stderr: int | HasFileno | None
    env: Mapping[str, str] | None
    cwd: str | os.PathLike[str] | None
    pass_fds: Collection[int]
    user: int | str | None
    group: int | str | None
    extra_groups: Iterable[int | str] | None
    umask: int
    pty: bool
    terminal_size: tuple[int, int] | None
    death_signal: int | None
    rlimits: Mapping[int, tuple[int, int]] | None


class Process(Anchored):
    """Starts a program, and calls `on_exit(process, returncode)` once its output so far has been delivered.

    The options are those of `reactor.spawn`. A stream given as `PIPE` becomes the attribute of its name.
    With `pty`, it gets a terminal of its own for the other streams, and `terminal` is our end of that.
    """

    def __init__(
        self,
        loop: Loop,
        argv: Argv,
        on_exit: Callable[[Self, int | None], object],
        *,
        stdin: int | HasFileno | None = None,
        stdout: int | HasFileno | None = None,
        stderr: int | HasFileno | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        pass_fds: Collection[int] = (),
        user: int | str | None = None,
        group: int | str | None = None,
        extra_groups: Iterable[int | str] | None = None,
        umask: int = -1,
        pty: bool = False,
        terminal_size: tuple[int, int] | None = None,
        death_signal: int | None = None,
        rlimits: Mapping[int, tuple[int, int]] | None = None,
    ) -> None:
        checked_callback(on_exit, "on_exit")
        if pty and stdin is not None:
            raise ValueError("with pty=True the terminal is the program's stdin: write to process.terminal")
        if terminal_size is not None and not pty:
            raise ValueError("terminal_size needs pty=True")
        plan = Plan(
            argv,
            env=env,
            cwd=cwd,
            process_group=None if pty else 0,
            start_new_session=pty,
            pass_fds=pass_fds,
            user=user,
            group=group,
            extra_groups=extra_groups,
            umask=umask,
        )
        plan.take_terminal = pty
        plan.confine(death_signal, rlimits)
        super().__init__(loop)
        self._on_exit: Callable[[Any, int | None], object] = on_exit
        self._reported = self._group_gone = self._terminating = False
        self._on_stopped: list[Callable[[Any], object]] = []
        self._kill = self._timer(self._on_deadline)
        self._poll = self._timer(self._check_group)
        self._terminal: Terminal | None = None
        streams: dict[str, Stream] = {}
        stdio: dict[str, Any] = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        with ExitStack() as childs_ends, ExitStack() as undo:
            for name in [name for name in stdio if stdio[name] == PIPE]:
                reader, writer = os.pipe()
                ours, stdio[name] = (writer, reader) if name == "stdin" else (reader, writer)
                childs_ends.callback(os.close, stdio[name])
                pipe = undo.enter_context(open(ours, "wb" if name == "stdin" else "rb", buffering=0))
                streams[name] = Stream(loop, pipe)
            if pty:
                self._terminal = terminal = Terminal(terminal_size or USUAL_SIZE, plan.uid)
                undo.callback(terminal.close)
                streams["terminal"] = Stream(loop, terminal.master)
                streams["terminal"]._when_gone(lambda _: terminal.let_go())
                stdio = {name: terminal.slave if given is None else given for name, given in stdio.items()}
            self._child = start_program(loop, plan, list(stdio.values()), self._on_child_exit)
            undo.pop_all()
        self._child.name, self._child.keep_alive = os.fsdecode(argv[0]), False
        hide(self._child)
        self.name = self._child.name
        self._presence.show()
        self._streams = list(streams.values())
        # With Any in place of None, users need not rule that out for a stream which they asked for.
        self.stdin: Stream | Any = streams.get("stdin")
        self.stdout: Stream | Any = streams.get("stdout")
        self.stderr: Stream | Any = streams.get("stderr")
        self.terminal: Stream | Any = streams.get("terminal")
        self._stop_reporter = None if pty else stop_reporter(loop)
        if self._stop_reporter is not None:
            self._stop_reporter.add(self._child)

    def __repr__(self) -> str:
        return f"<Process {self._child.name!r}, pid {self.pid}, returncode {self.returncode}>"

    def _programs_callback(self) -> object:
        return self._on_exit

    def _about(self) -> str:
        return f"pid {self.pid}"

    def _set_keep_alive(self, keep_alive: bool) -> None:
        super()._set_keep_alive(keep_alive)
        for stream in self._streams:
            stream.keep_alive = keep_alive

    @property
    def pid(self) -> int:
        """Also the id of its group."""
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        """What `on_exit` gets. It is None until the program has been reaped."""
        return self._child.returncode

    @property
    def usage(self) -> resource.struct_rusage | None:
        """What the program and its reaped children used. It is None until the exit."""
        return self._child.usage

    def resize(self, rows: int, columns: int) -> None:
        """Sets the size of its terminal, which sends it SIGWINCH. Does nothing once that is closed."""
        if self._terminal is None:
            raise ValueError("the process has no terminal to resize: start it with pty=True")
        self._terminal.resize(rows, columns)

    def send_signal(self, signo: int) -> bool:
        """Signals the program itself, unless it has been reaped. Returns whether it did."""
        return self._child.send_signal(signo)

    def terminate(
        self, kill_after: float | None = 5.0, on_stopped: Callable[[Self], object] | None = None
    ) -> None:
        """Sends the group SIGTERM, and SIGKILL if any of it is left after `kill_after` seconds.

        `on_stopped(process)` follows `on_exit`, once the group is empty or killed. A second call can only
        bring the deadline forward. With a terminal, its jobs count as the group, and a shell is hung up on.
        """
        kill_after = math.inf if kill_after is None else kill_after
        checked_callback(on_stopped or id, "on_stopped")
        if not self._terminating or (self._kill.active and not kill_after >= (self._kill.remaining or 0)):
            self._kill.start(kill_after)
        if not self._terminating:
            self._terminating = True
            is_shell = (
                self._terminal is not None and self._child.send_signal(0) and ignores_termination(self.pid)
            )
            self._signal_all(signal.SIGTERM)
            if is_shell:
                self._child.send_signal(signal.SIGHUP)
            self._signal_all(signal.SIGCONT)  # A stopped process would not see the SIGTERM.
        if on_stopped is not None:
            self._on_stopped.append(on_stopped)
        if self._reported:
            self._presence.show()
            self._poll.start(0)

    def _signal_all(self, signo: int) -> bool:
        """Returns whether anything is left."""
        has_group = self._signal_group(signo)
        if self._terminal is None or (not self._child.send_signal(0) and os.path.exists(f"/proc/{self.pid}")):
            return has_group
        jobs = jobs_of(self.pid)
        for job in jobs:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(job, signo)
        return has_group or bool(jobs)

    def _signal_group(self, signo: int) -> bool:
        # While a group has members, its id is no process's pid. If it is one now, it is a stranger's.
        if not self._group_gone and not self._child.send_signal(0):
            self._group_gone = os.path.exists(f"/proc/{self.pid}")
        if not self._group_gone:
            try:
                os.killpg(self.pid, signo)
            except (ProcessLookupError, PermissionError):
                # It may have moved to another group.
                self._group_gone = not self._child.send_signal(signo)
        return not self._group_gone

    def _on_deadline(self) -> None:
        self._signal_all(signal.SIGKILL)
        self._child.send_signal(signal.SIGKILL)
        self._check_group()

    def _check_group(self) -> None:
        if not self._reported:
            return
        if self._kill.active and self._signal_all(0):
            self._poll.start(_GROUP_POLL)
            return
        self._kill.stop()
        self._poll.stop()
        self._presence.stop()
        for callback in self._on_stopped:
            self._loop.call_soon(callback, self)
        self._on_stopped.clear()

    def _on_child_exit(self, child: Child, returncode: int | None) -> None:
        self._signal_group(0)  # Learns whether the group went with it, before its id can be reused.
        if self._terminal is not None:
            self._terminal.let_go()
        if self._stop_reporter is not None:
            self._stop_reporter.remove(child)
        if self.stdin is not None:
            lost = BrokenPipeError(errno.EPIPE, f"the program exited with {self.stdin.unsent} bytes unsent")
            self.stdin._finish(lost if self.stdin.unsent else None)
        self._report_exit()

    def _report_exit(self) -> None:
        is_complete = False
        try:
            for stream in filter(None, (self.stdout, self.stderr, self.terminal)):
                if not must_wait(self._loop) and stream.drain():
                    # If it is still open, a grandchild holds it. Read on, but do not wait for that.
                    stream.keep_alive = False
            is_complete = not must_wait(self._loop)
        finally:
            if not is_complete and not self._loop.closed:
                self._loop.call_soon(self._report_exit)  # The rest of the output still comes first.
        if not is_complete:
            return
        self._reported = True
        if self._terminating:
            self._poll.start(0)
        else:
            self._presence.stop()
        self._on_exit(self, self.returncode)
