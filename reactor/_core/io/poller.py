"""The epoll set, and the table from descriptors to their watchers."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING, Any

from reactor._core import descriptors
from reactor._core.signals.kernel import Channel
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import before, first_at, poller_of, set_before

# An event's token has the fd in its low half. The high half is the generation of a watched fd's
# registration, or this flag and a bit that names one of the loop's own descriptors.
_OWN = 0x8000000000000000

# epoll goes on reporting a closed fd while a duplicate lives, and only a system call can tell.
# It is made for a registration's first event, and then once in this many.
_VERIFY_EVERY = 128

# Only a new set is rid of such an fd, and building one takes time in proportion to all registrations.
# So after a rebuild, one stale event is put up with for each so many of those.
_REGISTRATIONS_PER_STALE_EVENT = 4


class MixedTriggeringError(ValueError):
    """One descriptor's watchers asked for both edge and level triggering."""


class NotPollableError(ValueError):
    """epoll refuses this kind of file."""


class FdWatcher(Watcher):
    """The base of every descriptor watcher. `_watch` starts it, and `_fire` should `_take` epoll's mask."""

    _sibling: Any  # The next watcher of the same fd, or None. The first one's `before` is the last.
    _token: int
    _fd: int
    _unverified: int
    _interest: int
    _fired: int

    def _watch(self, fd: int, interest: int, in_front: bool = False, rearm: bool = True) -> None:
        """Starts it, or changes its interest.

        `in_front` serves it before older watchers of the fd. Without `rearm`, the kernel is told only if
        the watchers together now ask for more, so that no new edge is raised.
        """
        poller_of(self._loop).watch(self, fd, interest, in_front, rearm)

    def _collect(self, events: int) -> None:
        self._fired |= events
        self._loop._ready.push(self)

    def _take(self) -> int:
        events = self._fired
        self._fired = 0
        return events

    def _detach(self) -> None:
        self._fired = 0
        poller_of(self._loop).unwatch(self, self._token != 0)

    def _on_evicted(self) -> None:
        """Called once it has been stopped because its descriptor was closed."""
        message = f"{self._label()} was stopped: its descriptor was closed while being watched"
        warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _subject(self) -> str:
        return f"fd {self._fd}"


def _new_epoll() -> int:
    fd = c.epoll_create1(c.EPOLL_CLOEXEC)
    if fd < 0:
        raise descriptors.failure(c.errno, "create an epoll set")
    return fd


def _refusal(error: int, fd: int) -> Exception:
    if error == c.EPERM:
        try:
            target = f" ({os.readlink(f'/proc/self/fd/{fd}')})"
        except OSError:
            target = ""
        return NotPollableError(
            f"cannot watch fd {fd}{target}: epoll does not support regular files, directories or "
            "/dev/null; read it directly, or watch it with reactor.service.Path"
        )
    cause = {c.EBADF: "it is closed", c.ENOSPC: "fs.epoll.max_user_watches is reached"}.get(error, "")
    return descriptors.failure(error, f"watch fd {fd}", cause)


class Poller:
    _events: c.Pointer[c.epoll_event]
    _capacity: int
    _count: int
    _registered: int
    _generation: int
    _tallies: c.Pointer[c.tally]  # By fd, like the table.
    _tallied: int
    _tolerance: int  # How many more stale events to put up with.
    _unwatched_since_wait: bool
    _is_nested: bool

    def __init__(self) -> None:
        self._fd = self._number = self._outer = -1
        self._table: list[FdWatcher | None] = []  # Each fd's first watcher.
        self._own: dict[int, int] = {}

    def __dealloc__(self) -> None:
        c.free(self._events)
        c.free(self._tallies)

    def open(self) -> None:
        self._fd = self._number = descriptors.moved(_new_epoll(), self._number)
        self._evict(self._fill(self._fd))

    def close(self) -> None:
        """Touches no registration: after a fork, they are the parent's too."""
        for fd in (self._fd, self._outer):
            if fd >= 0:
                c.close(fd)
        self._fd = self._outer = -1
        self._is_nested = False
        self._count = 0
        self._own.clear()

    def outer_fd(self) -> int:
        """An epoll set around ours, so that a host's registration survives `_rebuild`."""
        if self._outer < 0:
            self._outer = _new_epoll()
        self._nest()
        return self._outer

    def _nest(self) -> None:
        if self._outer >= 0 and not self._is_nested:
            if error := c.epoll_ctl(self._outer, c.EPOLL_CTL_ADD, self._fd, c.EPOLLIN, 0):
                raise descriptors.failure(error, "nest the epoll set")
            self._is_nested = True

    def add_own(self, fd: int, bit: int) -> None:
        """Registers one of the loop's own descriptors, which `wait` reports as `bit`."""
        self._evict([fd])  # Stopping an earlier watcher of this number would unregister ours.
        self._make_room()
        token = _OWN | bit << 32 | fd
        error = c.epoll_ctl(self._fd, c.EPOLL_CTL_ADD, fd, c.EPOLLIN, token)
        if error:
            raise _refusal(error, fd)
        self._own[fd] = token

    def _make_room(self) -> None:
        """Keeps a place for every descriptor, so that one wait sees all that are ready."""
        needed = self._registered + len(self._own) + 1
        if needed > self._capacity:
            self._events = c.resize_events(self._events, 2 * needed)
            self._capacity = 2 * needed

    def watch(self, watcher: FdWatcher, fd: int, interest: int, in_front: bool, rearm: bool) -> None:
        if fd < 0:
            raise ValueError(f"cannot watch fd {fd}: it is closed, or was never open")
        if watcher._active and fd != watcher._fd:
            watcher._deactivate()
        first = first_at(self._table, fd)
        if first is None:
            self._register(watcher, fd, interest)
        else:
            others = c.merged(self._tallies + fd, watcher._interest if watcher._active else 0)
            mixed = others != 0 and (others ^ interest) & c.EPOLLET != 0
            if mixed or (not rearm and others | interest == others):
                error = 0 if self._still_registered(first) else c.ENOENT
            else:
                error = c.epoll_ctl(self._fd, c.EPOLL_CTL_MOD, fd, others | interest, first._token)
            if error in (c.ENOENT, c.EBADF, c.EPERM):
                self._evict([fd])
                self._register(watcher, fd, interest)
            elif error:
                raise _refusal(error, fd)
            elif mixed:
                raise MixedTriggeringError(
                    f"cannot mix edge and level triggering on fd {fd}: epoll keeps one setting"
                )
            else:
                watcher._token = first._token
        if watcher._active:
            c.count(self._tallies + fd, watcher._interest, -1)
        else:
            watcher._fd = fd
            self._link(watcher, in_front)
            watcher._activate()
        watcher._interest = interest
        c.count(self._tallies + fd, interest, 1)

    def _register(self, watcher: FdWatcher, fd: int, interest: int) -> None:
        self._make_room()
        self._generation = self._generation % 0x7FFFFFFF + 1
        token = self._generation << 32 | fd
        error = c.epoll_ctl(self._fd, c.EPOLL_CTL_ADD, fd, interest, token)
        if error == c.EEXIST:
            if fd in self._own:
                raise ValueError(f"cannot watch fd {fd}: it is the loop's own; was yours closed?")
            # Left from a watcher that was stopped while this file was open under another number only.
            error = c.epoll_ctl(self._fd, c.EPOLL_CTL_MOD, fd, interest, token)
        if error:
            raise _refusal(error, fd)
        if fd >= self._tallied:
            self._tallies = c.grow_tallies(self._tallies, self._tallied, fd + fd // 2 + 16)
            self._tallied = fd + fd // 2 + 16
        while len(self._table) <= fd:
            self._table.append(None)
        self._registered += 1
        watcher._token = token
        watcher._unverified = _VERIFY_EVERY

    def _link(self, watcher: FdWatcher, in_front: bool) -> None:
        first = first_at(self._table, watcher._fd)
        set_before(watcher, watcher if first is None else before(first))
        if first is None or in_front:
            watcher._sibling = first
            self._table[watcher._fd] = watcher
        else:
            before(first)._sibling = watcher
        if first is not None:
            set_before(first, watcher)

    def _unlink(self, watcher: FdWatcher) -> None:
        first, following = first_at(self._table, watcher._fd), watcher._sibling
        set_before(first if following is None else following, before(watcher))
        if first is watcher:
            self._table[watcher._fd] = following
        else:
            before(watcher)._sibling = following
        watcher._sibling = None

    def unwatch(self, watcher: FdWatcher, in_kernel: bool) -> None:
        self._unlink(watcher)
        c.count(self._tallies + watcher._fd, watcher._interest, -1)
        others = c.merged(self._tallies + watcher._fd, 0)
        self._unwatched_since_wait = True
        if first_at(self._table, watcher._fd) is None:
            self._registered -= 1
        if in_kernel and self._fd >= 0 and others | watcher._interest != others:
            # This fails if the fd was closed first. Should its events outlive it, `collect` will see.
            operation = c.EPOLL_CTL_MOD if others else c.EPOLL_CTL_DEL
            c.epoll_ctl(self._fd, operation, watcher._fd, others, watcher._token)

    def wait(self, channel: Channel, timeout: int) -> int:
        """Waits up to `timeout` milliseconds. Returns the bits of the loop's own ready descriptors."""
        count = channel.wait(self._fd, self._events, self._capacity, timeout)
        if count < 0 and count != -c.EINTR:
            raise descriptors.failure(-count, "wait on the epoll set")
        self._count = max(count, 0)
        self._unwatched_since_wait = False
        own = 0
        for index in range(self._count):
            if self._events[index].data.u64 & _OWN:
                own |= (self._events[index].data.u64 ^ _OWN) >> 32
        return own

    def collect(self) -> None:
        """Hands each event of the last wait to the watchers that asked for it."""
        stale, closed = 0, None
        count = self._count
        self._count = 0
        for index in range(count):
            token = self._events[index].data.u64
            if token & _OWN:
                continue
            watcher = first_at(self._table, token & c.UINT32_MAX)
            if watcher is None or watcher._token != token:
                stale += not self._unwatched_since_wait
                continue
            watcher._unverified += 1
            if watcher._unverified >= _VERIFY_EVERY:
                if not self._still_registered(watcher):
                    stale, closed = stale + 1, closed or []
                    closed.append(watcher._fd)
                    continue
                watcher._unverified = 0
            events = self._events[index].events
            while watcher is not None:
                if events & (watcher._interest | c.EPOLLHUP | c.EPOLLERR):
                    watcher._collect(events)
                watcher = watcher._sibling
        if stale > self._tolerance:
            self._rebuild()
        elif stale:
            self._tolerance -= stale
            self._evict(closed or [])
        elif self._outer >= 0:
            self._nest()  # In case that failed in a rebuild.

    def _still_registered(self, watcher: FdWatcher) -> bool:
        """Whether the number still means the file that was registered. Unlike MOD, ADD raises no edge."""
        error = c.epoll_ctl(self._fd, c.EPOLL_CTL_ADD, watcher._fd, 0, 0)
        if not error:
            c.epoll_ctl(self._fd, c.EPOLL_CTL_DEL, watcher._fd, 0, 0)
        return error != 0 and error != c.EBADF and error != c.EPERM

    def watchers_of(self, fd: int) -> list[FdWatcher]:
        found = []
        watcher = first_at(self._table, fd)
        while watcher is not None:
            found.append(watcher)
            watcher = watcher._sibling
        return found

    def watchers(self) -> list[FdWatcher]:
        return [watcher for fd in range(len(self._table)) for watcher in self.watchers_of(fd)]

    def _evict(self, fds: list[int]) -> None:
        """Stops the watchers of descriptors that were closed under them."""
        evicted = []
        for fd in fds:
            while (watcher := first_at(self._table, fd)) is not None:
                watcher._token = 0  # The number may mean another file now: leave the kernel alone.
                watcher._deactivate()
                evicted.append(watcher)
        # Last, since a warning can be an error.
        for watcher in evicted:
            watcher._on_evicted()

    def _rebuild(self) -> None:
        """Replaces the set, which is the only way to be rid of a registration whose number is gone."""
        closed = []
        for first in self._table:
            if first is not None and not self._still_registered(first):
                closed.append(first._fd)
        try:
            self._evict(closed)
        finally:
            self._replace_set()

    def _replace_set(self) -> None:
        """The new set takes the old one's number, and not the one that the program has just closed."""
        if self._fd < 0:
            return
        fresh = _new_epoll()
        try:
            closed = self._fill(fresh)
            if self._is_nested:
                c.epoll_ctl(self._outer, c.EPOLL_CTL_DEL, self._fd, 0, 0)
                self._is_nested = False
            if c.dup3(fresh, self._fd, c.EPOLL_CLOEXEC) < 0:
                raise descriptors.failure(c.errno, "replace the epoll set")
        finally:
            c.close(fresh)
        self._tolerance = self._registered // _REGISTRATIONS_PER_STALE_EVENT
        try:
            self._evict(closed)
        finally:
            self._nest()

    def _fill(self, epoll: int) -> list[int]:
        """Registers everything with a new set. Returns the descriptors that turned out to be closed."""
        closed = []
        wanted = [(fd, c.EPOLLIN, token) for fd, token in self._own.items()]
        for first in self._table:
            if first is not None:
                wanted.append((first._fd, c.merged(self._tallies + first._fd, 0), first._token))
        for fd, interest, token in wanted:
            error = c.epoll_ctl(epoll, c.EPOLL_CTL_ADD, fd, interest, token)
            if error in (c.EBADF, c.EPERM) or fd == epoll:  # The set itself may have taken a freed number.
                closed.append(fd)
            elif error:
                raise _refusal(error, fd)
        return closed

    def drop_closed(self) -> None:
        """For after a fork, before new descriptors take the numbers that the child has closed."""
        closed = []
        for first in self._table:
            if first is not None and not c.is_open(first._fd):
                closed.append(first._fd)
        self._evict(closed)
