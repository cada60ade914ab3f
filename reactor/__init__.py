"""A Linux event loop in which every event source is a descriptor on one epoll set."""

from reactor._core.children.spawning import spawn
from reactor._core.children.watcher import Child, Orphans
from reactor._core.io.watcher import EDGE, HANGUP, READ, URGENT, WRITE, Io
from reactor._core.loop import Loop
from reactor._core.reports import LoopStats, WatcherInfo
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.reservation import Reservation, reserve
from reactor._core.signals.strategies import StrategyName
from reactor._core.signals.watcher import Signal
from reactor._core.timers.watcher import Timer
from reactor._core.watcher import Prepare, Watcher

__version__ = "0.3.0"

__all__ = [
    "EDGE",
    "HANGUP",
    "READ",
    "URGENT",
    "WRITE",
    "Child",
    "Io",
    "Loop",
    "LoopStats",
    "Orphans",
    "Prepare",
    "Reservation",
    "Signal",
    "SignalInfo",
    "StrategyName",
    "Timer",
    "Watcher",
    "WatcherInfo",
    "reserve",
    "spawn",
]
