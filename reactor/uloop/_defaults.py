"""What uloop does with SIGINT, SIGTERM and SIGPIPE where the program does nothing with them."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import (
    MOST_URGENT,
    SignalInfo,
    is_ignored,
    owned_elsewhere,
    program_handles,
    set_ignored,
)

if TYPE_CHECKING:
    from reactor._core.api import Loop, SignalWatcher


class _Cancel(SignalWatcher):
    _owner: DefaultSignals

    def _receive(self, info: SignalInfo) -> None:
        if api.is_only_watcher(self):
            self._queue()

    def _fire(self) -> None:
        signo = api.signo_of(self)
        self._dispatched()
        if program_handles(signo) or self._would_break_run():
            # If C code installed a handler after uloop_init, we took its signal.
            self._deactivate()
            signal.raise_signal(signo)
        else:
            self._owner.status = signo
            self._owner.uloop.uloop_end()

    def _would_break_run(self) -> bool:
        """`uloop_end` would make `aio.run` fail, so there the signal means what it does without uloop."""
        run, owes_result = api.current_run(api.loop_of(self)), False
        while run is not None:
            if run.owner is self._owner.uloop:
                return False
            owes_result, run = owes_result or run.owes_result, run.outer
        return owes_result


class DefaultSignals:
    status: int  # The signal that ended the run.
    _ignoring_sigpipe: bool

    def __init__(self) -> None:
        self._watchers: list[_Cancel] = []

    def install(self, loop: Loop, uloop: Any) -> None:
        self.uloop = uloop
        for signo in (signal.SIGINT, signal.SIGTERM):
            if not owned_elsewhere(loop, signo) and not program_handles(signo):
                watcher = _Cancel()
                watcher._owner = self
                api.set_priority(watcher, MOST_URGENT)
                api.hide(watcher)
                watcher._bind(loop)
                watcher._watch(signo)
                self._watchers.append(watcher)
        if not program_handles(signal.SIGPIPE):
            set_ignored(signal.SIGPIPE, True)
            self._ignoring_sigpipe = True

    def remove(self) -> None:
        while self._watchers:
            watcher = self._watchers.pop()
            watcher._deactivate()
        if self._ignoring_sigpipe and is_ignored(signal.SIGPIPE):
            set_ignored(signal.SIGPIPE, False)
        self._ignoring_sigpipe = False
