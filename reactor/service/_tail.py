"""Follows a log file through rotations."""

import logging
import os
from collections import deque
from collections.abc import Callable
from typing import Any

import linuxfd

from reactor import Loop
from reactor._core.api import must_wait
from reactor.service._arguments import positive
from reactor.service._inotify import Event
from reactor.service._route import OUT_OF_REACH, FileWatcher, identity

_CHUNK = 1 << 16
_REMEMBERED = (
    1024  # So many first and last bytes show that a file was truncated, even if it has grown again since.
)
_MOST_OPEN = 16
_MOST_BOOKMARKS = 64

Bookmark = tuple[int, bytes, bytes]


class _Log:
    """One file that has been at the path."""

    def __init__(self, path: str, limit: int, bookmarks: dict[Any, Bookmark]) -> None:
        self.file = open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
        self.identity = identity(self.file.fileno())
        self.watch: int | None = None
        self._limit, self._unfinished = limit, b""
        self._offset, self._first, self._last = bookmarks.pop(self.identity, (0, b"", b""))

    def skip(self, size: int) -> None:
        """Passes over the whole lines in the first `size` bytes."""
        start = max(0, size - max(self._limit, _REMEMBERED))
        before = os.pread(self.file.fileno(), size - start, start)
        self._offset, self._last = size, before[-_REMEMBERED:]
        self._first = os.pread(self.file.fileno(), _REMEMBERED, 0)
        self._unfinished = before[before.rfind(b"\n") + 1 :]

    def read(self, lines: deque[bytes]) -> bool:
        """Adds one chunk's lines. Returns False at the end of the file."""
        known = len(self._last)
        data = os.pread(self.file.fileno(), known + _CHUNK, self._offset - known)
        first = os.pread(self.file.fileno(), _REMEMBERED, 0)
        if not (data.startswith(self._last) and first.startswith(self._first)):
            self.flush(lines)
            self._offset, self._first, self._last = 0, b"", b""
            return True
        self._first = first
        self._offset, self._last = self._offset + len(data) - known, data[-_REMEMBERED:]
        text, start = self._unfinished + data[known:], 0
        if self._offset == len(data) - known or not data[:known].strip(b"\0"):
            text = text.lstrip(b"\0")  # The hole that a writer without O_APPEND leaves after a truncation.
        while (end := text.find(b"\n", start, start + self._limit) + 1) or len(text) - start >= self._limit:
            lines.append(text[start : end or start + self._limit])
            start = end or start + self._limit
        self._unfinished = text[start:]
        return len(data) > known

    def bookmark(self) -> Bookmark:
        return self._offset, self._first, self._last

    def flush(self, lines: deque[bytes]) -> None:
        if self._unfinished:
            lines.append(self._unfinished)
            self._unfinished = b""


class Tail(FileWatcher):
    """Calls `on_line(tail, line)` for each line that is added to the file at `path`. It need not exist yet.

    A line is bytes, with its newline. A piece without one met `limit`, or the end of a rotated file.
    """

    def __init__(
        self,
        loop: Loop,
        path: str | os.PathLike[str],
        on_line: Callable[[Any, bytes], object],
        from_start: bool = False,
        *,
        limit: int = 1 << 20,
    ) -> None:
        super().__init__(loop, path, on_line)
        self._from_start, self._limit = from_start, positive("limit", limit)
        self._logs: list[_Log] = []  # Oldest first. A writer goes on with a renamed file until it reopens.
        self._lines: deque[bytes] = deque()

    def _begin(self) -> None:
        self._history: tuple[Any, int] = None, 0  # The file that was there at the start, and its size then.
        self._bookmarks: dict[Any, Bookmark] = {}  # For files that may come back to the path.
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise ValueError(f"cannot follow {self._path!r}: it is not a regular file")
        if os.path.exists(self._path) and not self._from_start:
            self._history = identity(self._path), os.path.getsize(self._path)
        self._open_newest()
        self._come_back()

    def _end(self) -> None:
        self._lines.clear()
        while self._logs:
            self._logs.pop().file.close()

    def _open_newest(self) -> None:
        if identity(self._path) in [log.identity for log in self._logs] or not os.path.isfile(self._path):
            return
        try:
            log = _Log(self._path, self._limit, self._bookmarks)
            self._logs.append(log)
            if log.identity == self._history[0]:
                log.skip(self._history[1])
            self._history = None, 0
            log.watch = self._watch(self._path, linuxfd.IN_MODIFY | linuxfd.IN_ATTRIB)
        except OUT_OF_REACH as error:
            if isinstance(error, PermissionError):
                logging.getLogger("reactor").warning("cannot read %r yet: %s", self._path, error.strerror)

    def _catch_up(self, events: list[Event], rerouted: bool) -> None:
        if len(self._logs) < _MOST_OPEN:
            self._open_newest()
        if self._lines or self._read():
            self._come_back()  # First, so that a callback that raises loses nothing.
        while self._lines and not must_wait(self._loop):
            self.callback(self, self._lines.popleft())

    def _read(self) -> bool:
        """Reads one chunk, from the oldest file that has one."""
        for log in list(self._logs):
            later = self._logs[self._logs.index(log) + 1 :]
            # Looked at first: once a later file has data, a single writer has finished with this one.
            superseded = any(os.fstat(each.file.fileno()).st_size for each in later)
            deleted = not os.fstat(log.file.fileno()).st_nlink
            if log.read(self._lines):
                return True
            if superseded or deleted or len(later) > 1:
                log.flush(self._lines)
            if deleted or len(later) > 1:
                if not deleted:
                    self._bookmarks = dict(
                        [*self._bookmarks.items(), (log.identity, log.bookmark())][-_MOST_BOOKMARKS:]
                    )
                self._logs.remove(log)
                self._unwatch(log.watch)
                log.file.close()
                return True
        return bool(self._lines)
