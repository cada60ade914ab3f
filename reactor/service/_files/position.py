"""A Tail's position, which programs store.

docs/files.md gives the format, and every later version must read it.
"""

import os
import re
from _blake2 import blake2b  # The one that hashlib offers, without loading OpenSSL.
from typing import NamedTuple

_VERSION = "1"
_NUMBER, _DIGEST = "[0-9a-f]{1,16}", "[0-9a-f]{1,3}-[0-9a-f]{16}"
_FORMAT = re.compile(rf"{_VERSION}:{_NUMBER}(:{_NUMBER}\.{_NUMBER}\.{_DIGEST}\.{_DIGEST})*:\.")


class Digest(NamedTuple):
    """Stands for a few of a file's bytes."""

    length: int
    value: str

    @classmethod
    def of(cls, data: bytes) -> "Digest":
        return cls(len(data), blake2b(data, digest_size=8).hexdigest())

    def __str__(self) -> str:
        return f"{self.length:x}-{self.value}"


class Mark(NamedTuple):
    """A place in one file. It has no device number, since that can change with a reboot."""

    inode: int
    offset: int
    first: Digest  # Of the file's first bytes, since inodes are reused, and a copy has another.
    last: Digest  # Of those just before the offset, since logs may all begin alike.

    def fits(self, fd: int) -> bool:
        """Whether the open file has the bytes of the marked one. Its first may have been punched out."""
        found, first = os.fstat(fd), os.pread(fd, self.first.length, 0)
        is_punched = found.st_ino == self.inode and first.startswith(b"\0") and self.last.length > 0
        if found.st_size < self.offset or not (Digest.of(first) == self.first or is_punched):
            return False
        last = os.pread(fd, self.last.length, self.offset - self.last.length)
        hole_ends_in_last = is_punched and last.startswith(b"\0") and not last.endswith(b"\0")
        return Digest.of(last) == self.last or hole_ends_in_last


class Position(NamedTuple):
    # In nanoseconds. A rotated file that was written later than this has lines that are not marked.
    since: int
    marks: list[Mark]  # Oldest first.

    def __str__(self) -> str:
        marks = "".join(f":{mark.inode:x}.{mark.offset:x}.{mark.first}.{mark.last}" for mark in self.marks)
        return f"{_VERSION}:{max(self.since, 0):x}{marks}:."


def parse(text: str) -> Position:
    """White space around it does not matter, as a file may add some."""
    if not isinstance(text, str):
        raise TypeError(f"position must be a str that Tail.position gave, or None, not {type(text).__name__}")
    bare = text.removeprefix("\ufeff").strip()
    version, *fields = bare.split(":")
    if fields and version.isdecimal() and version != _VERSION:
        raise ValueError(
            f"the position has format {version}, and this version of reactor reads only {_VERSION}"
        )
    marks = [_mark(*field.split(".")) for field in fields[1:-1]] if _FORMAT.fullmatch(bare) else None
    if marks is None or any(not mark.last.length <= mark.offset < 1 << 63 for mark in marks):
        raise ValueError(f"position is not one that Tail.position gave, or has been cut short: {text[:80]!r}")
    return Position(int(fields[0], 16), marks)


def _mark(inode: str, offset: str, *digests: str) -> Mark:
    first, last = (Digest(int(each[:-17], 16), each[-16:]) for each in digests)
    return Mark(int(inode, 16), int(offset, 16), first, last)
