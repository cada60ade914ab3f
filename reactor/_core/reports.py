"""What a loop tells about itself."""

from typing import NamedTuple

from reactor._core.watcher import Watcher


class WatcherInfo(NamedTuple):
    """One row of `Loop.describe`."""

    kind: str
    name: str | None
    subject: str  # Such as "fd 5", "SIGHUP" or "pid 4242".
    state: str  # "waiting" for its event, or "ready" to be called.
    deadline: float | None  # On the timer's own clock.
    priority: int
    keep_alive: bool


class LoopStats(NamedTuple):
    """Counts since the loop was made."""

    turns: int
    callbacks: int
    busy_time: float  # Seconds spent running, less those spent waiting.
    signals: int
    signals_caught: int  # Those that went through a handler.
    signal_overflows: int  # Those that found a queue full, and were merged or lost their details.


def describe(watchers: list[Watcher]) -> list[WatcherInfo]:
    return [_row(watcher) for watcher in watchers if not watcher._hidden]


def _row(watcher: Watcher) -> WatcherInfo:
    kind, subject, deadline = watcher._identity()
    return WatcherInfo(
        kind=kind,
        name=watcher._name,
        subject=subject,
        state="waiting" if watcher._next is None else "ready",
        deadline=deadline,
        priority=watcher._priority,
        keep_alive=not watcher._background,
    )
