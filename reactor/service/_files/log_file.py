"""One open file of a Tail, cut into lines."""

import errno
import os
import stat
from contextlib import suppress

from reactor.service._files.position import Digest, Mark
from reactor.service._files.watcher import ABSENT, Key, identity

_CHUNK = 1 << 16
REMEMBERED = 1024  # So many first and last bytes show a truncation, even if the file has grown again since.


class TruncatedError(Exception):
    """What was read of the file is no longer there."""


class LogFile:
    identity: tuple[int, int]
    modified: int  # A copy that has more than we know of it was written later than this.

    def __init__(self, fd: int, limit: int) -> None:
        self._file, self.fd, self._limit = open(fd, "rb", buffering=0), fd, limit  # noqa: SIM115
        self.watch: Key | None = None
        self._buffer = bytearray()  # Read, and not yet taken. It ends at `_offset`.
        self._searched = 0  # How much of it has no newline.
        self._is_complete = False  # Nothing will be added to its last line.
        self.is_truncated = False  # It has been seen to be, and has not started again.
        self.is_copy = False  # No writer will add to it, but the next copy may be written over it.
        self.is_spent = False  # A copy that had nothing new when it was found.
        self._offset = 0
        self._size = 0  # When it was last seen to be intact.
        self._first = b""
        self._last_read = self._last_taken = b""  # What comes before the buffer's end, and before its start.
        self._first_digest: Digest | None = None

    @classmethod
    def open(cls, path: str, limit: int) -> "LogFile | None":
        """None if there is no regular file there."""
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                return None
            file = cls(os.open(path, os.O_RDONLY | os.O_NONBLOCK), limit)
        except OSError as error:
            if error.errno in (*ABSENT, errno.EISDIR):
                return None
            raise
        try:
            found = os.fstat(file.fd)
            file.identity, file.modified = identity(found), found.st_mtime_ns
            file.begins_with(file.peek())
        except BaseException:
            file.close()
            raise
        return file

    def close(self) -> None:
        self._file.close()

    def has_data(self) -> bool:
        return bool(self._first or self.peek())

    def peek(self) -> bytes:
        """Its first bytes as they are now."""
        return os.pread(self.fd, REMEMBERED, 0)

    def begins_with(self, first: bytes) -> None:
        """They are learnt early, so that a copy of it is recognised even before it is read."""
        self._first = first

    @property
    def is_blank(self) -> bool:
        """Whether it was empty when last seen."""
        return not self._first

    @property
    def first(self) -> bytes:
        """Its first bytes as they were last seen."""
        return self._first

    @property
    def is_short(self) -> bool:
        """Whether we know so little of it, perhaps only a header, that its successor may begin the same."""
        return len(self._first) < REMEMBERED

    @property
    def unread(self) -> int:
        """How much was left to read when it was last seen to be intact."""
        return max(self._size - self._offset, 0)

    def is_within(self, other: "LogFile") -> bool:
        """Whether the other begins with all that this one has, to judge by both ends of that."""
        size = os.fstat(self.fd).st_size
        count = min(size, REMEMBERED)
        return all(os.pread(self.fd, count, at) == os.pread(other.fd, count, at) for at in (0, size - count))

    def can_give_way_to(self, copy: "LogFile | None") -> bool:
        """Whether the copy has all that was read of this one and not yet taken."""
        return not self._buffer or (copy is not None and os.fstat(copy.fd).st_size >= self._offset)

    # Places

    def mark(self) -> Mark:
        """Just after what has been taken."""
        if self._first_digest is None or self._first_digest.length != len(self._first):
            self._first_digest = Digest.of(self._first)
        last = Digest.of(self._last_taken[-REMEMBERED:])
        return Mark(self.identity[1], self._offset - len(self._buffer), self._first_digest, last)

    def go_to(self, offset: int) -> None:
        start = max(offset - REMEMBERED, 0)
        last, first = os.pread(self.fd, offset - start, start), os.pread(self.fd, REMEMBERED, 0)
        self._offset, self._first, self._first_digest = offset, first, None
        self._last_read = self._last_taken = last
        self._buffer.clear()
        self.is_spent = False
        self._searched, self._size, self._is_complete, self.is_truncated = 0, 0, False, False

    def skip(self, size: int) -> None:
        """Passes over the whole lines in the first `size` bytes."""
        start = max(size - self._limit, 0)
        self.go_to(start + os.pread(self.fd, size - start, start).rfind(b"\n") + 1)

    def start_again(self) -> None:
        """After a truncation. If all before the offset is a hole now, the writer has kept its place."""
        is_hole = self._last_read and os.pread(self.fd, 1, self._offset - 1) == b"\0"
        self.go_to(self._offset if is_hole and os.pread(self.fd, 1, 0) == b"\0" else 0)

    # Lines

    def check(self) -> None:
        """Sets `is_truncated`, and takes nothing in."""
        with suppress(TruncatedError):
            self._read_on(0)

    def _read_on(self, size: int) -> tuple[int, bytes, bytes]:
        """Its time of writing, its first bytes, and those last read with up to `size` more."""
        known, found = len(self._last_read), os.fstat(self.fd)
        data, first = os.pread(self.fd, known + size, self._offset - known), self.peek()
        is_emptied = self._last_read.strip(b"\0") and not data[:known].strip(b"\0")
        if is_emptied or not (_is_still(self._last_read, data) and _is_still(self._first, first)):
            self.is_truncated = True
            raise TruncatedError
        self._size = found.st_size
        return found.st_mtime_ns, first, data

    def read(self) -> bool:
        """Reads one chunk. Returns False at the end of the file. Take all that can be taken first."""
        known = len(self._last_read)
        modified, first, data = self._read_on(_CHUNK)
        if not first.startswith(self._first):
            self._first_digest = None
        self._first, new = first, data[known:]
        if new:
            self.modified = modified
        if new.startswith(b"\0") and self._pass_hole(new):
            return True
        self._offset, self._last_read = self._offset + len(new), data[-REMEMBERED:]
        self._buffer += new
        self._is_complete &= not new
        return bool(new)

    def _pass_hole(self, new: bytes) -> bool:
        """A writer without O_APPEND leaves a hole after a truncation. Zeros in the text itself are kept."""
        try:
            data_at = os.lseek(self.fd, self._offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            data_at = self._offset + len(new)  # It is a hole to the end.
        if data_at == self._offset and self._last_read.strip(b"\0"):
            return False
        if self._buffer.strip(b"\0"):  # An unfinished line comes before the hole.
            return self.finish_line()
        self.go_to(max(data_at, self._offset + len(new) - len(new.lstrip(b"\0"))))
        return True

    def finish_line(self) -> bool:
        """Lets an unfinished line be taken as it is. Returns whether there is one."""
        self._is_complete = bool(self._buffer)
        return self._is_complete

    def has_line(self) -> bool:
        return self._line_end() > 0

    def _line_end(self) -> int:
        end = self._buffer.find(b"\n", self._searched, self._limit) + 1
        if not end and (self._is_complete or len(self._buffer) >= self._limit):
            return min(len(self._buffer), self._limit)
        if not end:
            self._searched = len(self._buffer)
        return end

    def take_line(self) -> bytes | None:
        if not (end := self._line_end()):
            return None
        line = self._last_taken = bytes(self._buffer[:end])
        del self._buffer[:end]
        self._searched = 0
        return line


def _is_still(before: bytes, now: bytes) -> bool:
    """Punching out old blocks turns the start of the bytes to zeros, and moves nothing."""
    now = now[: len(before)]
    return now == before or (len(now) == len(before) and before.endswith(now.lstrip(b"\0")))
