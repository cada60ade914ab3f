"""Waits for a process that need not be our child."""

from collections.abc import Callable
from typing import Self

from reactor import Io, Loop
from reactor._core.api import checked_callback, checked_pid, hide, open_pidfd
from reactor.service._base import Anchored, Stoppable


class ProcessExit(Anchored, Stoppable):
    """Calls `callback(watcher)` once, when the process `pid` has ended. Only its parent learns the status."""

    def __init__(self, loop: Loop, pid: int, callback: Callable[[Self], object]) -> None:
        super().__init__(loop)
        self._pid, self._callback = checked_pid(pid), checked_callback(callback)
        self._io: Io | None = None

    @property
    def pid(self) -> int:
        """The id of the process."""
        return self._pid

    @property
    def active(self) -> bool:
        """Whether it is waiting."""
        return self._io is not None and self._io.active

    def start(self) -> Self:
        """Starts waiting, and returns the watcher. Raises ProcessLookupError if there is no such process."""
        if self._io is None:
            pidfd = open(open_pidfd(self._pid), "rb", buffering=0)  # noqa: SIM115
            try:
                self._io = hide(Io(self._loop, pidfd, self._on_ended)).start()
            except BaseException:
                pidfd.close()
                raise
            self._presence.show()
        return self

    _enter = start

    def stop(self) -> None:
        """Stops waiting."""
        if self._io is not None:
            self._io.stop()
            self._presence.stop()
            self._io.file.close()
            self._io = None

    def __repr__(self) -> str:
        return f"<ProcessExit pid {self._pid}, {'active' if self.active else 'stopped'}>"

    def _programs_callback(self) -> object:
        return self._callback

    def _about(self) -> str:
        return f"pid {self._pid}"

    def _on_ended(self, io: Io, events: int) -> None:
        self.stop()
        self._callback(self)
