"""The timers' min-heap, ordered by (deadline, order of starting)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import item_at, store


class HeapItem(Watcher):
    """Knows its own slot, so it can be moved or removed without a search and leaves no tombstone."""

    _deadline: int
    _period: int
    _slot: int  # -1 outside the heap
    _missed: int

    def __cinit__(self) -> None:
        self._slot = -1


def _before(a: c.key, b: c.key) -> bool:
    return a.deadline < b.deadline or (a.deadline == b.deadline and a.order < b.order)


class Heap:
    """Four children to a node: half as deep as a binary heap, and siblings' keys lie together in memory."""

    _keys: c.Pointer[c.key]
    _size: int
    _capacity: int
    _order: int

    def __init__(self) -> None:
        self.items: list[HeapItem] = []

    def __dealloc__(self) -> None:
        c.free(self._keys)

    def earliest(self) -> int:
        return self._keys[0].deadline if self._size else c.NEVER

    def first(self) -> HeapItem:
        return item_at(self.items, 0)

    def put(self, item: HeapItem, deadline: int) -> None:
        """Adds the item, or moves it."""
        if item._slot < 0:
            if self._size == self._capacity:
                self._keys = c.resize_keys(self._keys, 2 * self._capacity + 64)
                self._capacity = 2 * self._capacity + 64
            self.items.append(item)
            item._slot = self._size
            self._size += 1
        self._order += 1
        key = self._keys[item._slot]
        key.deadline = item._deadline = deadline
        key.order = self._order
        self._settle(item, key, item._slot)

    def remove(self, item: HeapItem) -> None:
        if item._slot >= 0:
            last = self.items.pop()
            self._size -= 1
            if last is not item:
                self._settle(last, self._keys[self._size], item._slot)
            item._slot = -1

    def _place(self, item: HeapItem, key: c.key, slot: int) -> None:
        self._keys[slot] = key
        store(self.items, slot, item)
        item._slot = slot

    def _settle(self, item: HeapItem, key: c.key, slot: int) -> None:
        """Moves a hole at `slot` up or down to where `key` belongs, and puts the item there."""
        while slot > 0:
            parent = (slot - 1) >> 2
            if not _before(key, self._keys[parent]):
                break
            self._place(item_at(self.items, parent), self._keys[parent], slot)
            slot = parent
        while 4 * slot + 1 < self._size:
            child = first = 4 * slot + 1
            for other in range(first + 1, min(first + 4, self._size)):
                if _before(self._keys[other], self._keys[child]):
                    child = other
            if not _before(self._keys[child], key):
                break
            self._place(item_at(self.items, child), self._keys[child], slot)
            slot = child
        self._place(item, key, slot)

    def earliest_of(self, kind: type) -> int:
        """The earliest deadline among items of one class. Nothing below a match can be earlier."""
        found = c.NEVER
        slots = [0]
        while slots:
            slot = slots.pop()
            if slot < self._size and self._keys[slot].deadline < found:
                if isinstance(self.items[slot], kind):
                    found = self._keys[slot].deadline
                else:
                    slots.extend(range(4 * slot + 1, 4 * slot + 5))
        return found
