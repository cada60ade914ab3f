"""Says which entries of a directory have changed."""

import errno
import os
import stat
from collections.abc import Callable
from typing import Literal, Self

import linuxfd

from reactor import Loop
from reactor._core.api import checked_callback
from reactor.service._files.completion import Completion
from reactor.service._files.inotify import MOUNTED, OVERFLOW, UNMOUNTED, Event, WatchLimitError
from reactor.service._files.watcher import ABSENT, ENTRIES, FileWatcher, log

DirectoryChange = tuple[Literal["created", "changed", "completed", "removed", "overflow"], str]

# Through mmap, only the close shows.
_WRITTEN = linuxfd.IN_MODIFY | linuxfd.IN_ATTRIB | linuxfd.IN_CLOSE_WRITE
_MASK = ENTRIES | _WRITTEN | linuxfd.IN_ONLYDIR | linuxfd.IN_EXCL_UNLINK


class _Folder:
    """What has been reported of one directory. An entry is None unless it is a folder that we watch."""

    __slots__ = ("entries", "is_another", "prefix", "watch")

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.watch: int | None = None
        self.is_another = False  # Another directory has taken its place, and has yet to be listed.
        self.entries: dict[str, _Folder | None] = {}


class Directory(FileWatcher):
    """Calls `callback(watcher, changes)` with a list of `(change, relative_path)`, oldest first.

    A change is "created", "changed", "removed" or "overflow", and with `completed` also "completed": a file
    was closed after writing, or renamed in. With `existing`, what is there at the start is reported as
    "created". What `exclude(relative_path)` is true of is neither reported, listed nor watched. Links are not
    followed.
    """

    def __init__(
        self,
        loop: Loop,
        path: str | os.PathLike[str],
        callback: Callable[[Self, list[DirectoryChange]], object],
        recursive: bool = False,
        *,
        completed: bool = False,
        existing: bool = False,
        exclude: Callable[[str], object] | None = None,
    ) -> None:
        super().__init__(loop, path, callback)
        self._recursive, self._reports_completed, self._reports_existing = recursive, completed, existing
        self._exclude = None if exclude is None else checked_callback(exclude, "exclude")
        self._end()

    def _begin(self) -> None:
        self._watch_folder(self._root)
        self._survey(self._root, quietly=not self._reports_existing)
        if self._mistake is not None:
            raise self._mistake
        if self._failure is not None and not isinstance(self._failure, PermissionError):
            raise self._failure
        if self._changes:
            self._come_back()

    def _end(self) -> None:
        self._root = _Folder("")
        self._folders: dict[int, list[_Folder]] = {}  # A folder that is moving is briefly in two places.
        self._changes: list[DirectoryChange] = []
        self._completion = Completion(self._path) if self._reports_completed else None
        self._stale: dict[_Folder, None] = {}  # Those that could not be watched or listed.
        self._failure: OSError | None = None  # Why not.
        self._mistake: Exception | None = None  # What `exclude` raised.

    def _wants_events(self) -> bool:
        return not self._paused

    def _report(self) -> None:
        changes, mistake, self._changes, self._mistake = self._changes, self._mistake, [], None
        if changes:
            self.callback(self, changes)
        if mistake is not None:
            raise mistake

    # Events

    def _look(self, events: list[Event], rerouted: bool) -> None:
        self._failure = None
        for event in events:
            self._apply_event(*event)
        for watch, mask, name in events:
            if mask & linuxfd.IN_MOVED_FROM:
                for folder in list(self._folders.get(watch, ())):
                    self._look_again(folder, name)
        if rerouted and self._is_replaced(self._root):
            self._survey(self._root)
            self._note(("removed" if self._root.watch is None else "changed", "."))
        for folder in list(self._stale) if rerouted else ():
            if folder in self._stale:
                self._survey(folder)
        for path in self._completion.ask() if self._completion else ():
            self._note(("completed", path))
        if self._failure is not None:
            raise self._failure

    def _apply_event(self, watch: int, mask: int, name: str) -> None:
        if mask & OVERFLOW:
            self._note(("overflow", "."))
            self._survey(self._root)
            if self._completion is not None:
                self._completion.events_were_lost()
        elif mask & MOUNTED:
            if self._recursive and (
                not name or name.startswith(os.path.join(os.path.realpath(self._path), ""))
            ):
                self._survey(self._root)
        elif mask & UNMOUNTED:  # Another file system may be there already, under the same numbers.
            self._stale.update(dict.fromkeys(self._folders.get(watch, ())))
        elif name:
            for folder in list(self._folders.get(watch, ())):
                self._apply(folder, mask, name)

    def _apply(self, folder: _Folder, mask: int, name: str) -> None:
        path, is_folder = folder.prefix + name, bool(mask & linuxfd.IN_ISDIR)
        if mask & (linuxfd.IN_DELETE | linuxfd.IN_MOVED_FROM):
            return self._remove(folder, name)
        if name not in folder.entries and (not mask & ENTRIES or self._is_excluded(path)):
            return
        if name in folder.entries and mask & (_WRITTEN | linuxfd.IN_MOVED_TO):
            self._note(("changed", path))
        if mask & ENTRIES:
            self._add(folder, name, self._recursive and is_folder, is_listed=False)
        if self._completion is not None and not is_folder:
            if mask & linuxfd.IN_MODIFY:
                self._completion.written(path)
            elif mask & (linuxfd.IN_CLOSE_WRITE | linuxfd.IN_MOVED_TO) and self._completion.closed(path):
                self._note(("completed", path))
        inner = folder.entries[name]
        if inner is not None and self._is_replaced(inner):  # It is new, or has just become readable.
            self._survey(inner)

    def _look_again(self, folder: _Folder, name: str) -> None:
        """When two entries are exchanged, the last event for one name says that it has left."""
        if name in folder.entries:
            return
        try:
            is_folder = stat.S_ISDIR(os.lstat(f"{self._path}/{folder.prefix}{name}").st_mode)
        except OSError as error:
            self._is_absent(folder, error)
        else:
            self._apply(folder, linuxfd.IN_CREATE | (linuxfd.IN_ISDIR if is_folder else 0), name)

    # What has been reported

    def _is_excluded(self, path: str) -> bool:
        try:
            return self._exclude is not None and bool(self._exclude(path))
        except Exception as error:  # It is raised once the rest has been reported.
            self._mistake = self._mistake or error
            return False

    def _add(self, folder: _Folder, name: str, descends: bool, is_listed: bool) -> None:
        """A survey may have found the entry before its event came."""
        if name in folder.entries and descends != (folder.entries[name] is not None):
            self._remove(folder, name)
        if name not in folder.entries:
            folder.entries[name] = _Folder(f"{folder.prefix}{name}/") if descends else None
            self._note(("created", folder.prefix + name))
            if self._completion is not None and not descends:
                self._completion.appeared(folder.prefix + name, is_listed)

    def _remove(self, folder: _Folder, name: str) -> None:
        doomed, removed = [(folder, name)] if name in folder.entries else [], []
        while doomed:
            folder, name = doomed.pop()
            removed.append(folder.prefix + name)
            if (inner := folder.entries.pop(name)) is not None:
                self._set_watch(inner, None)
                self._stale.pop(inner, None)
                doomed += [(inner, each) for each in inner.entries]
        for path in reversed(removed):
            self._note(("removed", path))
            if self._completion is not None:
                self._completion.forget(path)

    def _note_namesake(self, path: str) -> None:
        """As if it had been renamed over the one that we knew."""
        self._note(("changed", path))
        if self._completion is not None:
            self._completion.appeared(path, is_listed=True)

    def _note(self, change: DirectoryChange) -> None:
        if self._changes[-1:] != [change]:
            self._changes.append(change)

    # Asking the disk

    def _survey(self, top: _Folder, quietly: bool = False) -> None:
        """Each folder is watched before it is listed, so an entry is in the list, or in an event, or both."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            self._stale.pop(folder, None)
            self._is_replaced(folder)
            # If it could not be watched, nothing would tell when the listed files are written.
            found = None if folder in self._stale else self._list(folder)
            if found is not None and quietly:
                folder.entries = found
            elif found is not None:
                for name in folder.entries.keys() - found.keys():
                    self._remove(folder, name)
                for name in sorted(found):
                    if folder.is_another and found[name] is None and folder.entries.get(name, folder) is None:
                        self._note_namesake(folder.prefix + name)
                    self._add(folder, name, found[name] is not None, is_listed=True)
                folder.is_another = False
            waiting += filter(None, folder.entries.values())

    def _list(self, folder: _Folder) -> dict[str, _Folder | None] | None:
        """None if it cannot be known now."""
        try:
            with os.scandir(f"{self._path}/{folder.prefix}") as entries:
                return {
                    each.name: _Folder(f"{folder.prefix}{each.name}/")
                    if self._recursive and each.is_dir(follow_symlinks=False)
                    else None
                    for each in entries
                    if self._exclude is None or not self._is_excluded(folder.prefix + each.name)
                }
        except OSError as error:
            return {} if self._is_absent(folder, error) else None

    def _is_replaced(self, folder: _Folder) -> bool:
        """Watches what is at the folder's path now, and returns whether that is something else."""
        earlier = folder.watch
        try:
            self._watch_folder(folder)
        except OSError as error:
            if self._is_absent(folder, error):
                self._set_watch(folder, None)
        folder.is_another |= folder.watch != earlier and bool(folder.entries)
        return folder.watch != earlier

    def _is_absent(self, folder: _Folder, error: OSError) -> bool:
        """If not, the failure may pass. What was reported of the folder stands, and it is surveyed again."""
        if error.errno == errno.ENAMETOOLONG:
            log.warning("a folder under %r is too deep to watch", self._path)
        elif error.errno not in ABSENT:
            self._stale[folder] = None
            if self._failure is None or isinstance(error, WatchLimitError):
                self._failure = error
        return error.errno in ABSENT

    def _watch_folder(self, folder: _Folder) -> None:
        mask = _MASK | (linuxfd.IN_DONT_FOLLOW if folder.prefix else 0)
        path = f"{self._path}/{folder.prefix[:-1]}" if folder.prefix else self._path
        self._set_watch(folder, self._watch(path, mask)[0])

    def _set_watch(self, folder: _Folder, watch: int | None) -> None:
        if watch is not None:
            self._folders.setdefault(watch, []).append(folder)
        if folder.watch is not None:
            self._folders[folder.watch].remove(folder)
            if not self._folders[folder.watch]:
                del self._folders[folder.watch]
            self._unwatch((folder.watch, None))
        folder.watch = watch
