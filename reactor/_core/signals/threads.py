"""Finds a thread to which the kernel could deliver a signal, instead of leaving it for the signalfd.

This is compiled for atomicity: claims.py looks for threads in the middle of a change. Only `describe` runs
Python code. The calling thread is never a suspect, since it can block the signal at once.
"""

from __future__ import annotations

import threading
from _thread import get_native_id
from collections.abc import Callable, Container
from functools import partial

from reactor._core.signals import kernel

_LIBC_SIGNAL = 32  # No program can block it. libc does, with all others, while a thread starts or ends.
_PATIENCE = 100  # Dozes of 200 µs.
_MOST_LISTINGS = 20

_lasting: int | None = None  # The latest thread that was waited for in vain.


class Suspect:
    """A reason to believe that some thread has a signal unblocked."""

    def may_be_open(self, signo: int) -> bool:
        """Whether the reason still holds. If not, there may be another."""
        return False

    def describe(self) -> str:
        raise NotImplementedError

    def explain(self) -> str:
        """Why the signal has a handler."""
        return f"{self.describe()} leaves it unblocked"


class _Thread(Suspect):
    def __init__(self, tid: int) -> None:
        self._tid = tid

    def may_be_open(self, signo: int) -> bool:
        return (
            self._tid != get_native_id()
            and kernel.is_shut(self._tid, signo) <= 0
            and kernel.is_alive(self._tid)
        )

    def describe(self) -> str:
        names = {thread.native_id: thread.name for thread in threading.enumerate()}
        name = names.get(self._tid) or _field(self._tid, b"Name").decode(errors="replace")
        return f"thread {name!r} (id {self._tid})"

    def explain(self) -> str:
        advice = "name the signal to reactor.reserve() before any thread starts"
        return f"{self.describe()} is older than its block: {advice}"


class _Unlisted(Suspect):
    def __init__(self, cause: str | None) -> None:
        self._cause = cause

    def describe(self) -> str:
        return f"/proc/self/task cannot be read ({self._cause}), so it is presumed that a thread"


def older_thread(signo: int, trusted: Container[int]) -> Suspect | None:
    """A thread that is not known to block the signal.

    Its mask in /proc would prove nothing: inside `vfork` or `system`, a thread looks safe for an instant.
    """
    return _search(partial(_is_known_to_block, signo, trusted))


def exposed_thread(signo: int) -> Suspect | None:
    """A thread whose mask lacks the signal now. This is the word that "signalfd-only" takes."""
    return _search(partial(_is_seen_to_block, signo))


def all_threads() -> set[int]:
    """As far as they can be listed."""
    try:
        return set(kernel.thread_ids())
    except OSError:
        return set()


def _search(is_safe: Callable[[int], bool]) -> Suspect | None:
    """Only a complete listing with no doubtful thread in it proves that there is none.

    A thread that is about to end is waited for. But it may start another first, and a listing can skip a
    thread while one ends, so after either the threads are listed again.
    """
    for _ in range(_MOST_LISTINGS):
        count = kernel.thread_count()
        try:
            tids = kernel.thread_ids()
        except OSError as error:
            return _Unlisted(error.strerror)
        if not tids:
            return _Unlisted("it is empty")
        doubtful = [tid for tid in tids if len(tids) > 1 and tid != get_native_id() and not is_safe(tid)]
        for tid in doubtful:
            if not _ends(tid) and not is_safe(tid):
                return _Thread(tid)
        if not doubtful and len(tids) >= count:
            return None
    return _Unlisted("threads keep starting and ending")


def _ends(tid: int) -> bool:
    """A thread that has just been joined is still there for a moment, but it does not sleep."""
    global _lasting
    for _ in range(0 if tid == _lasting else _PATIENCE):
        if _field(tid, b"State").startswith(b"S") or not kernel.is_alive(tid):
            break
        kernel.doze(200)
    _lasting = tid
    return not kernel.is_alive(tid)


def _is_known_to_block(signo: int, trusted: Container[int], tid: int) -> bool:
    shut = kernel.is_shut(tid, signo)
    return shut > 0 or (shut < 0 and tid in trusted)


def _is_seen_to_block(signo: int, tid: int) -> bool:
    if kernel.is_shut(tid, signo) > 0:
        return True
    state, mask = _field(tid, b"State"), int(_field(tid, b"SigBlk") or b"0", 16)
    in_transit = mask >> _LIBC_SIGNAL - 1 & 1 and not state.startswith(b"S")
    return state.startswith((b"Z", b"X")) or (not in_transit and bool(mask >> signo - 1 & 1))


def _field(tid: int, name: bytes) -> bytes:
    return (b"\n" + kernel.thread_status(tid)).partition(b"\n%b:" % name)[2].partition(b"\n")[0].strip()
