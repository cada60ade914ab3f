"""An inotify descriptor.

linuxfd's class for it fails on an overflow and on names that are not UTF-8, so this reads the events itself.
"""

import errno
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from linuxfd import inotify_c

_HEADER = struct.Struct("iIII")
_LIMITS = {
    errno.EMFILE: "too many open files, or fs.inotify.max_user_instances is reached",
    errno.ENOSPC: "fs.inotify.max_user_watches is reached",
}


def _explained(error: OSError, path: str) -> OSError:
    return OSError(error.errno, f"cannot watch {path!r}: {_LIMITS.get(error.errno or 0, error.strerror)}")


class Inotify:
    def __init__(self, purpose: str) -> None:
        try:
            fd = inotify_c.inotify_init(inotify_c.IN_NONBLOCK | inotify_c.IN_CLOEXEC)
        except OSError as error:
            raise _explained(error, purpose) from None
        self.file = open(fd, "rb", buffering=0)  # noqa: SIM115

    def add(self, path: str, mask: int) -> int:
        try:
            watch: int = inotify_c.inotify_add_watch(self.file.fileno(), path, mask)
        except OSError as error:
            raise _explained(error, path) from None
        return watch

    def remove(self, watch: int) -> None:
        with suppress(OSError):  # The kernel drops a watch by itself when its file goes.
            inotify_c.inotify_rm_watch(self.file.fileno(), watch)

    def read(self) -> Iterator[tuple[int, int, str]]:
        """One batch of (watch, mask, name)."""
        data, offset = self.file.read(65536) or b"", 0
        while offset < len(data):
            watch, mask, _, length = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
