"""A child with streams for its stdio, in a process group of its own."""

import errno
import os
import resource
import signal
import termios
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from subprocess import PIPE
from typing import Any

from reactor import Child, Loop, Timer
from reactor._core.api import Plan, checked_callback, must_wait, start_program
from reactor.service._stream.stream import Stream
from reactor.service._terminal import stop_reporter

_GROUP_POLL = 0.02  # No event says that a process group has emptied.
_FIRST_SIZE = 24, 80


class Process:
    """Starts a program, and calls `on_exit(process, returncode)` once its output so far has been delivered.

    The options are those of `reactor.spawn`. A stream given as `PIPE` becomes the attribute of its name.
    With `pty`, it gets a terminal of its own for the other streams, and `terminal` is our end of that.
    """

    def __init__(
        self,
        loop: Loop,
        argv: Sequence[str | bytes | os.PathLike[str]],
        on_exit: Callable[[Any, int | None], object],
        *,
        stdin: Any = None,
        stdout: Any = None,
        stderr: Any = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        pass_fds: Collection[int] = (),
        user: int | str | None = None,
        group: int | str | None = None,
        extra_groups: Iterable[int | str] | None = None,
        umask: int = -1,
        pty: bool = False,
    ) -> None:
        checked_callback(on_exit, "on_exit")
        if pty and stdin is not None:
            raise ValueError("with pty=True the terminal is the program's stdin: write to process.terminal")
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
        self._loop = loop
        self._on_exit = on_exit
        self._reported = self._group_gone = self._terminating = False
        self._on_stopped: list[Callable[[Any], object]] = []
        self._kill = Timer(loop, self._on_deadline)
        self._poll = Timer(loop, lambda _: self._check_group())
        streams: dict[str, Stream] = {}
        stdio = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        with ExitStack() as childs_ends, ExitStack() as undo:
            for name in [name for name in stdio if stdio[name] == PIPE]:
                reader, writer = os.pipe()
                ours, stdio[name] = (writer, reader) if name == "stdin" else (reader, writer)
                childs_ends.callback(os.close, stdio[name])
                pipe = undo.enter_context(open(ours, "wb" if name == "stdin" else "rb", buffering=0))
                streams[name] = Stream(loop, pipe)
            if pty:
                ours, theirs = os.openpty()
                childs_ends.callback(os.close, theirs)
                self._pty = undo.enter_context(open(ours, "r+b", buffering=0))
                os.set_blocking(ours, False)
                termios.tcsetwinsize(ours, _FIRST_SIZE)
                streams["terminal"] = Stream(loop, self._pty)
                stdio = {name: theirs if given is None else given for name, given in stdio.items()}
            self._child = start_program(loop, plan, list(stdio.values()), self._on_child_exit)
            undo.pop_all()
        self._child.name = os.fsdecode(argv[0])
        # Any, so that users need not rule out None for a stream they asked for.
        self.stdin: Any = streams.get("stdin")
        self.stdout: Any = streams.get("stdout")
        self.stderr: Any = streams.get("stderr")
        self.terminal: Any = streams.get("terminal")
        self._stop_reporter = None if pty else stop_reporter(loop)
        if self._stop_reporter is not None:
            self._stop_reporter.add(self._child)

    def __repr__(self) -> str:
        return f"<Process {self._child.name!r}, pid {self.pid}, returncode {self.returncode}>"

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
        if self.terminal is None:
            raise ValueError("the process has no terminal to resize: start it with pty=True")
        if not (0 <= rows <= 0xFFFF and 0 <= columns <= 0xFFFF):
            raise ValueError(f"rows and columns are from 0 to 65535, not {rows} and {columns}")
        if not self.terminal.closed:
            termios.tcsetwinsize(self._pty, (rows, columns))

    def send_signal(self, signo: int) -> bool:
        """Signals the program itself, unless it has been reaped. Returns whether it did."""
        return self._child.send_signal(signo)

    def terminate(self, kill_after: float = 5.0, on_stopped: Callable[[Any], object] | None = None) -> None:
        """Sends the group SIGTERM, and SIGKILL if any of it is left after `kill_after` seconds.

        `on_stopped(process)` follows `on_exit`, once the group is empty or killed. A second call can only
        bring the deadline forward.
        """
        if not self._terminating or (self._kill.active and not kill_after >= (self._kill.remaining or 0)):
            self._kill.start(kill_after)
        if not self._terminating:
            self._terminating = True
            self._signal_group(signal.SIGTERM)
            self._signal_group(signal.SIGCONT)  # A stopped process would not see the SIGTERM.
        if on_stopped is not None:
            self._on_stopped.append(on_stopped)
        if self._reported:
            self._poll.start(0)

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

    def _on_deadline(self, timer: Timer) -> None:
        self._signal_group(signal.SIGKILL)
        self._child.send_signal(signal.SIGKILL)
        self._check_group()

    def _check_group(self) -> None:
        if not self._reported:
            return
        if self._kill.active and self._signal_group(0):
            self._poll.start(_GROUP_POLL)
            return
        self._kill.stop()
        self._poll.stop()
        for callback in self._on_stopped:
            self._loop.call_soon(callback, self)
        self._on_stopped.clear()

    def _on_child_exit(self, child: Child, returncode: int | None) -> None:
        self._signal_group(0)  # Learns whether the group went with it, before its id can be reused.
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
        self._on_exit(self, self.returncode)
