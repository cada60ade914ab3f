"""Ends a loop's wait when one of the program's own Python handlers is due.

Those run on the main thread, but the kernel may give their signal to any other, and the main thread's wait is
then not interrupted. CPython's remedy is `signal.set_wakeup_fd`. It writes one byte, which an eventfd
refuses, so this is a pipe. It is installed only while the main thread runs a loop, and the program's own
always wins.

This is compiled for atomicity: no KeyboardInterrupt can come between installing the pipe and recording that.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from reactor._core import descriptors
from reactor._core.signals import kernel

if TYPE_CHECKING:
    from reactor._core import native as c

_plain = kernel.plain(_signal.set_wakeup_fd)
_installed: Wakeup | None = None
_program_has_one = False


class Wakeup:
    _refused_on: int  # The latest thread that turned out not to be the main one.

    def __cinit__(self) -> None:
        self.fd = self._write_fd = -1
        self._numbers = -1, -1

    def open(self) -> None:
        self.fd, self._write_fd = descriptors.new_pipe()
        self._write_fd = descriptors.moved(self._write_fd, self._numbers[1])  # The higher one first.
        self.fd = descriptors.moved(self.fd, self._numbers[0])
        self._numbers, self._refused_on = (self.fd, self._write_fd), 0

    def close(self) -> None:
        self.uninstall()
        if self.fd >= 0:
            c.close(self.fd)
            c.close(self._write_fd)
        self.fd = self._write_fd = -1

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.fd, 65536)

    def install(self) -> None:
        """Call before the handlers are run ahead of a wait, so that no signal can fall between the two."""
        global _installed
        if _installed is self or _program_has_one or self._refused_on == c.thread_id():
            return
        try:
            earlier = _plain(self._write_fd, warn_on_full_buffer=False)
        except (ValueError, OSError):
            self._refused_on = c.thread_id()
            return
        was_ours, _installed = _installed is not None and earlier == _installed._write_fd, self
        if earlier >= 0 and not was_ours:
            self._give_back(earlier)

    def _give_back(self, programs: int) -> None:
        """It was set before the function was wrapped, and there is no way to ask without replacing it."""
        with suppress(ValueError, OSError):  # It has been closed since, or nothing came meanwhile.
            set_wakeup_fd(_plain, programs, warn_on_full_buffer=False)
            os.write(programs, os.read(self.fd, 65536))

    def uninstall(self) -> None:
        global _installed
        if _installed is self:
            _plain(-1)
            _installed = None


def set_wakeup_fd(plain: Any, /, *arguments: Any, **options: Any) -> int:
    """The wrapper, which keeps our pipe from showing."""
    global _installed, _program_has_one
    earlier: int = plain(*arguments, **options)
    was_ours = _installed is not None and earlier == _installed._write_fd
    _installed, _program_has_one = None, arguments[0] != -1
    return -1 if was_ours else earlier


def _leave_to_parent() -> None:
    wakeup = _installed
    if wakeup is not None:
        wakeup.uninstall()


os.register_at_fork(after_in_child=_leave_to_parent)
