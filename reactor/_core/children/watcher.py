"""The native watchers of children."""

from __future__ import annotations

import resource
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from reactor._core import descriptors
from reactor._core.children.reaper import ChildWatcher, Reaper
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from subprocess import Popen

    from reactor._core import native as c
    from reactor._core.children.reaper import checked_pid, reaper_of
    from reactor._core.children.table import table
    from reactor._core.loop import Loop
    from reactor._core.state import checked_loop


def _as_popen(process: Any) -> Popen[Any] | None:
    """By its looks, since a tracer or a test may have replaced the class."""
    return process if hasattr(process, "poll") and hasattr(process, "pid") else None


class Child(ChildWatcher):
    """Child(loop, process, callback)\n--\n
    Reaps a child process, and calls `callback(child, returncode)` once.

    `returncode` is negative for a signal, and None if other code reaped the child and kept its status.
    """

    def __init__(
        self, loop: Loop, process: int | Popen[Any], callback: Callable[[Self, int | None], object]
    ) -> None:
        popen = _as_popen(process)
        pid = checked_pid(process if popen is None else popen.pid)  # type: ignore[arg-type]
        self._setup(loop, callback)
        self._popen = popen
        self._process = None
        self._pid = pid

    def start(self) -> Self:
        """Starts watching, and returns the watcher. A child that has exited already is reported too."""
        self._check()
        self._watch(self._pid, self._popen, not isinstance(self, UnobtrusiveChild))
        return self

    def send_signal(self, signo: int) -> bool:
        """Signals the child, unless it was reaped and its pid may be another's. Returns whether it did."""
        if self._process is None:
            raise RuntimeError(f"cannot signal pid {self._pid}: start() the watcher first")
        return table().send_signal(self._process, signo)

    def _fire(self) -> None:
        self._deactivate()
        self._callback(self, self._process.returncode)

    @property
    def pid(self) -> int:
        """The child's process id."""
        return self._pid

    @property
    def returncode(self) -> int | None:
        """What the callback gets. It is None until the child has been reaped."""
        return None if self._process is None else self._process.returncode

    @property
    def usage(self) -> resource.struct_rusage | None:
        """What the child and its reaped children used. None until the exit, and for a `Popen`."""
        return None if self._process is None else self._process.usage()


class UnobtrusiveChild(Child):
    """A `Child` that does not make the loop take SIGCHLD, for programs that have asked for no signal."""

    def _kind(self) -> str:
        return "Child" if self._speaker() is None else Child._kind(self)


def prepare_for_child(loop: Loop, asks_for_sigchld: bool = True) -> None:
    """May take SIGCHLD.

    That could keep a `Child` from starting, and should fail before there is a process.
    """
    checked_loop(loop)._check_use()
    reaper_of(checked_loop(loop)).prepare(asks_for_sigchld)


def open_pidfd(pid: int) -> int:
    """A descriptor that becomes readable when that process ends."""
    fd = c.pidfd_open(checked_pid(pid))
    if fd < 0:
        raise descriptors.failure(-fd, f"open a pidfd for pid {pid}")
    return fd


class Orphans(Watcher):
    """Orphans(loop, callback)\n--\n
    Reaps every child that nothing else watches, and calls `callback(watcher, pid, returncode)`.

    That includes the children of `subprocess`, whose status is then lost unless they have a `Child`.
    """

    _reaper: Reaper
    _made_subreaper: bool

    def __init__(self, loop: Loop, callback: Callable[[Self, int, int], object]) -> None:
        self._setup(loop, callback)

    def start(self, *, subreaper: bool = False) -> Self:
        """With `subreaper`, descendants whose parents die become this process's children."""
        self._check()
        with table().lock:
            if table().adopter is not None and not self._active:
                raise RuntimeError("another Orphans watcher is active, and a process can have only one")
            self._reaper = reaper = reaper_of(self._loop)
            reaper.take_sigchld()
            self._set_subreaper(bool(subreaper))
            table().adopter = reaper.inbox
        reaper.adopter = self
        reaper.look_again()
        self._activate()
        return self

    def _set_subreaper(self, wanted: bool) -> None:
        if wanted != self._made_subreaper:
            earlier = c.set_subreaper(wanted)
            if earlier < 0:
                raise descriptors.failure(-earlier, "become a subreaper")
            self._made_subreaper = wanted and not earlier

    def _detach(self) -> None:
        self._reaper.adopter = None
        if table().adopter is self._reaper.inbox:
            table().adopter = None
        self._set_subreaper(False)

    def _fire(self) -> None:
        reaper = self._reaper
        orphan = reaper.inbox.orphans.popleft()
        if reaper.inbox.orphans:
            self._queue_first()
        else:
            reaper.look_again()  # Any that found the queue full are still zombies.
        self._callback(self, orphan.pid, orphan.returncode)

    def _subject(self) -> str:
        return "any unwatched child"
