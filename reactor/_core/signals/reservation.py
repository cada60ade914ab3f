"""Blocks signals ahead of the loop that will watch them.

This is compiled for atomicity: no KeyboardInterrupt can leave a reservation half made.
"""

import signal
from typing import TYPE_CHECKING, Self

from reactor._core.children.table import inherited_ignore
from reactor._core.signals import wrappers
from reactor._core.signals.claims import Claim, claims, is_ignored, program_handles
from reactor._core.signals.info import watchable

if TYPE_CHECKING:
    from reactor._core.atomic import atomically


class Reservation:
    """What `reserve` returns. It lasts until `release()` or the end of its `with`, even if it is dropped."""

    def __init__(self, signals: set[int]) -> None:
        self._table = claims()
        self._claims: list[Claim] = []
        wrappers.install()
        with atomically:
            for signo in signals:
                self._table.by_signal[signo].reserve()
                self._claims.append(self._table.by_signal[signo])

    def release(self) -> None:
        """Gives back the signals that no loop watches. One that is pending then takes its usual effect."""
        with atomically:
            while self._claims and self._table is claims():  # A forked child has no reservations.
                self._claims.pop().release()
        inherited_ignore.settle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def reserve(*signals: int) -> Reservation:
    """Blocks these signals and SIGCHLD now, so that threads which start later make no handler necessary.

    A reserved signal that nothing watches stays pending until a watcher starts.
    """
    has_own_reaper = program_handles(signal.SIGCHLD) and not is_ignored(signal.SIGCHLD)
    return Reservation({*map(watchable, signals), *([] if has_own_reaper else [int(signal.SIGCHLD)])})
