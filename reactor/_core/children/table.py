"""The process's watched children, shared by all its loops. Only watched pids are reaped, unless asked.

This is compiled for atomicity: no KeyboardInterrupt can come between reaping a child and recording its
status.
"""

from __future__ import annotations

import os
import resource
import signal
from _thread import RLock
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from reactor._core import descriptors
from reactor._core.atomic import PerProcess
from reactor._core.signals.claims import (
    is_ignored,
    plain_getsignal,
    program_handles,
    programs_handler,
    set_ignored,
)
from reactor._core.signals.kernel import Channel, own_mask

if TYPE_CHECKING:
    from subprocess import Popen

    from reactor._core import native as c

_PEEK = os.WEXITED | os.WNOHANG | os.WNOWAIT
MOST_ORPHANS = 65536


class Inbox:
    """Where one loop finds the exits that any loop reaped. It refers to no loop."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.suspects: set[int] = set()  # Pids worth a look of their own.
        self.exits: list[Process] = []
        self.orphans: deque[Process] = deque()


class Process:
    _usage: c.Pointer[c.rusage]
    _has_usage: bool

    def __init__(self, pid: int, popen: Popen[Any] | None = None) -> None:
        self.pid = pid
        self.popen = popen
        self.reaped = False
        self.status: int | None = None  # As waitpid gives it. None if other code took it.
        self.returncode: int | None = None
        self.inboxes: list[Inbox] = []

    def usage(self) -> resource.struct_rusage | None:
        return resource.struct_rusage(c.usage_fields(self._usage)) if self._has_usage else None


class ProcessTable:
    def __init__(self) -> None:
        self.lock = RLock()
        self.by_pid: dict[int, Process] = {}
        self.adopter: Inbox | None = None  # Takes the children that nobody watches.

    def watch(self, pid: int, popen: Popen[Any] | None, inbox: Inbox) -> Process:
        with self.lock:
            if popen is not None and popen.returncode is not None:
                process = Process(pid, popen)
                process.inboxes.append(inbox)
                self._finish(process, None, None)
                return process
            exited = c.find_zombie(pid)  # It stays one until the loop's turn, as its parent may expect.
            if exited < 0:
                cause = "it is not a child of this process, or has already been reaped"
                raise descriptors.failure(-exited, f"watch pid {pid}", cause)
            process = self.by_pid.setdefault(pid, Process(pid))
            process.popen = process.popen or popen
            if inbox not in process.inboxes:
                process.inboxes.append(inbox)
            if exited:
                inbox.suspects.add(pid)
                inbox.channel.poke()
            return process

    def forget_reused(self, pid: int) -> None:
        """A new child has this pid, so the old one was reaped by other code."""
        if pid in self.by_pid:
            self._finish(self.by_pid[pid], None, None)

    def leave(self, inbox: Inbox) -> None:
        with self.lock:
            for process in list(self.by_pid.values()):
                if inbox in process.inboxes:
                    process.inboxes.remove(inbox)
                    if not process.inboxes:
                        del self.by_pid[process.pid]

    def watched_for(self, inbox: Inbox) -> list[Process]:
        with self.lock:
            return [process for process in self.by_pid.values() if inbox in process.inboxes]

    def probe_suspects(self, reaper: Inbox) -> None:
        with self.lock:
            while reaper.suspects:
                if (process := self.by_pid.get(reaper.suspects.pop())) is not None:
                    self._probe(process, reaper, True)

    def search(self, reaper: Inbox) -> int:
        """Signals merge, so one SIGCHLD may stand for any number of children. Returns how many it reaped."""
        reaped = 0
        with self.lock:
            while (pid := c.find_zombie(0)) > 0:
                process = self.by_pid.get(pid)
                if process is not None:
                    gone = self._probe(process, reaper, True)
                else:
                    gone = self.adopter is not None and self._adopt(pid, self.adopter)
                if not gone:  # Somebody else's zombie is at the head, and hides any behind it.
                    return reaped + self.scan(reaper)
                reaped += 1
        return reaped

    def scan(self, reaper: Inbox, patient: bool = True) -> int:
        with self.lock:
            return sum([self._probe(process, reaper, patient) for process in list(self.by_pid.values())])

    def _probe(self, process: Process, reaper: Inbox, patient: bool) -> bool:
        """Reaps the process if it has exited, and returns whether it is gone."""
        if process.popen is not None:
            return self._probe_popen(process, process.popen, reaper, patient)
        status = c.reap(process.pid, process._usage)
        if status == -c.EAGAIN:
            return False
        if status < 0 and status != -c.ECHILD:
            raise descriptors.failure(-status, f"reap pid {process.pid}")
        process._has_usage = status >= 0
        self._finish(process, status if status >= 0 else None, reaper)
        return True

    def _probe_popen(self, process: Process, popen: Popen[Any], reaper: Inbox, patient: bool) -> bool:
        """The Popen must do the reaping: to one that finds its child gone, the status is 0."""
        try:
            result = os.waitid(os.P_PID, process.pid, _PEEK)
        except ChildProcessError:
            if patient and popen.returncode is None:
                return False  # A thread in Popen.wait may be about to record it.
            result = None
        else:
            if result is None or popen.poll() is None:
                return False
        self._finish(process, None if result is None else _wait_status(result), reaper)
        return True

    def _adopt(self, pid: int, adopter: Inbox) -> bool:
        if len(adopter.orphans) >= MOST_ORPHANS:
            return False  # The rest can wait as zombies.
        with suppress(ChildProcessError):
            orphan = Process(pid)
            orphan.returncode = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            adopter.orphans.append(orphan)
            adopter.channel.poke()
        return True

    def _finish(self, process: Process, status: int | None, reaper: Inbox | None) -> None:
        if status is None and process.popen is not None and process.popen.returncode is not None:
            returncode = process.popen.returncode
            status = -returncode if returncode < 0 else returncode << 8
        process.reaped = True
        process.status = status
        process.returncode = None if status is None else os.waitstatus_to_exitcode(status)
        for inbox in process.inboxes:
            inbox.exits.append(process)
            if inbox is not reaper:
                inbox.channel.poke()
        if self.by_pid.get(process.pid) is process:
            del self.by_pid[process.pid]

    def send_signal(self, process: Process, signo: int) -> bool:
        with self.lock:
            if process.reaped or c.find_zombie(process.pid) < 0:
                return False
            os.kill(process.pid, signo)
            return True


_table = PerProcess(ProcessTable)


def table() -> ProcessTable:
    processes: ProcessTable = _table.get()
    return processes


def _wait_status(result: os.waitid_result) -> int:
    if result.si_code == os.CLD_EXITED:
        return result.si_status << 8
    return result.si_status | (0x80 if result.si_code == os.CLD_DUMPED else 0)


def program_uses_sigchld() -> bool:
    """Whether the program has a handler for SIGCHLD, or blocks it on this thread."""
    has_handler = program_handles(signal.SIGCHLD) and not is_ignored(signal.SIGCHLD)
    return has_handler or signal.SIGCHLD in own_mask()


class _InheritedIgnore:
    """With SIGCHLD ignored the kernel discards exit statuses, even of children that are not watched yet.

    If the process was started that way, the default is put in its place for as long as any loop is open.
    Python's own table goes on saying SIG_IGN, which tells whether the program has chosen anything since.
    """

    def __init__(self) -> None:
        self._was_inherited = is_ignored(signal.SIGCHLD)
        self._open_loops = 0

    def suspend(self) -> None:
        self._open_loops += 1
        self.settle()

    def resume(self) -> None:
        self._open_loops -= 1
        self.settle()

    def settle(self) -> None:
        """It cannot change a SIGCHLD that is held, so call it again when a hold has ended."""
        if self._is_unchanged() and (is_ignored(signal.SIGCHLD) or not program_handles(signal.SIGCHLD)):
            set_ignored(signal.SIGCHLD, not self._open_loops)

    def _is_unchanged(self) -> bool:
        return self._was_inherited and programs_handler(plain_getsignal(signal.SIGCHLD)) == signal.SIG_IGN


inherited_ignore = _InheritedIgnore()
