"""Follows a log file through rotations."""

import os
import stat
import time
from collections.abc import Callable
from typing import Any, Self

import linuxfd

from reactor import Loop
from reactor._core.api import checked_callback
from reactor.service._arguments import positive
from reactor.service._files import rotation
from reactor.service._files.inotify import OVERFLOW, Event
from reactor.service._files.listing import file_time
from reactor.service._files.log_file import LogFile, TruncatedError
from reactor.service._files.position import Digest, Mark, Position, parse
from reactor.service._files.watcher import FileWatcher, Key, identity, log, status

_MOST_OPEN = 256
_MOST_BOOKMARKS = 64
_ARRIVAL = linuxfd.IN_CREATE | linuxfd.IN_MOVED_TO


class Tail(FileWatcher):
    """Calls `on_line(tail, line)` for each line that is added to the file at `path`. It need not exist yet.

    A line is bytes, with its newline. A piece without one met `limit`, or the end of a rotated file.
    With a `position` it goes on from there, and without one `from_start` decides.
    """

    def __init__(
        self,
        loop: Loop,
        path: str | os.PathLike[str],
        on_line: Callable[[Self, bytes], object],
        from_start: bool = False,
        *,
        limit: int = 1 << 20,
        position: str | None = None,
    ) -> None:
        super().__init__(loop, path, on_line)
        self._from_start, self._limit = from_start, positive("limit", limit)
        self._resumes = position is not None
        # Where it stands while no file is open: before the first look has succeeded, and after a stop.
        self._saved: Position | None = Position(_now(), []) if position is None else parse(position)
        # Oldest first. A writer goes on with a renamed file until it reopens.
        self._files: list[LogFile] = []
        self._on_caught_up: Callable[[Any], object] | None = None
        # If set, it is told of lines, and takes them itself.
        self._on_lines: Callable[[], object] | None = None

    @property
    def position(self) -> str:
        """Just after the latest line delivered, the current one included. Store it, to go on from there."""
        return str(self._position())

    def _position(self) -> Position:
        if self._saved is not None:
            return self._saved
        # No mark stands for what was written after a truncation, so all from there on is found by its time.
        last = next((index for index, file in enumerate(self._files) if file.is_truncated), len(self._files))
        files = self._files[: last + 1]
        return Position(files[-1].modified if files else self._since, [file.mark() for file in files])

    @property
    def on_caught_up(self) -> Callable[[Self], object] | None:
        """Gets `(tail)` whenever it has delivered all that was written."""
        return self._on_caught_up

    @on_caught_up.setter
    def on_caught_up(self, callback: Callable[[Self], object] | None) -> None:
        self._on_caught_up = None if callback is None else checked_callback(callback, "on_caught_up")

    def _begin(self) -> None:
        self._since = _now()  # For the position while no file is open.
        self._bookmarks: dict[Any, Mark] = {}  # For files that may come back to the path.
        self._current: LogFile | None = None  # The one that has lines to take.
        self._has_more = self._is_caught_up = False  # Neither holds after a look that failed.
        self._owes_caught_up = True
        self._may_have_missed = False  # A file may have come to the path, and gone again.
        self._way: list[Key] | None = None  # The watches on the way to the path, at the last look.
        self._history: os.stat_result | None = None  # The file whose old lines are to be skipped.
        try:
            found = status(self._path)
        except PermissionError:  # It counts as a file that comes later.
            found = None
        if found is not None and not stat.S_ISREG(found.st_mode):
            raise ValueError(f"cannot follow {self._path!r}: it is not a regular file")
        if not self._resumes:
            self._history = None if self._from_start else found
            self._saved = Position(self._since, [])
        self._come_back()

    def _end(self) -> None:
        self._saved = self._position()
        while self._files:
            self._files.pop().close()

    # Finding the files. This goes on during a pause, so that one which is rotated away is still held.

    def _look(self, events: list[Event], rerouted: bool) -> None:
        arrivals = sum(1 for _, mask, _ in events if mask & _ARRIVAL)
        self._may_have_missed |= arrivals > 1 or any(event.mask & OVERFLOW for event in events)
        # Nothing was heard of a folder before it was watched.
        self._may_have_missed |= self._is_blind or self._way not in (None, self._steps)
        self._way = self._steps
        self._has_more = self._is_caught_up = False
        if self._saved is not None:
            self._find_place(self._saved)
        try:
            if rerouted or self._is_blind:
                self._open_newest(has_arrived=arrivals > 0)
            self._drop_spent_copies()
            self._watch_files()
            if self._paused or (self._current is not None and (events or rerouted)):
                self._hold_copies()
        except OSError:
            self._may_have_missed = True
            raise
        finally:  # The files that are open are read whatever becomes of the next.
            if not self._paused:
                self._has_more = self._read()
        self._is_caught_up = not self._paused and not self._has_more

    def _find_place(self, saved: Position) -> None:
        if self._resumes:
            self._files, missing = rotation.find_files(self._path, saved, self._limit)
            # What was rotated in this very tick has been read.
            if self._since < saved.since <= time.time_ns():
                self._since = saved.since
            if any(mark.first.length for mark in missing):
                log.warning(
                    "a file of the saved position of %r is gone, with any lines not yet read", self._path
                )
        elif self._history is not None:
            try:
                self._open_newest()
            except OSError:  # The position has to skip the old lines too, though we cannot read them yet.
                mark = Mark(self._history.st_ino, self._history.st_size, Digest.of(b""), Digest.of(b""))
                self._saved = Position(saved.since, [mark])
                raise
        self._saved = None

    def _open_newest(self, has_arrived: bool = False) -> None:
        present = identity(status(self._path))
        if any(file.identity == present for file in self._files):
            self._may_have_missed = False
            return
        if len(self._files) >= _MOST_OPEN:
            raise OSError(f"{_MOST_OPEN} rotated files are waiting to be read, and no more are opened")
        if self._files:
            self._look_behind(self._files[-1])  # While it is still the last.
            self._files[-1].check()
        file = LogFile.open(self._path, self._limit)
        try:
            assert self._inotify is not None
            self._inotify.collect()  # After the open, so that we hear of any file that came before this one.
            is_hurried = any(event.mask & (_ARRIVAL | OVERFLOW) for event in self._events)
            if self._saved is None and (self._may_have_missed or is_hurried or (has_arrived and not file)):
                self._open_missed(file)
        except BaseException:
            if file is not None:
                file.close()
            raise
        if file is not None:
            self._add(file)
            self._may_have_missed = False  # Until then, a writer may yet fill one that we passed over.

    def _open_missed(self, present: LogFile | None) -> None:
        newest = self._files[-1] if self._files else None
        after = None if newest is None else rotation.name_of(self._path, newest)
        since = os.fstat(newest.fd).st_mtime_ns if newest else self._since
        taken = [*self._identities(), present and present.identity]
        self._insert(len(self._files), rotation.open_later(self._path, after, since, self._limit, taken))

    def _hold_copies(self) -> None:
        """While reading is held up, since a copy may be compressed before we come to the truncation."""
        if 0 < len(self._files) < _MOST_OPEN:
            self._look_behind(self._files[-1])
            self._files[-1].check()
            for file in [each for each in self._files if each.is_truncated]:
                self._follow_truncation(file)

    def _look_behind(self, file: LogFile) -> bool:
        """A short file may have been written, copied and truncated since, and yet begin as it did.

        Returns whether there are such copies, which are put before it.
        """
        if not file.is_short:
            return False
        modified, first = os.fstat(file.fd).st_mtime_ns, file.peek()
        if not first.startswith(file.first) or (modified <= file.modified and first == file.first):
            return False
        copies = []
        if file is self._files[-1]:
            name, taken = rotation.name_of(self._path, file), self._identities()
            copies = rotation.open_forerunners(
                self._path, name, file, file.mark(), file.modified, self._limit, taken
            )
        if copies:
            self._start_again(file, copies)
        file.modified = modified
        file.begins_with(first)
        return bool(copies)

    def _identities(self) -> list[object]:
        return [file.identity for file in self._files]

    def _insert(self, place: int, files: list[LogFile]) -> None:
        """Takes the files over, or closes them."""
        try:
            for file in files:
                # The inode alone does not tell, since it may have been reused.
                mark = self._bookmarks.get(file.identity)
                if mark is not None and mark.offset > file.mark().offset and mark.fits(file.fd):
                    file.go_to(mark.offset)
        except BaseException:
            _close(files)
            raise
        self._files[place:place] = files

    def _add(self, file: LogFile) -> None:
        try:
            if any(each.identity == file.identity for each in self._files):
                return file.close()
            if (mark := self._bookmarks.get(file.identity)) is not None and mark.fits(file.fd):
                file.go_to(mark.offset)
            elif self._history is not None and file.identity == identity(self._history):
                file.skip(min(self._history.st_size, os.fstat(file.fd).st_size))
        except BaseException:
            file.close()
            raise
        if file.is_short and not self._files:  # What was rotated before we began is no copy of it.
            file.modified = max(file.modified, self._since)
        self._bookmarks.pop(file.identity, None)
        self._history = None
        self._files.append(file)

    def _watch_files(self) -> None:
        for file in self._files:
            if file.watch is None:
                # By its descriptor, since it may have any name by now.
                name = f"/proc/self/fd/{file.fd}" if os.path.isdir("/proc/self/fd") else self._path
                try:
                    file.watch = self._watch(
                        name, linuxfd.IN_MODIFY | linuxfd.IN_ATTRIB | linuxfd.IN_CLOSE_WRITE
                    )
                except (PermissionError, FileNotFoundError):
                    self._is_blind = True

    # Reading

    def _read(self) -> bool:
        """Reads one chunk, from the oldest file that has one.

        Returns False if there is nothing left to do.
        """
        if self._current is not None and self._current.has_line():
            return True
        self._current = None
        for index, file in enumerate(self._files):
            if self._look_behind(file):
                return True
            later = self._files[index + 1 :]
            # Looked at first: once a later file has data, a single writer has finished with this one.
            is_superseded = any(each.has_data() for each in later)
            is_deleted = not os.fstat(file.fd).st_nlink
            try:
                has_read = file.read()
            except TruncatedError:
                if not self._follow_truncation(file):
                    file.finish_line()
                    self._current = file
                return True
            is_over = is_deleted or len(later) > 1 or (file.is_copy and bool(later))
            if has_read or ((is_superseded or is_over) and file.finish_line()):
                self._current = file
                return True
            if is_over:
                self._let_go(file, is_deleted)
                return True
        return False

    def _follow_truncation(self, file: LogFile) -> bool:
        """What had not been read may be in a copy. Returns False if what had been must be taken first."""
        position, modified = Position(file.modified, [file.mark()]), os.fstat(file.fd).st_mtime_ns
        name, lost = rotation.name_of(self._path, file), file.unread
        copies, missing = rotation.find_files(self._path, position, self._limit, self._identities(), name)
        is_ready = False
        try:
            is_ready = file.can_give_way_to(None if missing else copies[0])
        finally:
            if not is_ready:
                _close(copies)
        if is_ready:
            self._start_again(file, copies)
            file.modified = modified
            if missing and lost:
                log.warning("%r was truncated, and no copy has the %d bytes not yet read", self._path, lost)
        return is_ready

    def _start_again(self, file: LogFile, copies: list[LogFile]) -> None:
        """From its top, after the copies. It takes them over, or closes them."""
        for copy in copies:
            copy.is_copy = True
        self._insert(self._files.index(file), copies)
        try:
            file.start_again()
        except BaseException:
            self._files = [each for each in self._files if each not in copies]
            _close(copies)
            raise
        self._drop_spent_copies()

    def _drop_spent_copies(self) -> None:
        """At once, or the next backup, written over one, would pass for the log. The last holds our place."""
        for file in [each for each in self._files[:-1] if each.is_spent]:
            self._let_go(file, is_deleted=False)

    def _let_go(self, file: LogFile, is_deleted: bool) -> None:
        if not is_deleted:
            self._bookmarks = dict(
                [*self._bookmarks.items(), (file.identity, file.mark())][-_MOST_BOOKMARKS:]
            )
        self._since = max(self._since, file.modified)
        self._files.remove(file)
        self._unwatch(file.watch)
        file.close()

    def _take_line(self) -> bytes | None:
        return None if self._current is None else self._current.take_line()

    def _report(self) -> None:
        if self._on_lines is not None and self._current is not None and self._current.has_line():
            self._on_lines()
            return
        if self._has_more:
            self._come_back()  # First, so that a callback which raises or stops the run loses nothing.
        while self._may_report() and self._current is not None and (line := self._current.take_line()):
            self._owes_caught_up = True
            self.callback(self, line)
        if self._is_caught_up and self._owes_caught_up and self._may_report():
            self._owes_caught_up = False
            if self._on_caught_up is not None:
                self._on_caught_up(self)


def _close(files: list[LogFile]) -> None:
    for file in files:
        file.close()


def _now() -> int:
    return file_time() - 1
