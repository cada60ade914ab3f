"""Decides when a file is complete, for a Directory.

The kernel says when a file is closed after writing. It has not said so for a file that was found in a
listing, or linked in, so then it is asked whether anything has the file open for writing.
"""

import fcntl
import os
import signal
import stat
from collections.abc import Iterator

from reactor.service._files.watcher import ABSENT

Stamp = tuple[int, int, int]


class Completion:
    """All paths are relative to the directory."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._unfinished: set[str] = set()
        self._to_ask: dict[str, bool] = {}  # Whether each was listed, so that no event may come for it.
        self._vouched: dict[str, Stamp] = {}  # Found complete by asking. Its event may be on the way too.

    def appeared(self, path: str, is_listed: bool) -> None:
        self._unfinished.add(path)
        self._to_ask[path] = is_listed

    def written(self, path: str) -> None:
        self._unfinished.add(path)

    def events_were_lost(self) -> None:
        self._to_ask.update(dict.fromkeys(self._unfinished, True))

    def closed(self, path: str) -> bool:
        """Returns whether that is news."""
        stamp = self._vouched.get(path)
        self.forget(path)
        try:
            return stamp is None or stamp != _stamp(os.lstat(f"{self._root}/{path}"))
        except OSError:
            return True

    def forget(self, path: str) -> None:
        self._unfinished.discard(path)
        self._to_ask.pop(path, None)
        self._vouched.pop(path, None)

    def ask(self) -> Iterator[str]:
        """Those that turn out to be complete. If it raises, the rest are asked about the next time."""
        for path, is_listed in list(self._to_ask.items()):
            stamp = _if_complete(f"{self._root}/{path}", is_listed)
            del self._to_ask[path]
            if stamp is not None:
                self._unfinished.discard(path)
                self._vouched[path] = stamp
                yield path


def _stamp(found: os.stat_result) -> Stamp:
    return found.st_ino, found.st_size, found.st_mtime_ns


def _if_complete(path: str, is_listed: bool) -> Stamp | None:
    try:
        found = os.lstat(path)
        # An empty one that has only just appeared may be in the middle of its maker's `open`.
        if not stat.S_ISREG(found.st_mode) or not (is_listed or found.st_size):
            return None
        has_writer = _has_writer(path)
    except OSError as error:
        if error.errno in ABSENT:
            return None
        raise
    # Where it cannot be known, a report too early is followed by another, but none at all would lose the
    # file.
    return _stamp(found) if has_writer is False or (has_writer is None and is_listed) else None


def _has_writer(path: str) -> bool | None:
    """The kernel grants a read lease only on a file with no writer, and only to its owner or root."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (PermissionError, BlockingIOError):
        return None
    try:
        # Should a writer come this instant: SIGIO would kill us.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)  # A fork could keep it alive beyond the close.
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(fd)
    return False
