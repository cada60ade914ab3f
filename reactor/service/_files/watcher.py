"""The base of the file watchers. It follows what a path means, through editors, symlink swaps and mounts.

Each round has two steps. `_look` asks the kernel and calls no callback, so an OSError from it is ours: it is
logged once, and the look is tried again. `_report` calls the program, and asks the kernel nothing that
matters.
"""

import errno
import logging
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Self

import linuxfd

from reactor import Loop
from reactor._core.api import check, checked_callback, must_wait
from reactor.service._base import Anchored, Stoppable
from reactor.service._files.inotify import MOUNTED, OVERFLOW, UNMOUNTED, Event, Inotify, WatchLimitError, join

ENTRIES = linuxfd.IN_CREATE | linuxfd.IN_DELETE | linuxfd.IN_MOVE
CONTENT = ENTRIES | linuxfd.IN_MODIFY | linuxfd.IN_CLOSE_WRITE | linuxfd.IN_ATTRIB
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)  # Any other failure may pass.

_STEP = ENTRIES | linuxfd.IN_ATTRIB  # A change of mode can open the way.
_MOST_LINKS = 40  # The kernel's own limit.
_MOST_EVENTS = 16384  # The default of the kernel's own queue.
_FIRST_RETRY, _LONGEST_RETRY = 0.05, 2.0
_POLL = 0.5

Key = tuple[int, str | None]  # A watch, and the one name in it that matters, if only one does.

log = logging.getLogger("reactor")


class FileWatcher(Anchored, Stoppable):
    """A subclass gives `_begin`, `_look`, `_report` and `_end`."""

    def __init__(self, loop: Loop, path: str | os.PathLike[str], callback: Callable[..., object]) -> None:
        self.callback: Callable[..., object] = checked_callback(callback)
        self._path = _absolute(os.fsdecode(path))
        super().__init__(loop)
        self._due, self._again = self._timer(self._on_due), self._timer(self._look_afresh)
        self._inotify: Inotify | None = None
        self._paused = False

    @property
    def path(self) -> str:
        """The path, made absolute."""
        return self._path

    @property
    def active(self) -> bool:
        """Whether it is watching."""
        return self._presence.active

    def start(self) -> Self:
        """Starts watching, and returns the watcher."""
        if not self.active:
            check(self._loop)
            self.stop()
            self._inotify, self._pid = join(self._loop, self._take, self._path), os.getpid()
            self._keys: Counter[Key] = Counter()
            self._events: list[Event] = []
            self._steps: list[Key] = []  # A directory's watch, and the name that is looked up in it.
            self._is_lost = True  # The path may mean something else than it did.
            self._is_blind = False  # Something on the way cannot be watched, so we ask now and then.
            self._retry_delay: float | None = None  # Set during a spell of failures.
            try:
                self._presence.show()
                self._begin()
                if failure := self._try_looking():
                    raise failure
            except BaseException:
                self.stop()
                raise
        return self

    _enter = start

    def stop(self) -> None:
        """Stops watching. Changes that have not been reported yet are dropped."""
        if self._inotify is not None:
            for timer in (self._presence, self._due, self._again):
                timer.stop()
            for key in list(self._keys.elements()):
                self._unwatch(key)
            self._inotify.leave(self._take)
            self._inotify = None
            self._end()

    def pause(self) -> None:
        """Reports nothing until `resume`."""
        self._presence.follow(is_waiting=False)
        self._paused = True

    def resume(self) -> None:
        """Undoes `pause`. What happened meanwhile is reported."""
        self._presence.follow(is_waiting=True)
        self._paused = False
        if self.active:
            self._come_back()

    def __repr__(self) -> str:
        state = "stopped" if not self.active else "paused" if self._paused else "active"
        return f"<{type(self).__name__} {self._path!r}, {state}>"

    def _programs_callback(self) -> object:
        return self.callback

    def _about(self) -> str:
        return f"{self._path}, paused" if self._paused else self._path

    # For subclasses

    def _begin(self) -> None:
        """Prepares for the first look. It raises if the path will not do."""
        raise NotImplementedError

    def _look(self, events: list[Event], rerouted: bool) -> None:
        """If it raises, it is called again as rerouted, but without those events."""
        raise NotImplementedError

    def _report(self) -> None:
        raise NotImplementedError

    def _end(self) -> None:
        raise NotImplementedError

    def _may_report(self) -> bool:
        return self._inotify is not None and not self._paused and not must_wait(self._loop)

    def _watch(self, path: str, mask: int, name: str | None = None) -> Key:
        assert self._inotify is not None
        key = self._inotify.add(path, mask, name, self._take), name
        self._keys[key] += 1
        return key

    def _unwatch(self, key: Key | None) -> None:
        if key is not None and self._inotify is not None:
            self._inotify.remove(*key, self._take, self._pid == os.getpid())
            self._keys[key] -= 1
            if not self._keys[key]:
                del self._keys[key]

    def _come_back(self) -> None:
        if not self._due.active:
            self._due.start(0)

    def _wants_events(self) -> bool:
        """If not, they wait, up to a limit."""
        return True

    # A round

    def _take(self, events: list[Event]) -> None:
        self._events += events
        if len(self._events) > _MOST_EVENTS:
            self._events = [Event(-1, OVERFLOW, "")]
        if self._wants_events():
            self._come_back()

    def _look_afresh(self) -> None:
        self._is_lost = True
        self._on_due()

    def _on_due(self) -> None:
        failure = self._try_looking() if self._wants_events() else None
        if self._may_report():
            self._report()
        if failure is not None:
            raise failure

    def _try_looking(self) -> WatchLimitError | None:
        """Returns the one failure that only the administrator can mend, the first time that it is met."""
        events, self._events = self._events, []
        rerouted = self._is_lost or any(
            mask & (OVERFLOW | MOUNTED | UNMOUNTED) or (mask & _STEP and (watch, name) in self._steps)
            for watch, mask, name in events
        )
        try:
            try:
                if rerouted:
                    self._follow()
            finally:
                self._look(events, rerouted)
        except OSError as error:
            return self._retry_later(error)
        if rerouted:
            self._is_lost, self._retry_delay = False, None
            self._again.stop()
        if self._is_blind and not self._again.active:
            self._again.start(_POLL)
        return None

    def _retry_later(self, error: OSError) -> WatchLimitError | None:
        is_first = self._retry_delay is None
        if is_first or not self._again.active:
            self._retry_delay = min(2 * (self._retry_delay or _FIRST_RETRY / 2), _LONGEST_RETRY)
            self._again.start(self._retry_delay)
        if is_first and isinstance(error, WatchLimitError):
            return error
        if is_first:
            log.warning("%r: %s; will retry", self, error)
        return None

    def _follow(self) -> None:
        """Watches each directory on the way, before looking into it."""
        steps: list[Key] = []
        self._is_blind = False
        try:
            for directory, name in _lookups(self._path):
                try:
                    steps.append(self._watch(directory, _STEP, name))
                except PermissionError:  # We may pass through it, but not read it.
                    self._is_blind = True
                except OSError as error:
                    if error.errno not in ABSENT:
                        raise
            steps, self._steps = self._steps, steps
        finally:
            for key in steps:
                self._unwatch(key)


def status(path: str) -> os.stat_result | None:
    """None if there is nothing at the path. A failure that may pass is raised."""
    try:
        return os.stat(path)
    except OSError as error:
        if error.errno in ABSENT:
            return None
        raise


def identity(found: os.stat_result | None) -> Any:
    """What tells one file from another."""
    return found and (found.st_dev, found.st_ino)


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
    while names and links <= _MOST_LINKS and (found := status(directory)) and stat.S_ISDIR(found.st_mode):
        name = names.pop(0)
        if name == "..":
            directory = os.path.dirname(directory)
        elif name not in ("", "."):
            yield directory, name
            try:
                link = os.readlink(os.path.join(directory, name))
            except OSError as error:
                if error.errno not in (errno.EINVAL, *ABSENT):
                    raise
                directory = os.path.join(directory, name)
            else:
                directory = "/" if link.startswith("/") else directory
                names, links = link.split("/") + names, links + 1
