"""One signal's disposition, as both the kernel and Python's `signal` module see it."""

import signal
import threading
from types import FrameType
from typing import Any

from reactor._core import channel as native

_DEFAULT, _IGNORE = int(signal.SIG_DFL), int(signal.SIG_IGN)

# The address of the one C function that CPython installs for every Python handler, once seen.
_python_handler: int | None = None
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    _python_handler = native.disposition(signal.SIGINT)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Forwarder:
    """What `signal.getsignal` shows while our C handler is installed.

    A library that saves and restores the Python handler would otherwise restore SIG_DFL.
    """

    def __init__(self, owner: "Disposition") -> None:
        self.owner: Disposition | None = owner
        self.earlier: Any = signal.getsignal(owner.signo)

    def __call__(self, signo: int, frame: FrameType | None) -> None:
        if self.owner is None:
            # Given back on a thread that may not call signal.signal, or put back by a library since.
            signal.signal(signo, self.earlier)
            signal.raise_signal(signo)
        elif signo == signal.SIGINT and native.take_interrupt():
            raise KeyboardInterrupt
        else:
            native.forward(signo)
            if signal.getsignal(signo) is self:
                native.take_over(signo, True)


class Disposition:
    """Remembers what a signal did before a loop took it, and puts that back."""

    def __init__(self, signo: int) -> None:
        self.signo = signo
        self._forwarder: _Forwarder | None = None
        self._remember()

    def _remember(self) -> None:
        self._program_had_handler = program_handles(self.signo)
        self._installed = native.disposition(self.signo)
        self._retire_forwarder()
        native.remember(self.signo)

    def _retire_forwarder(self) -> None:
        if self._forwarder is not None:
            self._forwarder.owner = None
            self._forwarder = None

    def _is_ours(self) -> bool:
        """False once the program has installed something over ours."""
        current = native.disposition(self.signo)
        return current == self._installed or (
            current == _python_handler and signal.getsignal(self.signo) is self._forwarder
        )

    def program_handles(self) -> bool:
        return self._program_had_handler if self._is_ours() else program_handles(self.signo)

    def remove_handler(self) -> None:
        """For a blocked signal. Even Python's own SIGINT handler goes."""
        self._installed = native.take_over(self.signo, False)

    def install_handler(self) -> None:
        if not self._is_ours():
            self._remember()
        self._installed = native.take_over(self.signo, True)
        self.add_forwarder()

    def add_forwarder(self) -> None:
        global _python_handler
        wanted = self._forwarder is None and signal.getsignal(self.signo) is not None
        if wanted and _on_main_thread() and self._is_ours():
            self._forwarder = _Forwarder(self)
            signal.signal(self.signo, self._forwarder)
            _python_handler = native.disposition(self.signo)
            native.take_over(self.signo, True)

    def restore_python_handler(self) -> None:
        forwarder: Any = self._forwarder
        self._retire_forwarder()
        if forwarder is not None and _on_main_thread() and signal.getsignal(self.signo) == forwarder:
            signal.signal(self.signo, forwarder.earlier)

    def restore(self) -> None:
        """Discards what is pending, then restores the disposition and this thread's mask."""
        ours = self._is_ours()
        if ours:
            self.restore_python_handler()
        self._retire_forwarder()
        native.give_back(self.signo, ours)
        if not _on_main_thread():
            native.unblock_on_main_thread()  # The loop may have moved from there.
        elif threading.active_count() == 1:
            native.forget_blocking(self.signo)


def program_handles(signo: int) -> bool:
    """Whether the program handles or ignores the signal. Python's default for SIGINT does not count."""
    current = native.disposition(signo)
    if current != _python_handler:
        return current != _DEFAULT
    handler: Any = signal.getsignal(signo)
    while isinstance(handler, _Forwarder):
        handler = handler.earlier
    return handler not in (signal.default_int_handler, signal.SIG_DFL)


def is_ignored(signo: int) -> bool:
    return native.disposition(signo) == _IGNORE


def is_default(signo: int) -> bool:
    return native.disposition(signo) == _DEFAULT
