"""OpenWrt's uloop API under its C names. The functions drive the `default` instance."""

import sys
from collections.abc import Callable
from types import ModuleType

from reactor.uloop._instance import Uloop, default
from reactor.uloop._structs import (
    ULOOP_BLOCKING,
    ULOOP_EDGE_TRIGGER,
    ULOOP_ERROR_CB,
    ULOOP_EVENT_BUFFERED,
    ULOOP_EVENT_MASK,
    ULOOP_READ,
    ULOOP_WRITE,
    UloopFd,
    UloopInterval,
    UloopProcess,
    UloopSignal,
    UloopTimeout,
)

# The three globals are left out: a copy made by `import *` would not be the real one.
__all__ = [
    "ULOOP_BLOCKING",
    "ULOOP_EDGE_TRIGGER",
    "ULOOP_ERROR_CB",
    "ULOOP_EVENT_BUFFERED",
    "ULOOP_EVENT_MASK",
    "ULOOP_READ",
    "ULOOP_WRITE",
    "Uloop",
    "UloopFd",
    "UloopInterval",
    "UloopProcess",
    "UloopSignal",
    "UloopTimeout",
    "default",
    "uloop_cancelling",
    "uloop_done",
    "uloop_end",
    "uloop_fd_add",
    "uloop_fd_delete",
    "uloop_get_next_timeout",
    "uloop_init",
    "uloop_interval_cancel",
    "uloop_interval_remaining",
    "uloop_interval_set",
    "uloop_process_add",
    "uloop_process_delete",
    "uloop_run",
    "uloop_run_timeout",
    "uloop_signal_add",
    "uloop_signal_delete",
    "uloop_timeout_add",
    "uloop_timeout_cancel",
    "uloop_timeout_remaining",
    "uloop_timeout_remaining64",
    "uloop_timeout_set",
]

uloop_init = default.uloop_init
uloop_done = default.uloop_done
uloop_run = default.uloop_run
uloop_run_timeout = default.uloop_run_timeout
uloop_end = default.uloop_end
uloop_cancelling = default.uloop_cancelling
uloop_get_next_timeout = default.uloop_get_next_timeout
uloop_fd_add = default.uloop_fd_add
uloop_fd_delete = default.uloop_fd_delete
uloop_timeout_add = default.uloop_timeout_add
uloop_timeout_set = default.uloop_timeout_set
uloop_timeout_cancel = default.uloop_timeout_cancel
uloop_timeout_remaining = default.uloop_timeout_remaining
uloop_timeout_remaining64 = default.uloop_timeout_remaining64
uloop_interval_set = default.uloop_interval_set
uloop_interval_cancel = default.uloop_interval_cancel
uloop_interval_remaining = default.uloop_interval_remaining
uloop_process_add = default.uloop_process_add
uloop_process_delete = default.uloop_process_delete
uloop_signal_add = default.uloop_signal_add
uloop_signal_delete = default.uloop_signal_delete

uloop_cancelled: bool
uloop_handle_sigchld: bool
uloop_fd_set_cb: Callable[[UloopFd, int], object] | None


def _global(name: str) -> property:
    return property(lambda _: getattr(default, name), lambda _, value: setattr(default, name, value))


class _Module(ModuleType):
    """Makes `uloop.uloop_cancelled = True` reach the default instance."""

    uloop_cancelled = _global("uloop_cancelled")
    uloop_handle_sigchld = _global("uloop_handle_sigchld")
    uloop_fd_set_cb = _global("uloop_fd_set_cb")


sys.modules[__name__].__class__ = _Module
