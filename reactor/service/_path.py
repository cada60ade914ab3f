"""Says when the file or directory at a path has changed."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import linuxfd

from reactor import Loop, Timer
from reactor.service._arguments import duration
from reactor.service._inotify import Event
from reactor.service._route import CONTENT, OUT_OF_REACH, FileWatcher, identity

Change = Literal["changed", "removed", "overflow"]

_MOST_SETTLES = 10


class Path(FileWatcher):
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
        super().__init__(loop, path, callback)
        self._settle = duration("settle", settle)
        self._quiet, self._overdue = Timer(loop, self._on_settled), Timer(loop, self._on_settled)
        self._quiet.name = self._overdue.name = self._path

    def _begin(self) -> None:
        self._overflowed = False
        self._target: int | None = None
        self._aim()

    def _aim(self) -> None:
        """A file that we may not read cannot be watched, but its directory tells of it by `_name`."""
        earlier, self._target, self._name = self._target, None, None
        self._identity = identity(self._path)
        try:
            with suppress(*OUT_OF_REACH):
                if os.access(self._path, os.R_OK, effective_ids=True):
                    self._target = self._watch(self._path, CONTENT)
                elif self._identity is not None:
                    directory, self._name = os.path.split(os.path.realpath(self._path))
                    self._target = self._watch(directory, CONTENT)
        finally:
            self._unwatch(earlier)

    def _catch_up(self, events: list[Event], rerouted: bool) -> None:
        self._overflowed |= any(event.mask & linuxfd.IN_Q_OVERFLOW for event in events)
        changed = any(watch == self._target and self._name in (None, name) for watch, _, name in events)
        earlier = self._target, self._identity
        try:
            if rerouted:
                self._aim()
        finally:
            if changed or self._overflowed or earlier != (self._target, self._identity):
                self._quiet.start(self._settle)
                if not self._overdue.active:
                    self._overdue.start(_MOST_SETTLES * self._settle)

    def _on_settled(self, timer: Timer) -> None:
        self._end()
        overflowed, self._overflowed = self._overflowed, False
        self.callback(
            self, "overflow" if overflowed else "changed" if os.path.exists(self._path) else "removed"
        )

    def _end(self) -> None:
        self._quiet.stop()
        self._overdue.stop()
