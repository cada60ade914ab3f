# cython: nonecheck=False
"""The timers' min-heap, ordered by (deadline, order of starting)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.native import item_at, prefetch_at


class HeapItem(Watcher):
    """Holds a ticket to its node, so it can be moved or removed without a search, and leaves no tombstone."""

    _deadline: int
    _period: int
    _ticket: int
    _missed: int


def _before(a: c.node, b: c.node) -> bool:
    if a.deadline != b.deadline:
        return a.deadline < b.deadline
    # The order wraps at 32 bits. Their signed difference is right for starts less than 2**31 apart.
    lead = b.order - a.order
    return lead > 0


class Heap:
    """Four children to a node. Sifting touches only two arrays of integers, never a timer's memory."""

    _nodes: c.Pointer[c.node]
    _slots: c.Pointer[int]  # By ticket: where its node is. For a spare ticket, the next spare one.
    _size: int
    _capacity: int
    _spare: int
    _order: int

    def __init__(self) -> None:
        self._items: list[Any] = []  # By ticket.

    def __dealloc__(self) -> None:
        c.free(self._nodes)
        c.free(self._slots)

    def earliest(self) -> int:
        return self._nodes[0].deadline if self._size else c.NEVER

    def pop(self) -> HeapItem:
        item: HeapItem = item_at(self._items, self._nodes[0].ticket)
        if self._size > 1:  # Its successor's memory can arrive while the heap is sifted.
            prefetch_at(self._items, self._nodes[self._least_child(0)].ticket)
        self.remove(item)
        return item

    def items(self) -> list[HeapItem]:
        return [item for item in self._items if item is not None]

    def put(self, item: HeapItem, deadline: int) -> None:
        """Adds the item, or moves it."""
        if not item._in_heap:
            self._admit(item)
        self._order += 1
        item._deadline = deadline
        self._settle(c.make_node(deadline, self._order, item._ticket), self._slots[item._ticket])

    def _admit(self, item: HeapItem) -> None:
        if self._size == self._capacity:
            self._nodes = c.resize_nodes(self._nodes, 2 * self._capacity + 64)
            self._slots = c.resize_ints(self._slots, 2 * self._capacity + 64)
            self._capacity = 2 * self._capacity + 64
        if self._size == len(self._items):
            self._items.append(item)
            item._ticket = self._size
        else:
            item._ticket = self._spare
            self._items[item._ticket] = item
            self._spare = self._slots[item._ticket]
        item._in_heap = True
        self._slots[item._ticket] = self._size
        self._size += 1

    def remove(self, item: HeapItem) -> None:
        """The item must be in the heap."""
        item._in_heap = False
        self._size -= 1
        if self._slots[item._ticket] != self._size:
            self._settle(self._nodes[self._size], self._slots[item._ticket])
        self._slots[item._ticket] = self._spare
        self._spare = item._ticket
        self._items[item._ticket] = None

    def shift(self, by: int) -> None:
        """Moves every deadline alike, which keeps their order."""
        for slot in range(self._size):
            if self._nodes[slot].deadline != c.NEVER:
                self._nodes[slot].deadline = c.later(self._nodes[slot].deadline, by)
                item_at(self._items, self._nodes[slot].ticket)._deadline = self._nodes[slot].deadline

    def _place(self, node: c.node, slot: int) -> None:
        self._nodes[slot] = node
        self._slots[node.ticket] = slot

    def _least_child(self, slot: int) -> int:
        least = 4 * slot + 1
        for other in range(least + 1, min(least + 4, self._size)):
            if _before(self._nodes[other], self._nodes[least]):
                least = other
        return least

    def _settle(self, node: c.node, slot: int) -> None:
        """Moves a hole at `slot` up or down to where the node belongs, and puts it there."""
        while slot > 0:
            parent = (slot - 1) >> 2
            if not _before(node, self._nodes[parent]):
                break
            self._place(self._nodes[parent], slot)
            slot = parent
        while 4 * slot + 1 < self._size:
            child = self._least_child(slot)
            if not _before(self._nodes[child], node):
                break
            self._place(self._nodes[child], slot)
            slot = child
        self._place(node, slot)

    def earliest_of(self, kind: type) -> int:
        """The earliest deadline among items of one class. Nothing below a match can be earlier."""
        found = c.NEVER
        slots = [0]
        while slots:
            slot = slots.pop()
            if slot < self._size and self._nodes[slot].deadline < found:
                if isinstance(self._items[self._nodes[slot].ticket], kind):
                    found = self._nodes[slot].deadline
                else:
                    slots.extend(range(4 * slot + 1, 4 * slot + 5))
        return found
