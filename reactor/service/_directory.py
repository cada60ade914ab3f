"""Says which entries of a directory have changed."""

import errno
import logging
import os
from collections.abc import Callable
from typing import Any, Literal

import linuxfd

from reactor import Loop
from reactor.service._inotify import MOUNTED, Event
from reactor.service._route import ENTRIES, OUT_OF_REACH, FileWatcher

Change = tuple[Literal["created", "changed", "removed", "overflow"], str]

_WRITTEN = linuxfd.IN_MODIFY | linuxfd.IN_ATTRIB
_MASK = ENTRIES | _WRITTEN | linuxfd.IN_ONLYDIR | linuxfd.IN_EXCL_UNLINK


class _Folder:
    """What has been reported of one directory. An entry is None unless it is a folder that we watch."""

    __slots__ = ("entries", "prefix", "watch")

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.watch: int | None = None
        self.entries: dict[str, _Folder | None] = {}


class Directory(FileWatcher):
    """Calls `callback(watcher, changes)` with a list of `(change, relative_path)`, oldest first.

    A change is "created", "changed", "removed" or "overflow". Symbolic links inside are not followed.
    """

    def __init__(
        self,
        loop: Loop,
        path: str | os.PathLike[str],
        callback: Callable[[Any, list[Change]], object],
        recursive: bool = False,
    ) -> None:
        super().__init__(loop, path, callback)
        self._recursive = recursive
        self._end()

    def _begin(self) -> None:
        self._watch_folder(self._root)
        self._survey(self._root, quietly=True)
        if self._failure is not None:
            raise self._failure

    def _end(self) -> None:
        self._root = _Folder("")
        self._folders: dict[int, list[_Folder]] = {}  # A folder that is moving is briefly in two places.
        self._changes: list[Change] = []
        self._failure: OSError | None = None

    def _catch_up(self, events: list[Event], rerouted: bool) -> None:
        for watch, mask, name in events:
            if mask & linuxfd.IN_Q_OVERFLOW:
                self._note(("overflow", "."))
                self._survey(self._root)
            elif mask & MOUNTED:
                if self._recursive and name.startswith(os.path.join(os.path.realpath(self._path), "")):
                    self._survey(self._root)
            elif name:
                for folder in list(self._folders.get(watch, ())):
                    self._apply(folder, mask, name)
        for watch, mask, name in events:
            if mask & linuxfd.IN_MOVED_FROM:
                for folder in list(self._folders.get(watch, ())):
                    self._look_again(folder, name)
        if rerouted and self._is_replaced(self._root):
            self._survey(self._root)
            self._note(("changed" if os.path.isdir(self._path) else "removed", "."))
        changes, failure, self._changes, self._failure = self._changes, self._failure, [], None
        if changes:
            self.callback(self, changes)
        if failure is not None:
            raise failure

    def _apply(self, folder: _Folder, mask: int, name: str) -> None:
        descends = self._recursive and bool(mask & linuxfd.IN_ISDIR)
        if mask & (linuxfd.IN_DELETE | linuxfd.IN_MOVED_FROM):
            return self._remove(folder, name)
        if name in folder.entries and mask & (_WRITTEN | linuxfd.IN_MOVED_TO):
            self._note(("changed", folder.prefix + name))
        if mask & ENTRIES:
            self._add(folder, name, descends)
        inner = folder.entries.get(name)
        if inner is not None and self._is_replaced(inner):  # It is new, or has just become readable.
            self._survey(inner)

    def _look_again(self, folder: _Folder, name: str) -> None:
        """When two entries are exchanged, the last event for one name says that it has left."""
        path = f"{self._path}/{folder.prefix}{name}"
        if name not in folder.entries and os.path.lexists(path):
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            self._apply(folder, linuxfd.IN_CREATE | (linuxfd.IN_ISDIR if is_folder else 0), name)

    def _add(self, folder: _Folder, name: str, descends: bool) -> None:
        """A survey may have found the entry before its event came."""
        if name in folder.entries and descends != (folder.entries[name] is not None):
            self._remove(folder, name)
        if name not in folder.entries:
            folder.entries[name] = _Folder(f"{folder.prefix}{name}/") if descends else None
            self._note(("created", folder.prefix + name))

    def _remove(self, folder: _Folder, name: str) -> None:
        doomed, removed = [(folder, name)] if name in folder.entries else [], []
        while doomed:
            folder, name = doomed.pop()
            removed.append(folder.prefix + name)
            if (inner := folder.entries.pop(name)) is not None:
                self._set_watch(inner, None)
                doomed += [(inner, each) for each in inner.entries]
        for path in reversed(removed):
            self._note(("removed", path))

    def _survey(self, top: _Folder, quietly: bool = False) -> None:
        """Each folder is watched before it is listed, so an entry is in the list, or in an event, or both."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            found = self._list(folder)
            if quietly:
                folder.entries = found
            else:
                for name in folder.entries.keys() - found.keys():
                    self._remove(folder, name)
                for name, inner in found.items():
                    self._add(folder, name, inner is not None)
            waiting += filter(None, folder.entries.values())

    def _list(self, folder: _Folder) -> dict[str, _Folder | None]:
        self._is_replaced(folder)
        try:
            with os.scandir(f"{self._path}/{folder.prefix}") as entries:
                return {
                    each.name: _Folder(f"{folder.prefix}{each.name}/")
                    if self._recursive and each.is_dir(follow_symlinks=False)
                    else None
                    for each in entries
                }
        except OSError as error:
            self._excuse(error)
            return {}

    def _is_replaced(self, folder: _Folder) -> bool:
        """Watches what is at the folder's path now, and returns whether that is something else."""
        earlier = folder.watch
        try:
            self._watch_folder(folder)
        except OSError as error:
            self._excuse(error)
            self._set_watch(folder, None)
        return folder.watch != earlier

    def _excuse(self, error: OSError) -> None:
        if error.errno == errno.ENAMETOOLONG:
            logging.getLogger("reactor").warning("a folder under %r is too deep to watch", self._path)
        elif not isinstance(error, OUT_OF_REACH) and error.errno != errno.ELOOP:
            self._failure = self._failure or error

    def _watch_folder(self, folder: _Folder) -> None:
        mask = _MASK | (linuxfd.IN_DONT_FOLLOW if folder.prefix else 0)
        path = f"{self._path}/{folder.prefix[:-1]}" if folder.prefix else self._path
        self._set_watch(folder, self._watch(path, mask))

    def _set_watch(self, folder: _Folder, watch: int | None) -> None:
        if watch is not None:
            self._folders.setdefault(watch, []).append(folder)
        if folder.watch is not None:
            self._folders[folder.watch].remove(folder)
            if not self._folders[folder.watch]:
                del self._folders[folder.watch]
            self._unwatch(folder.watch)
        folder.watch = watch

    def _note(self, change: Change) -> None:
        if self._changes[-1:] != [change]:
            self._changes.append(change)
