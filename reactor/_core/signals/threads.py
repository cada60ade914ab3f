"""Finds a thread to which the kernel could deliver a signal, instead of leaving it for the signalfd."""

import errno
import os
import threading
from collections.abc import Container

from reactor._core.signals import kernel

NONE = 0  # In place of a thread's id. A negative one is the errno with which /proc could not be read.

_LIBC_SIGNAL = 32  # No program can block it. libc does, with all others, while a thread starts or ends.
_PATIENCE = 100  # Dozes of 200 µs.

_lasting = NONE  # The latest thread that was waited for in vain.


def older_thread(signo: int, trusted: Container[int]) -> int:
    """A thread that is not known to block the signal.

    Its mask in /proc would prove nothing: inside `vfork` or `system`, a thread looks safe for an instant.
    """
    tids = kernel.thread_ids()
    if len(tids) < 2:
        return min(tids[0], NONE) if tids else -errno.ENOENT
    for tid in tids:
        shut = kernel.is_shut(tid, signo)
        if shut == 0 or (shut < 0 and tid not in trusted and not _ends(tid)):
            return tid
    return NONE


def still_open(tid: int, signo: int) -> bool:
    return tid > 0 and kernel.is_shut(tid, signo) <= 0 and kernel.is_alive(tid)


def _ends(tid: int) -> bool:
    """A thread that has just been joined is still there for a moment, but it does not sleep."""
    global _lasting
    for _ in range(0 if tid == _lasting else _PATIENCE):
        if _field(tid, b"State").startswith(b"S") or not kernel.is_alive(tid):
            break
        kernel.doze(200)
    _lasting = tid
    return tid not in kernel.thread_ids()


def exposed_thread(signo: int) -> int:
    """A thread whose mask lacks the signal now. This is the word that "signalfd-only" takes."""
    tids = kernel.thread_ids()
    if len(tids) < 2:
        return min(tids[0], NONE) if tids else -errno.ENOENT
    for tid in tids:
        known = tid == threading.get_native_id() or kernel.is_shut(tid, signo) > 0
        if not known and not _blocks(tid, signo) and not _ends(tid) and not _blocks(tid, signo):
            return tid
    return NONE


def _blocks(tid: int, signo: int) -> bool:
    state, mask = _field(tid, b"State"), int(_field(tid, b"SigBlk") or b"0", 16)
    in_transit = mask >> _LIBC_SIGNAL - 1 & 1 and not state.startswith(b"S")
    return state.startswith((b"Z", b"X")) or (not in_transit and bool(mask >> signo - 1 & 1))


def _field(tid: int, name: bytes) -> bytes:
    return (b"\n" + kernel.thread_status(tid)).partition(b"\n%b:" % name)[2].partition(b"\n")[0].strip()


def describe(tid: int) -> str:
    if tid < 0:
        return f"/proc/self/task cannot be read ({os.strerror(-tid)}), so it is presumed that a thread"
    names = {thread.native_id: thread.name for thread in threading.enumerate()}
    return f"thread {names.get(tid) or _field(tid, b'Name').decode(errors='replace')!r} (id {tid})"
