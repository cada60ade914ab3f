"""A Linux event loop in which every event source is a descriptor on one epoll set."""

from reactor._core.loop import Loop
from reactor._core.reports import LoopStats, WatcherInfo
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.reservation import Reservation, reserve
from reactor._core.spawning import spawn
from reactor._core.watcher import Watcher
from reactor._core.watchers import EDGE, HANGUP, READ, WRITE, Child, Io, Orphans, Signal, Timer

__all__ = [
    "EDGE",
    "HANGUP",
    "READ",
    "WRITE",
    "Child",
    "Io",
    "Loop",
    "LoopStats",
    "Orphans",
    "Reservation",
    "Signal",
    "SignalInfo",
    "Timer",
    "Watcher",
    "WatcherInfo",
    "reserve",
    "spawn",
]
