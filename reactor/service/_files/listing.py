"""The files of a folder, listed once for all the Tails in it."""

import os
import time
from bisect import bisect_left
from collections import defaultdict
from itertools import islice, takewhile

from reactor.service._files.watcher import ABSENT

_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE
_SECOND = 10**9


class Listing:
    def __init__(self, folder: str) -> None:
        self._by_inode: defaultdict[int, list[str]] = defaultdict(list)
        with os.scandir(folder) as entries:
            for each in entries:
                if each.is_file(follow_symlinks=False):
                    self._by_inode[each.inode()].append(each.name)
        self._names = sorted(name for names in self._by_inode.values() for name in names)

    def with_inode(self, inode: int) -> list[str]:
        return self._by_inode.get(inode, [])

    def starting_with(self, prefix: str) -> list[str]:
        rest = islice(self._names, bisect_left(self._names, prefix), None)
        return list(takewhile(lambda name: name.startswith(prefix), rest))


_latest: tuple[object, Listing] | None = None  # Replaced whole, since loops on other threads share it.


def listing_of(folder: str) -> Listing | None:
    """None if the folder is absent, or may not be listed. A failure that may pass is raised."""
    global _latest
    try:
        now, found, latest = file_time(), os.stat(folder), _latest
        state = folder, found.st_dev, found.st_ino, found.st_ctime_ns
        if latest is not None and latest[0] == state:
            return latest[1]
        listing = Listing(folder)
    except OSError as error:
        if error.errno in ABSENT or (
            isinstance(error, PermissionError) and not os.access(folder, os.R_OK, effective_ids=True)
        ):
            return None
        raise
    # A second change within one tick of the file system's clock would leave the folder's time as it is.
    tick = 0 if found.st_ctime_ns % _SECOND else 2 * _SECOND
    if found.st_ctime_ns + tick < now:
        _latest = state, listing
    return listing


def file_time() -> int:
    """The time that a file would get if it were written now, or a little less."""
    return time.clock_gettime_ns(_CLOCK_OF_FILES)
