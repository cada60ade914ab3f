"""The eventfd by which other threads, and the guard, end a loop's wait."""

from typing import TYPE_CHECKING

from reactor._core import descriptors

if TYPE_CHECKING:
    from reactor._core import native as c


class Waker:
    is_raised: bool  # It is known to be readable, so that waking again needs no system call.

    def __cinit__(self) -> None:
        self.fd = self._number = -1

    def open(self) -> None:
        self.fd = self._number = descriptors.moved(descriptors.new_eventfd(), self._number)
        self.is_raised = False

    def close(self) -> None:
        if self.fd >= 0:
            c.close(self.fd)
        self.fd = -1

    def wake(self) -> None:
        if not self.is_raised:
            self.is_raised = True
            c.raise_eventfd(self.fd)

    def clear(self) -> None:
        c.clear_eventfd(self.fd)
        self.is_raised = False
