"""Looks inside a running loop: its lag, its callbacks, its watchers and its signals."""

from reactor.monitor._monitor import Monitor

__all__ = ["Monitor"]
