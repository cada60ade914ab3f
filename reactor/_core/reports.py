"""What a loop tells about itself."""

from typing import Any, NamedTuple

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


class Row(WatcherInfo):
    """Programs unpack a row, so the name of its callback cannot be one more field."""

    callback: str

    def __repr__(self) -> str:
        return f"{repr(WatcherInfo(*self))[:-1]}, callback={self.callback!r})"


def describe(watchers: list[Watcher]) -> list[WatcherInfo]:
    return [row_of(watcher) for watcher in with_wholes(watchers) if not watcher._hidden]


def with_wholes(watchers: list[Any]) -> list[Watcher]:
    """A libevent event with no timeout is known to the loop only by a hidden part, which leads to it."""
    wholes = [each._whole() for each in watchers if hasattr(each, "_whole")]
    return list({id(each): each for each in watchers + wholes}.values()) if wholes else watchers


def row_of(watcher: Watcher) -> Row:
    """One watcher's row. Any thread may ask."""
    kind, subject, callback = watcher._identity()
    state = "waiting" if watcher._next is None else "ready"
    deadline = watcher._due() if watcher._speaker() is None else None
    row = Row(kind, watcher._name, subject, state, deadline, watcher._priority, not watcher._background)
    row.callback = callback
    return row


def report_on(watcher: Any) -> str:
    """What `repr` says of a native watcher, for any. That of an asyncio handle has to be asyncio's."""
    text, callback = Watcher.__repr__(watcher), watcher._identity()[2]
    return text if callback in text else f"{text[:-1]}, calling {callback}>"
