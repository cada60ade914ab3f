"""Virtual time and made-up signals, for the tests of a service."""

import operator
import os
from datetime import datetime
from typing import Any

from reactor import Loop, SignalInfo
from reactor._core import api
from reactor._core.api import VirtualClock

__all__ = ["VirtualClock", "deliver", "virtual_time"]

_SI_USER, _SI_QUEUE = 0, -1


def _engine(loop: Any) -> Loop:
    engine = getattr(loop, "loop", loop)
    if not isinstance(engine, Loop):
        raise TypeError(
            f"expected a reactor.Loop, or one of reactor's faces on it, not {type(loop).__name__}"
        )
    return engine


def virtual_time(
    loop: Any, autojump: bool = True, *, grace: float = 0.0, start: datetime | None = None
) -> VirtualClock:
    """In a `with` block, the loop's time passes only by `advance` or, with `autojump`, when it is idle.

    `loop` is a Loop, a `reactor.aio` loop, a Uloop or an event base. Before a jump, the loop waits `grace`
    real seconds for children and sockets, if there are any. `start` is what CLOCK_REALTIME reads at first.
    """
    if start is not None and not isinstance(start, datetime):
        raise TypeError(f"start must be a datetime or None, not {start!r}")
    return VirtualClock(_engine(loop), autojump, grace, None if start is None else start.timestamp())


def deliver(
    loop: Any, signo: int, *, pid: int | None = None, uid: int | None = None, value: int | None = None
) -> None:
    """Gives the signal's watchers one delivery in the next turn. The default sender is this process."""
    sender = (
        os.getpid() if pid is None else operator.index(pid),
        os.getuid() if uid is None else operator.index(uid),
    )
    payload = (_SI_USER, 0, 0) if value is None else (_SI_QUEUE, operator.index(value), value % 2**32)
    if not api.deliver(_engine(loop), SignalInfo(api.watchable(signo), *sender, *payload)):
        raise ValueError(f"cannot deliver {api.signal_name(signo)}: nothing on this loop watches it")
