"""The epoll set, and the table from descriptors to their watchers."""

from __future__ import annotations

import os
import select
import warnings
from typing import TYPE_CHECKING, Any

from reactor._core import descriptors
from reactor._core.signals.kernel import Channel
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import first_at

# An event's token has the fd in its low half. The high half is the generation of a watched fd's
# registration, or this flag and a bit that names one of the loop's own descriptors.
_OWN = 0x8000000000000000

# epoll goes on reporting a closed fd while a duplicate lives, and only a system call can tell.
# It is made for a registration's first event, and then once in this many.
_VERIFY_EVERY = 128


class MixedTriggeringError(ValueError):
    pass


class NotPollableError(ValueError):
    pass


class FdWatcher(Watcher):
    """The mechanism of every face's descriptor watcher. Its masks are epoll's."""

    _poller: Poller
    _sibling: Any  # The next watcher of the same fd, or None.
    _token: int
    _fd: int
    _unverified: int
    _interest: int
    _fired: int

    def _collect(self, events: int) -> None:
        self._fired |= events
        self._loop._ready.push(self)

    def _take(self) -> int:
        events = self._fired
        self._fired = 0
        return events

    def _detach(self) -> None:
        self._fired = 0
        self._poller.unwatch(self)

    def _subject(self) -> str:
        return f"fd {self._fd}"


def _merged(first: FdWatcher | None, without: FdWatcher | None) -> int:
    interest = 0
    while first is not None:
        if first is not without:
            interest |= first._interest
        first = first._sibling
    return interest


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
    _unwatched_since_wait: bool

    def __init__(self) -> None:
        self._fd = -1
        self._set: select.epoll | None = None
        self._outer: select.epoll | None = None
        self._table: list[FdWatcher | None] = []
        self._own: dict[int, int] = {}

    def __dealloc__(self) -> None:
        c.free(self._events)

    def open(self) -> None:
        self._set = descriptors.new_epoll()
        self._fd = self._set.fileno()
        self._evict(self._fill(self._fd))

    def close(self) -> None:
        """Touches no registration: after a fork, they are the parent's too."""
        for epoll in (self._set, self._outer):
            if epoll is not None:
                epoll.close()
        self._set = self._outer = None
        self._fd = -1
        self._count = 0
        self._own.clear()

    def outer_fd(self) -> int:
        """An epoll set around ours, so that a host's registration survives `_rebuild`."""
        if self._outer is None:
            outer = descriptors.new_epoll()
            with descriptors.explained("nest the epoll set"):
                outer.register(self._fd, select.EPOLLIN)
            self._outer = outer
        return self._outer.fileno()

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

    def watch(self, watcher: FdWatcher, fd: int, interest: int, like_libevent: bool = False) -> None:
        """Starts the watcher, or changes its interest.

        `like_libevent` serves it before older watchers of the fd, and raises no edge unless it asks for more.
        """
        if fd < 0:
            raise ValueError(f"cannot watch fd {fd}: it is closed, or was never open")
        first = first_at(self._table, fd)
        if first is None:
            self._register(watcher, fd, interest)
        else:
            others = _merged(first, watcher)
            mixed = others != 0 and (others ^ interest) & c.EPOLLET != 0
            if mixed or (like_libevent and others | interest == others):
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
        watcher._interest = interest
        if not watcher._active:
            watcher._poller = self
            watcher._fd = fd
            self._link(watcher, like_libevent)
            watcher._activate()

    def _register(self, watcher: FdWatcher, fd: int, interest: int) -> None:
        self._make_room()
        self._generation = (self._generation + 1) & 0x7FFFFFFF
        token = self._generation << 32 | fd
        error = c.epoll_ctl(self._fd, c.EPOLL_CTL_ADD, fd, interest, token)
        if error == c.EEXIST:
            if fd in self._own:
                raise ValueError(f"cannot watch fd {fd}: it is the loop's own; was yours closed?")
            # Left from a watcher that was stopped while this file was open under another number only.
            error = c.epoll_ctl(self._fd, c.EPOLL_CTL_MOD, fd, interest, token)
        if error:
            raise _refusal(error, fd)
        while len(self._table) <= fd:
            self._table.append(None)
        self._registered += 1
        watcher._token = token
        watcher._unverified = _VERIFY_EVERY

    def _link(self, watcher: FdWatcher, in_front: bool) -> None:
        last = first_at(self._table, watcher._fd)
        if last is None or in_front:
            watcher._sibling = last
            self._table[watcher._fd] = watcher
        else:
            while last._sibling is not None:
                last = last._sibling
            last._sibling = watcher

    def unwatch(self, watcher: FdWatcher) -> None:
        before = first_at(self._table, watcher._fd)
        others = _merged(before, watcher)
        if before is watcher:
            self._table[watcher._fd] = watcher._sibling
        elif before is not None:
            while before._sibling is not watcher:
                before = before._sibling
            before._sibling = watcher._sibling
        watcher._sibling = None
        self._unwatched_since_wait = True
        if not others:
            self._registered -= 1
        if self._fd >= 0 and others | watcher._interest != others:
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
        stale = False
        count = self._count
        self._count = 0
        for index in range(count):
            token = self._events[index].data.u64
            if token & _OWN:
                continue
            watcher = first_at(self._table, token & c.UINT32_MAX)
            if watcher is None or watcher._token != token:
                stale |= not self._unwatched_since_wait
                continue
            watcher._unverified += 1
            if watcher._unverified >= _VERIFY_EVERY:
                if not self._still_registered(watcher):
                    stale = True
                    continue
                watcher._unverified = 0
            events = self._events[index].events
            while watcher is not None:
                if events & (watcher._interest | c.EPOLLHUP | c.EPOLLERR):
                    watcher._collect(events)
                watcher = watcher._sibling
        if stale:
            self._rebuild()

    def _still_registered(self, watcher: FdWatcher) -> bool:
        """Whether the number still means the file that was registered. Unlike MOD, ADD raises no edge."""
        error = c.epoll_ctl(self._fd, c.EPOLL_CTL_ADD, watcher._fd, 0, 0)
        if not error:
            c.epoll_ctl(self._fd, c.EPOLL_CTL_DEL, watcher._fd, 0, 0)
        return error != 0 and error != c.EBADF and error != c.EPERM

    def watchers(self) -> list[FdWatcher]:
        found = []
        for fd in range(len(self._table)):
            watcher = first_at(self._table, fd)
            while watcher is not None:
                found.append(watcher)
                watcher = watcher._sibling
        return found

    def _evict(self, fds: list[int]) -> None:
        """Stops the watchers of descriptors that were closed under them."""
        evicted = []
        for fd in fds:
            while (watcher := first_at(self._table, fd)) is not None:
                watcher._interest = 0  # The number may mean another file now: leave the kernel alone.
                watcher._deactivate()
                evicted.append(watcher)
        # Last, since a warning can be an error.
        for watcher in evicted:
            message = f"{watcher._label()} was stopped: its descriptor was closed while being watched"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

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
        if self._set is None:
            return
        fresh = descriptors.new_epoll()
        closed = self._fill(fresh.fileno())
        if self._outer is not None:
            with descriptors.explained("nest the epoll set"):
                self._outer.register(fresh, select.EPOLLIN)
                self._outer.unregister(self._set)
        self._set.close()
        self._set = fresh
        self._fd = fresh.fileno()
        self._evict(closed)

    def _fill(self, epoll: int) -> list[int]:
        """Registers everything with a new set. Returns the descriptors that turned out to be closed."""
        closed = []
        wanted = [(fd, c.EPOLLIN, token) for fd, token in self._own.items()]
        for first in self._table:
            if first is not None:
                wanted.append((first._fd, _merged(first, None), first._token))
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
