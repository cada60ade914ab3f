"""Keeps process-wide tables whole, through interruptions and forks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.signals.kernel import fork_counter


class _Atomically:
    """In compiled code that calls no Python code, no signal handler and no other thread can run.

    Only the collector's finalisers could, at any allocation. `with atomically` holds those back.
    """

    _depth: int
    _was_collecting: bool

    def __enter__(self) -> None:
        if not self._depth:
            self._was_collecting = c.disable_collector()
        self._depth += 1

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._depth -= 1
        if not self._depth and self._was_collecting:
            c.enable_collector()


atomically = _Atomically()


class PerProcess:
    """Holds one value, made anew in each child: the parent's describes the parent, and may be locked."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make
        self._value = make()
        self._forks = fork_counter()[0]

    def get(self) -> Any:
        if self._forks != fork_counter()[0]:
            with atomically:
                self._value = self._make()
                self._forks = fork_counter()[0]
        return self._value
