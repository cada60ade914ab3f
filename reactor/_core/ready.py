# cython: nonecheck=False
"""The ready queue: what has been collected and waits to be called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reactor._core.native import begin_ring, link_before, splice, unlink


class Entry:
    """Something that can be called from the queue. It is its own list node, so queueing allocates nothing.

    Entries can form chains of any length. CPython's trashcan frees those without deep recursion.
    """

    _next: Any  # An Entry while queued, else None.
    _priority: int
    _active: bool
    _background: bool
    _hidden: bool
    _in_heap: bool

    def _fire(self) -> None:
        raise NotImplementedError

    def _unqueue(self) -> None:
        if self._next is not None:
            unlink(self)


class Lane(Entry):
    """The entries of one priority, oldest first: a ring in which the lane itself marks both ends."""

    def __init__(self, priority: int) -> None:
        self._priority = priority
        begin_ring(self)

    def pop(self) -> Entry:
        entry: Entry = self._next
        unlink(entry)
        return entry


class ReadyQueue:
    """One lane per priority, and one for what must wait until the next turn. Queueing twice does nothing."""

    def __init__(self) -> None:
        # With the first loop, and no later: a running one may have no descriptor left for an import.
        from sortedcontainers import SortedDict

        self._usual = Lane(0)
        self._later = Lane(0)
        self._by_priority = SortedDict({0: self._usual})
        self._lanes = [self._usual]

    def prepare(self, priority: int) -> None:
        """Makes the lane ahead of its use, so that collecting cannot fail halfway."""
        if priority != 0 and priority not in self._by_priority:
            by_priority = self._by_priority.copy()  # SortedDict is Python code, which can be interrupted.
            by_priority[priority] = Lane(priority)
            self._lanes, self._by_priority = list(by_priority.values()), by_priority

    def push(self, entry: Entry) -> None:
        if entry._next is None:
            if entry._priority == 0:
                link_before(self._usual, entry)
            else:
                link_before(self._by_priority[entry._priority], entry)

    def push_front(self, entry: Entry) -> None:
        if entry._next is None:
            lane = self._by_priority[entry._priority]
            link_before(lane._next, entry)

    def defer(self, entry: Entry) -> None:
        if entry._next is None:
            link_before(self._later, entry)

    def begin_turn(self) -> None:
        if len(self._lanes) == 1 and self._later._next is not self._later:
            splice(self._usual, self._later)
        while self._later._next is not self._later:
            self.push(self._later.pop())

    def most_urgent(self) -> Lane | None:
        for lane in self._lanes:
            if lane._next is not lane:
                return lane
        return None

    def has_deferred(self) -> bool:
        return self._later._next is not self._later

    def has_work(self) -> bool:
        return self.has_deferred() or self.most_urgent() is not None

    def entries(self) -> list[Entry]:
        found = []
        for lane in [*self._lanes, self._later]:
            entry = lane._next
            while entry is not lane:
                found.append(entry)
                entry = entry._next
        return found
