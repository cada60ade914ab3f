"""Tells when nothing has moved on a connection for a while."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from reactor._core import api
from reactor._wire.connection import Connection

if TYPE_CHECKING:
    from reactor._core.api import Alarm
    from reactor._wire import system

_LOOKS_PER_TIMEOUT = 4


class Idleness(Alarm):
    """The kernel may hold megabytes of output, and says nothing while a peer slowly takes them.

    So it is asked.
    """

    _active_at: int
    _untaken: int  # What the kernel held at the last look.

    def __init__(self, connection: Connection, timeout: float, on_idle: Callable[[], object]) -> None:
        self._connection, self.timeout, self._callback = connection, timeout, on_idle
        self._span = api.nanoseconds(timeout)
        self._bind(self._connection.engine)
        api.hide(self).keep_alive = api.keeps_alive(self._connection.watcher)
        self._untaken = system.untaken(self._connection.file)
        self.touch()
        self._look_later()

    def touch(self) -> None:
        self._active_at = api.time_of(self)

    def _look_later(self) -> None:
        look = api.later(api.time_of(self), self._span // _LOOKS_PER_TIMEOUT + 1)
        self._schedule(
            api.NEVER if self._span == api.NEVER else min(look, api.later(self._active_at, self._span))
        )

    def _fire(self) -> None:
        earlier, self._untaken = self._untaken, system.untaken(self._connection.file)
        if self._untaken < earlier or self._active_at > api.time_of(self):  # Or virtual time has ended.
            self.touch()
        if api.time_of(self) - self._active_at < self._span:
            return self._look_later()
        self._deactivate()
        self._callback()
