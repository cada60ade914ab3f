"""What uloop does with SIGINT, SIGTERM and SIGPIPE where the program does nothing with them."""

from __future__ import annotations

import signal

from reactor._core.loop import Loop
from reactor._core.signals.claims import claims, is_ignored, program_handles
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.kernel import set_ignored
from reactor._core.signals.source import SignalWatcher
from reactor._core.watcher import MOST_URGENT


class _Cancel(SignalWatcher):
    _owner: DefaultSignals

    def _receive(self, info: SignalInfo) -> None:
        if len(self._source.by_signal[self._signo]) == 1:
            self._loop._ready.push(self)

    def _fire(self) -> None:
        self._dispatched()
        if program_handles(self._signo):
            # C code installed a handler after uloop_init, and we took its signal.
            self._deactivate()
            signal.raise_signal(self._signo)
        else:
            self._owner.status = self._signo
            self._owner._loop._cancelled[0] = True


class DefaultSignals:
    status: int  # The signal that ended the run.
    _ignoring_sigpipe: bool

    def __init__(self) -> None:
        self._watchers: list[_Cancel] = []

    def install(self, loop: Loop) -> None:
        self._loop = loop
        for signo in (signal.SIGINT, signal.SIGTERM):
            another_loops = claims().by_signal[signo].channels and signo not in loop._signals.by_signal
            if not another_loops and not program_handles(signo):
                watcher = _Cancel()
                watcher._owner = self
                watcher._signo = signo
                watcher._priority = MOST_URGENT
                watcher._background = True
                watcher._hidden = True
                watcher._bind(loop)
                loop._signals.watch(watcher)
                self._watchers.append(watcher)
        if not program_handles(signal.SIGPIPE) and not claims().by_signal[signal.SIGPIPE].is_wanted():
            set_ignored(signal.SIGPIPE, True)
            self._ignoring_sigpipe = True

    def remove(self) -> None:
        while self._watchers:
            watcher = self._watchers.pop()
            watcher._deactivate()
        if self._ignoring_sigpipe and is_ignored(signal.SIGPIPE):
            set_ignored(signal.SIGPIPE, False)
        self._ignoring_sigpipe = False
