"""A loop's one inotify descriptor, and its view of the mount table.

linuxfd's class for inotify fails on an overflow, and takes only UTF-8 paths, so this does both itself.
"""

import ctypes
import errno
import os
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

import linuxfd
from linuxfd import inotify_c

from reactor import EDGE, READ, Io, Loop
from reactor._core.api import hide

MOUNTED = 1 << 32  # No mask of inotify's. The event's name is the mount point, or empty if that is unknown.
OVERFLOW: int = linuxfd.IN_Q_OVERFLOW
UNMOUNTED = 0x2000

_HEADER = struct.Struct("iIII")
_MASK_ADD = 0x20000000
_LIMITS = {
    errno.EMFILE: "too many open files, or fs.inotify.max_user_instances is reached",
    errno.ENOSPC: "fs.inotify.max_user_watches is reached",
}
_add_watch = ctypes.CDLL(None, use_errno=True).inotify_add_watch


class Event(NamedTuple):
    watch: int
    mask: int
    name: str


Sink = Callable[[list[Event]], None]


class WatchLimitError(OSError):
    """fs.inotify.max_user_watches is reached."""


def _explained(code: int | None, path: str) -> OSError:
    kind = WatchLimitError if code == errno.ENOSPC else OSError
    return kind(code, f"cannot watch {path!r}: {_LIMITS.get(code or 0) or os.strerror(code or 0)}")


class Inotify:
    """Hands each sink the events of its watches. It is open while it has a sink.

    The kernel has one watch for each inode, with every mask that was asked for, so sinks must filter.
    """

    def __init__(self, loop: Loop, purpose: str) -> None:
        self._sinks: set[Sink] = set()
        # Then by the one name that a sink cares for, so that many files in one folder do not hear of each
        # other.
        self._by_watch: dict[int, dict[str | None, Counter[Sink]]] = {}
        self._loop = loop
        with ExitStack() as undo:
            try:
                fd = inotify_c.inotify_init(inotify_c.IN_NONBLOCK | inotify_c.IN_CLOEXEC)
            except OSError as error:
                raise _explained(error.errno, purpose) from None
            self._file = undo.enter_context(open(fd, "rb", buffering=0))
            undo.callback(hide(Io(loop, self._file, self._on_events)).start().stop)
            with suppress(FileNotFoundError):  # Without /proc, mounts go unseen.
                self._table = undo.enter_context(open("/proc/self/mountinfo", "rb", buffering=0))
                self._mounts = self._read_mounts()
                # A change is URGENT only to the first poll, which may be a host's. But the table is always
                # readable, so each change is also an edge, and that lasts until we take it.
                undo.callback(hide(Io(loop, self._table, self._on_mounts)).start(READ | EDGE).stop)
            self._cleanup = undo.pop_all()

    def leave(self, sink: Sink) -> None:
        self._sinks.remove(sink)
        if not self._sinks:
            _by_loop.pop(id(self._loop), None)  # The collector clears it before it ends a dropped task.
            self._cleanup.close()

    def add(self, path: str, mask: int, name: str | None, sink: Sink) -> int:
        watch: int = _add_watch(self._file.fileno(), os.fsencode(path), mask | _MASK_ADD)
        if watch < 0:
            raise _explained(ctypes.get_errno(), path)
        self._by_watch.setdefault(watch, {}).setdefault(name, Counter())[sink] += 1
        return watch

    def remove(self, watch: int, name: str | None, sink: Sink, is_owner: bool) -> None:
        """A forked child shares its parent's watches, so only the owner tells the kernel."""
        sinks = self._by_watch[watch][name]
        sinks[sink] -= 1
        if not sinks[sink]:
            del sinks[sink]
        if not sinks:
            del self._by_watch[watch][name]
        if not self._by_watch[watch]:
            del self._by_watch[watch]
            if is_owner:
                with suppress(OSError):  # The kernel drops a watch by itself when its file goes.
                    inotify_c.inotify_rm_watch(self._file.fileno(), watch)

    def _on_events(self, io: Io, events: int) -> None:
        self.collect()

    def collect(self) -> None:
        """Hands out the events that the kernel has now."""
        batches: defaultdict[Sink, list[Event]] = defaultdict(list)
        data, offset = b"", 0
        with suppress(OSError):  # It is still readable then, so it is tried again.
            data = self._file.read(65536) or b""
        while offset < len(data):
            watch, mask, _, length = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            event = Event(watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0")))
            for sink in self._sinks_for(event):
                batches[sink].append(event)
        for sink, batch in batches.items():
            sink(batch)

    def _sinks_for(self, event: Event) -> set[Sink]:
        if event.mask & OVERFLOW:
            return self._sinks
        by_name = self._by_watch.get(event.watch, {})
        names = by_name if event.mask & UNMOUNTED else (None, event.name)
        return {sink for name in names for sink in by_name.get(name, ())}

    def _read_mounts(self) -> set[bytes]:
        self._table.seek(0)
        return set(filter(None, self._table.readall().split(b"\n")))  # A carriage return is part of a name.

    def _on_mounts(self, io: Io, events: int) -> None:
        try:
            before, self._mounts = self._mounts, self._read_mounts()
            batch = [Event(-1, MOUNTED, _mount_point(line)) for line in before ^ self._mounts]
        except OSError:
            batch = [Event(-1, MOUNTED, "")]
        for sink in self._sinks if batch else ():
            sink(batch)


def _mount_point(line: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), line.split(b" ")[4]))


_by_loop: WeakValueDictionary[int, Inotify] = WeakValueDictionary()


def join(loop: Loop, sink: Sink, purpose: str) -> Inotify:
    inotify = _by_loop[id(loop)] = _by_loop.get(id(loop)) or Inotify(loop, purpose)
    inotify._sinks.add(sink)
    return inotify
