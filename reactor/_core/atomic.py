"""Keeps process-wide tables whole, through other threads, signal handlers, finalisers and forks.

CPython switches threads and runs signal handlers only between bytecodes, or where C code lets go of the GIL
or asks for them. So compiled code needs no lock, provided that inside `with atomically` it does none of
these:

- call a function that is written in Python, as most of `threading`, `enum` and `logging` is;
- call one that lets go of the GIL, as linuxfd's and most of `os` do;
- call one that runs pending handlers, such as `signal.signal`, or audit hooks, such as `id`;
- take a `repr` or format a number, both of which run pending handlers too;
- drop the last reference to something of the program's.

The collector's finalisers could still run at any allocation, and `atomically` holds those back. The sanitized
build aborts if Python code runs inside it, and a test has another thread look for the collector being off.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.signals.kernel import fork_counter


class Atomically:
    _depth: int
    _was_collecting: bool

    def begin(self) -> None:
        if not self._depth:
            self._was_collecting = c.disable_collector()
            c.forbid_python(True)
        self._depth += 1

    def end(self) -> None:
        self._depth -= 1
        if not self._depth:
            c.forbid_python(False)
            if self._was_collecting:
                c.enable_collector()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.end()


atomically = Atomically()
IS_CHECKED = c.IS_CHECKED


class PerProcess:
    """Holds one value, made anew in each child: the parent's describes the parent, and may be locked."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make
        self._value = make()
        self._forks = fork_counter()[0]

    def get(self) -> Any:
        if self._forks != fork_counter()[0]:
            value = self._make()
            if self._forks != fork_counter()[0]:  # Making it may have let another thread get here first.
                value, self._value, self._forks = self._value, value, fork_counter()[0]
        return self._value
