"""Warns of children that have been stopped for using our own terminal."""

import logging
import os
import signal
from contextlib import suppress
from weakref import WeakValueDictionary

from reactor import Child, Loop, Signal, SignalInfo
from reactor._core.api import hide, program_uses_sigchld

_STOPPED = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
_DEEDS: dict[int, str] = {signal.SIGTTIN: "reading", signal.SIGTTOU: "writing to or setting up"}


class StopReporter:
    """Warns of children that the kernel stops because their group is not the terminal's foreground."""

    def __init__(self, loop: Loop) -> None:
        self._children: set[Child] = set()
        self._stopped: set[Child] = set()
        self._sigchld = hide(Signal(loop, signal.SIGCHLD, self._look))

    def add(self, child: Child) -> None:
        self._children.add(child)
        self._sigchld.start()

    def remove(self, child: Child) -> None:
        self._children.remove(child)
        if not self._children:
            self._sigchld.stop()

    def _look(self, watcher: Signal, info: SignalInfo) -> None:
        known, self._stopped = self._stopped, set()
        for child in self._children if _stop_signal(os.P_ALL, 0) else ():
            if deed := _DEEDS.get(_stop_signal(os.P_PID, child.pid)):
                self._stopped.add(child)
                if child not in known:
                    logging.getLogger("reactor").warning(
                        "%s (pid %d) was stopped for %s the terminal: give it other streams, or pty=True",
                        *(child.name, child.pid, deed),
                    )


def _stop_signal(kind: int, pid: int) -> int:
    with suppress(ChildProcessError):
        if result := os.waitid(kind, pid, _STOPPED):
            return result.si_status
    return 0


_by_loop: WeakValueDictionary[int, StopReporter] = WeakValueDictionary()


def stop_reporter(loop: Loop) -> StopReporter | None:
    """None if this process has no controlling terminal, or SIGCHLD is the program's."""
    if program_uses_sigchld():
        return None
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return None
    reporter = _by_loop[id(loop)] = _by_loop.get(id(loop)) or StopReporter(loop)
    return reporter
