"""State that a forked child must not inherit."""

from collections.abc import Callable
from typing import Generic, TypeVar

from reactor._core.channel import forks

_T = TypeVar("_T")


class PerProcess(Generic[_T]):
    """Holds one value, made anew in each child: the parent's describes the parent, and may be locked."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make
        self._forks = forks()
        self.latest = make()

    def get(self) -> _T:
        if self._forks != forks():
            self._forks = forks()
            self.latest = self._make()
        return self.latest
