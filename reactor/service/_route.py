"""The base of the file watchers. It follows what a path means, through editors, symlink swaps and mounts."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

import linuxfd

from reactor import Loop, Timer
from reactor._core.api import checked_callback, hide
from reactor.service._inotify import MOUNTED, Event, Inotify, join

ENTRIES = linuxfd.IN_CREATE | linuxfd.IN_DELETE | linuxfd.IN_MOVE
CONTENT = ENTRIES | linuxfd.IN_MODIFY | linuxfd.IN_CLOSE_WRITE | linuxfd.IN_ATTRIB
OUT_OF_REACH = (FileNotFoundError, NotADirectoryError, PermissionError)

_STEP = ENTRIES | linuxfd.IN_ATTRIB  # A change of mode can open the way.
_MOST_LINKS = 40  # The kernel's own limit.


class FileWatcher:
    """A subclass gives `_begin` and `_catch_up`, which runs as a callback of its own and so may raise."""

    def __init__(self, loop: Loop, path: str | os.PathLike[str], callback: Callable[..., object]) -> None:
        self.callback = checked_callback(callback)
        self._loop, self._path = loop, _absolute(os.fsdecode(path))
        self._due = hide(Timer(loop, self._on_due))
        self._inotify: Inotify | None = None

    @property
    def loop(self) -> Loop:
        """The loop that it belongs to."""
        return self._loop

    @property
    def path(self) -> str:
        """The path, made absolute."""
        return self._path

    @property
    def active(self) -> bool:
        """Whether it is watching."""
        return self._inotify is not None and not self._loop.closed

    def start(self) -> Self:
        """Starts watching, and returns the watcher."""
        if not self.active:
            self.stop()
            self._inotify, self._owner = join(self._loop, self._take, self._path), os.getpid()
            self._watches: Counter[int] = Counter()
            self._events: list[Event] = []
            self._steps: list[tuple[int, str]] = []  # A directory's watch, and the name that is looked up.
            try:
                self._follow()
                self._begin()
            except BaseException:
                self.stop()
                raise
        return self

    def stop(self) -> None:
        """Stops watching. Changes that have not been reported yet are dropped."""
        if self._inotify is not None:
            self._due.stop()
            for watch in list(self._watches.elements()):
                self._unwatch(watch)
            self._inotify.leave(self._take)
            self._inotify = None
            self._end()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._path!r}, {'active' if self.active else 'stopped'}>"

    def _begin(self) -> None:
        raise NotImplementedError

    def _catch_up(self, events: list[Event], rerouted: bool) -> None:
        raise NotImplementedError

    def _end(self) -> None:
        raise NotImplementedError

    def _watch(self, path: str, mask: int) -> int:
        assert self._inotify is not None
        watch = self._inotify.add(path, mask, self._take)
        self._watches[watch] += 1
        return watch

    def _unwatch(self, watch: int | None) -> None:
        if watch is not None and self._inotify is not None:
            self._inotify.remove(watch, self._take, self._owner == os.getpid())
            self._watches[watch] -= 1
            if not self._watches[watch]:
                del self._watches[watch]

    def _take(self, events: list[Event]) -> None:
        self._events += events
        self._come_back()

    def _come_back(self) -> None:
        if not self._due.active:
            self._due.start(0)

    def _on_due(self, timer: Timer) -> None:
        events, self._events = self._events, []
        rerouted = any(
            mask & (linuxfd.IN_Q_OVERFLOW | MOUNTED) or (mask & _STEP and (watch, name) in self._steps)
            for watch, mask, name in events
        )
        try:
            if rerouted:
                self._follow()
        finally:
            self._catch_up(events, rerouted)

    def _follow(self) -> None:
        """Watches each directory on the way, before looking into it."""
        earlier = len(self._steps)
        for directory, name in _lookups(self._path):
            with suppress(*OUT_OF_REACH):  # An ancestor that we may pass through but not read goes unwatched.
                self._steps.append((self._watch(directory, _STEP), name))
        for watch, _ in self._steps[:earlier]:
            self._unwatch(watch)
        del self._steps[:earlier]


def identity(file: str | int) -> Any:
    """What tells one file from another, or None if there is none to be seen."""
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _absolute(path: str) -> str:
    if "\0" in path:
        raise ValueError(f"cannot watch {path!r}: a path cannot hold a null character")
    try:
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    except FileNotFoundError as error:
        raise OSError(error.errno, f"cannot watch {path!r}: the working directory was deleted") from None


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
