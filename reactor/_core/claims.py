"""Which loop owns which signal, and when blocking stops being safe and the guard comes on."""

import logging
import os
import signal
import sys
import threading
import warnings

from reactor._core import channel as native
from reactor._core.channel import Channel
from reactor._core.disposition import Disposition, program_handles
from reactor._core.per_process import PerProcess
from reactor._core.signal_info import signal_name
from reactor._core.threads import exposed_thread

# Audit events that come before a new program starts, on the thread that starts it.
_SPAWNS = frozenset(
    ["subprocess.Popen", "os.posix_spawn", "os.system", "os.exec", "_posixsubprocess.fork_exec"]
)
_MULTIPROCESSING_SPAWNERS = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
_ALL_SIGNALS = 0xFFFFFFFFFFFFFFFF

_log = logging.getLogger("reactor")
_hook_installed = False
_standing_reason: str | None = None


class Claims:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._owners: dict[int, list[Channel]] = {}  # Only SIGCHLD can have several.
        self._dispositions: dict[int, Disposition] = {}

    def claim(self, channel: Channel, signo: int) -> None:
        with self._lock:
            owners = self._owners.get(signo, [])
            _check_sharing(channel, signo, owners)
            channel.listen(channel.signals | {signo})
            self._owners[signo] = [*owners, channel]
            try:
                if not owners:
                    self._dispositions[signo] = Disposition(signo)
                _install_hook()
                self._take(channel, signo)
            except BaseException:
                self.release(channel, signo)
                raise

    def _take(self, channel: Channel, signo: int) -> None:
        if not channel.has_handler:
            native.block(signo)
            reason = self._why_unsafe(channel, signo)
            if reason is None:
                self._dispositions[signo].remove_handler()
                return
            if channel.strategy == "signalfd-only":
                raise RuntimeError(
                    f"cannot watch {signal_name(signo)} with signals='signalfd-only': {reason}. "
                    "Watch it before any thread starts, or use signals='signalfd'"
                )
            self._guard(channel, reason)
        else:
            self._catch(signo)
            if not channel.has_signalfd:
                native.force_unblock(signo)

    def _why_unsafe(self, channel: Channel, signo: int) -> str | None:
        if channel.strategy == "signalfd":
            if _standing_reason is not None:
                return _standing_reason
            if "multiprocessing" in sys.modules:
                return "multiprocessing is imported"
            if any(owner.has_handler for owner in self._owners[signo]):
                return "another loop has a handler for SIGCHLD"
        try:
            thread = exposed_thread(signo)
        except OSError as error:
            return f"the threads' signal masks cannot be read from /proc ({error.strerror})"
        return None if thread is None else f"{thread} leaves {signal_name(signo)} unblocked"

    def _catch(self, signo: int) -> None:
        # The handler first: whatever is pending arrives the moment the signal is unblocked.
        self._dispositions[signo].install_handler()
        native.unblock(_bits([signo]))
        for owner in self._owners[signo]:
            if not owner.has_handler:
                self._guard(owner, "another loop has a handler for SIGCHLD")

    def _guard(self, channel: Channel, reason: str) -> None:
        channel.guard()
        for signo in channel.signals:
            self._catch(signo)
        channel.unsettled = True
        channel.poke()
        _log.debug("the signal guard is on: %s", reason)

    def settle(self, channel: Channel) -> None:
        """Does on the loop's thread what the thread that turned the guard on could not."""
        with self._lock:
            channel.unsettled = False
            for signo in channel.signals:
                self._dispositions[signo].add_forwarder()
            native.unblock(_bits(channel.signals))

    def release(self, channel: Channel, signo: int) -> None:
        with self._lock:
            owners = self._owners.get(signo, [])
            if channel not in owners:  # Claimed in the parent process.
                return
            owners.remove(channel)
            if not owners:
                del self._owners[signo]
                if signo in self._dispositions:
                    self._dispositions.pop(signo).restore()
            channel.listen(channel.signals - {signo})

    def program_handles(self, signo: int) -> bool:
        with self._lock:
            disposition = self._dispositions.get(signo)
            return program_handles(signo) if disposition is None else disposition.program_handles()

    def is_claimed(self, signo: int) -> bool:
        return signo in self._owners

    def guard_all(self, reason: str) -> list[int]:
        """Makes this thread's mask fit for a child. Returns the signals that have to stay blocked."""
        with self._lock:
            kept = []
            for signo, owners in list(self._owners.items()):
                if owners[0].strategy == "signalfd":
                    self._guard(owners[0], reason)
                elif owners[0].strategy == "signalfd-only":
                    kept.append(signo)
            native.unblock(_ALL_SIGNALS ^ _bits(kept))
            return kept

    def restore_python_handlers(self) -> None:
        for disposition in self._dispositions.values():
            disposition.restore_python_handler()


_claims = PerProcess(Claims)


def claims() -> Claims:
    return _claims.get()


def guard_from_now_on(reason: str) -> None:
    global _standing_reason
    _standing_reason = reason
    claims().guard_all(reason)


def _bits(signals: list[int] | frozenset[int]) -> int:
    return sum([1 << signo - 1 for signo in signals])


def _check_sharing(channel: Channel, signo: int, owners: list[Channel]) -> None:
    if owners and signo != signal.SIGCHLD:
        raise RuntimeError(
            f"cannot watch {signal_name(signo)}: another loop owns it, and a signal has one owner"
        )
    if owners and (owners[0].strategy == "signalfd-only") != (channel.strategy == "signalfd-only"):
        raise RuntimeError(
            "cannot watch SIGCHLD: a 'signalfd-only' loop can share it only with others of its kind, "
            "since a handler would be the whole process's"
        )


def _install_hook() -> None:
    global _hook_installed
    if not _hook_installed:
        _hook_installed = True
        sys.addaudithook(_audit)
        os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    # guard.c has restored the kernel's side already.
    _claims.latest.restore_python_handlers()


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event in _SPAWNS:
        _warn_of_inheritance(claims().guard_all(f"the program starts a child ({event})"), event)
    elif event == "import" and str(arguments[0]).partition(".")[0] == "multiprocessing":
        kept = claims().guard_all("multiprocessing is imported")
        if arguments[0] in _MULTIPROCESSING_SPAWNERS:
            _warn_of_inheritance(kept, "multiprocessing")


def _warn_of_inheritance(blocked: list[int], starter: str) -> None:
    if blocked:
        warnings.warn(
            f"the child that {starter} is starting will have {', '.join(map(signal_name, sorted(blocked)))} "
            "blocked, because of signals='signalfd-only': start it with reactor.spawn",
            RuntimeWarning,
            stacklevel=1,
        )
