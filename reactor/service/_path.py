"""Watches what a path means, and not one inode, so it follows editors, symlink swaps and late arrivals."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal, Self

import linuxfd

from reactor import Io, Loop, Timer
from reactor._core.api import checked_callback
from reactor.service._arguments import duration
from reactor.service._inotify import Inotify

Change = Literal["changed", "removed", "overflow"]

_ENTRIES = linuxfd.IN_CREATE | linuxfd.IN_DELETE | linuxfd.IN_MOVE
_CONTENT = _ENTRIES | linuxfd.IN_MODIFY | linuxfd.IN_CLOSE_WRITE | linuxfd.IN_ATTRIB
_MOST_LINKS = 40  # The kernel's own limit.
_MOST_SETTLES = 10


class Path:
    """Calls `callback(watcher, change)` when the file or directory at `path` changes. It need not exist yet.

    Changes are reported together once there has been none for `settle` seconds, or after ten times that.
    "overflow" means that the kernel dropped events, so anything may have happened.
    """

    def __init__(
        self,
        loop: Loop,
        path: str | os.PathLike[str],
        callback: Callable[[Any, Change], object],
        *,
        settle: float = 0.05,
    ) -> None:
        checked_callback(callback)
        self.callback = callback
        self._path = os.path.join(os.getcwd(), os.fsdecode(path))
        self._loop, self._settle = loop, duration("settle", settle)
        self._report = Timer(loop, self._on_settled)
        self._io: Io | None = None
        self._overflowed = False
        self._report_by = 0.0

    @property
    def path(self) -> str:
        return self._path

    @property
    def active(self) -> bool:
        return self._io is not None and self._io.active

    def start(self) -> Self:
        if not self.active:
            self.stop()
            self._inotify = Inotify(self._path)
            self._steps: dict[int, set[str]] = {}  # By watch: the names in that directory that matter.
            self._target: int | None = None
            try:
                self._follow()
                self._io = Io(self._loop, self._inotify.file, self._on_events).start()
            except BaseException:
                self._inotify.file.close()
                raise
            self._io.name = self._path
        return self

    def stop(self) -> None:
        if self._io is not None:
            self._io.stop()
            self._report.stop()
            self._inotify.file.close()
            self._io = None

    def _follow(self) -> None:
        """Watches each directory on the way, before looking into it, and then what is at the end."""
        before = {*self._steps, self._target}
        steps: dict[int, set[str]] = {}
        target = None
        for directory, name in _lookups(self._path):
            # An ancestor that we may pass through but not read goes unwatched.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                steps.setdefault(self._inotify.add(directory, _ENTRIES), set()).add(name)
        if os.path.exists(self._path):
            with suppress(FileNotFoundError):
                target = self._inotify.add(self._path, _CONTENT)
        self._steps, self._target = steps, target
        for watch in before - {*steps, target}:
            if watch is not None:
                self._inotify.remove(watch)

    def _on_events(self, io: Io, events: int) -> None:
        changed = rerouted = False
        for watch, mask, name in self._inotify.read():
            if mask & linuxfd.IN_Q_OVERFLOW:
                self._overflowed = rerouted = True
            rerouted |= name in self._steps.get(watch, ())
            changed |= watch == self._target
        if rerouted:
            earlier = self._target
            self._follow()
            changed |= self._target != earlier
        if changed or self._overflowed:
            now = time.monotonic()
            if not self._report.active:
                self._report_by = now + _MOST_SETTLES * self._settle
            self._report.start_at(min(now + self._settle, self._report_by))

    def _on_settled(self, timer: Timer) -> None:
        overflowed, self._overflowed = self._overflowed, False
        self.callback(
            self, "overflow" if overflowed else "changed" if os.path.exists(self._path) else "removed"
        )


def _lookups(path: str) -> Iterator[tuple[str, str]]:
    """Each (directory, name) that the kernel would look up for an absolute path."""
    directory, names, links = "/", path.split("/"), 0
    while names and links <= _MOST_LINKS and os.path.isdir(directory):
        name = names.pop(0)
        if name == "..":
            directory = os.path.dirname(directory)
        elif name not in ("", "."):
            yield directory, name
            try:
                link = os.readlink(os.path.join(directory, name))
            except OSError:
                directory = os.path.join(directory, name)
            else:
                directory = "/" if link.startswith("/") else directory
                names, links = link.split("/") + names, links + 1
