"""Says when the file or directory at a path has changed."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Self

import linuxfd

from reactor import Loop
from reactor.service._arguments import duration
from reactor.service._files.inotify import OVERFLOW, UNMOUNTED, Event
from reactor.service._files.watcher import ABSENT, CONTENT, FileWatcher, Key, identity, status

PathChange = Literal["changed", "removed", "overflow"]

_MOST_SETTLES = 10
_ITSELF = linuxfd.IN_MOVE_SELF | linuxfd.IN_DELETE_SELF


class Path(FileWatcher):
    """Calls `callback(watcher, change)` when the file or directory at `path` changes. It need not exist yet.

    Changes are reported together once there has been none for `settle` seconds, or after ten times that.
    "overflow" means that the kernel dropped events, so anything may have happened.
    """

    def __init__(
        self,
        loop: Loop,
        path: str | os.PathLike[str],
        callback: Callable[[Self, PathChange], object],
        *,
        settle: float = 0.05,
    ) -> None:
        super().__init__(loop, path, callback)
        self._settle = duration("settle", settle)
        self._quiet, self._overdue = self._timer(self._on_settled), self._timer(self._on_settled)

    def _begin(self) -> None:
        self._overflowed = self._has_settled = self._exists = False
        self._target: Key | None = None
        # What tells that the file is another, or has changed unwatched. At first, unknown.
        self._seen: Any = ...

    def _look(self, events: list[Event], rerouted: bool) -> None:
        ours = [mask for watch, mask, name in events if self._target in ((watch, None), (watch, name))]
        self._overflowed |= any(event.mask & OVERFLOW for event in events)
        if self._overflowed or any(mask & CONTENT for mask in ours):
            self._note_change()
        # In a folder that cannot be watched, only the file itself tells that it has been replaced.
        if rerouted or any(mask & (_ITSELF | UNMOUNTED | linuxfd.IN_ATTRIB) for mask in ours):
            earlier = self._seen
            # If this fails, the next look counts as a change.
            self._seen = None if earlier is ... else earlier
            self._aim()
            if earlier is not ... and earlier != self._seen:
                self._note_change()

    def _aim(self) -> None:
        earlier, self._target = self._target, self._watch_target()
        self._unwatch(earlier)
        found = status(self._path)
        self._exists = found is not None
        unwatched = found and self._target is None and (found.st_mtime_ns, found.st_size)
        self._seen = self._target, identity(found), unwatched

    def _watch_target(self) -> Key | None:
        """A file that we may not read cannot be watched, but its directory tells of it by name."""
        try:
            return self._watch(self._path, CONTENT | _ITSELF)
        except PermissionError:
            self._is_blind = True
            directory, name = os.path.split(os.path.realpath(self._path))
            with suppress(PermissionError, FileNotFoundError):
                return self._watch(directory, CONTENT, name)
        except OSError as error:
            if error.errno not in ABSENT:
                raise
        return None

    def _note_change(self) -> None:
        self._quiet.start(self._settle)
        if not self._overdue.active:
            self._overdue.start(_MOST_SETTLES * self._settle)

    def _on_settled(self) -> None:
        self._end()
        self._has_settled = True
        self._on_due()

    def _report(self) -> None:
        if self._has_settled:
            overflowed, self._overflowed, self._has_settled = self._overflowed, False, False
            self._check_seen()
            self.callback(self, "overflow" if overflowed else "changed" if self._exists else "removed")

    def _check_seen(self) -> None:
        """The program may now find a file that no look has. Then a return to the last one is a change too."""
        try:
            found = status(self._path)
        except OSError:  # What the last look found will do.
            self._seen = None
            return
        self._exists = found is not None
        if self._seen not in (None, ...) and self._seen[1] != identity(found):
            self._seen = None

    def _end(self) -> None:
        self._quiet.stop()
        self._overdue.stop()
