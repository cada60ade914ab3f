"""Who holds each signal, and what follows from that for its mask and its handler.

A signalfd needs its signals blocked on every thread. Where that cannot be had, the guard catches them
instead. At rest a signal has the block or the guard, never both: with both it would have lost the promise of
no handler, and the children of C code would still inherit the block.

Every change edits a `Claim`'s facts and calls `settle`, which does the rest. This module is compiled for
atomicity: see atomic.py for what a change may not do.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import signal
from collections.abc import Container
from types import FrameType
from typing import TYPE_CHECKING, Any

from reactor._core.atomic import PerProcess
from reactor._core.signals import kernel, threads
from reactor._core.signals.info import signal_name

if TYPE_CHECKING:
    from reactor._core.atomic import atomically
    from reactor._core.signals.kernel import Channel
    from reactor._core.signals.threads import Suspect


class State:
    def __init__(self, held: bool, blocked: bool, guarded: bool) -> None:
        self.held = held  # It goes to our channels, and its earlier disposition is saved.
        self.blocked = blocked  # On every thread that is not in a window.
        self.guarded = guarded  # The guard is its handler.


# fmt: off
PROGRAMS = State(held=False, blocked=False, guarded=False)  # Nobody holds it, or `signal.signal` took it.
BLOCKED  = State(held=True,  blocked=True,  guarded=False)  # The usual state at rest.
# It is BLOCKED, but a thread is starting a program.
WINDOW   = State(held=True,  blocked=True,  guarded=True)
GUARDED  = State(held=True,  blocked=False, guarded=True)   # `Claim.reason` has the causes.
# fmt: on

# SIG_DFL discards these even while they are blocked, so the guard can never come off them safely.
# It discards SIGCHLD too, but there the children can be asked.
_DISCARDED_BY_DEFAULT = (signal.SIGWINCH, signal.SIGURG, signal.SIGCONT)
_FIRST_QUEUED = int(signal.SIGRTMIN)
_DEFAULT, _IGNORE = int(signal.SIG_DFL), int(signal.SIG_IGN)
_NAMES = {signo: signal_name(signo) for signo in range(1, signal.NSIG)}  # Made now, as that is Python code.

plain_signal, plain_getsignal = kernel.plain(_signal.signal), kernel.plain(_signal.getsignal)
_unseen_spawns: str | None = None  # Why windows cannot keep every child clean, once that is so.

# CPython installs one C function for all of its handlers.
_has_pythons = plain_getsignal(signal.SIGINT) is signal.default_int_handler
_PYTHONS_HANDLER = kernel.disposition(signal.SIGINT) if _has_pythons else None


class StandIn:
    """What the `signal` module shows as the handler of a signal that we hold."""

    def __init__(self, signo: int) -> None:
        self.signo = signo
        self.earlier = programs_handler(plain_getsignal(signo))

    def __call__(self, signo: int, frame: FrameType | None) -> None:
        claim = claims().by_signal[self.signo]
        if self.signo == signal.SIGINT and kernel.take_interrupt():
            raise KeyboardInterrupt
        if claim.is_wanted():
            for channel in claim.channels or [claims().unwatched]:
                channel.forward(self.signo)
        elif callable(self.earlier):
            self.earlier(self.signo, frame)
        elif self.earlier == _DEFAULT and plain_getsignal(self.signo) is self:
            # Only as the handler itself. One that chains to us would not have called SIG_DFL.
            plain_signal(self.signo, self.earlier)
            signal.raise_signal(self.signo)

    def __repr__(self) -> str:
        return f"<reactor's hold on {_NAMES[self.signo]}>"


def programs_handler(handler: Any) -> Any:
    """A stand-in can outlast its hold in Python's table, since only the main thread may change that."""
    return handler.earlier if isinstance(handler, StandIn) else handler


def _sleeps_blocked(channel: Channel) -> bool:
    """Whether its loop blocks its guarded signals for each sleep."""
    return _unseen_spawns is not None or not channel.strategy.blocks


class Claim:
    """One signal. Call whatever changes it `atomically`, unless its docstring says otherwise."""

    def __init__(self, table: Claims, signo: int) -> None:
        self._table = table
        self.signo, self.name = signo, _NAMES[signo]
        self.state = PROGRAMS
        self.stand_in: StandIn | None = None
        # The facts.
        self.channels: list[Channel] = []  # Of the loops that watch it. Only SIGCHLD can have several.
        self.reservations = 0
        self._windows = 0
        self._is_taken_away = False  # By `signal.signal`, though it is still wanted.
        self._stays_ignored = False  # It was ignored when it was reserved, and nothing watches it.
        self._knows_threads = False  # Whether `_older` has been looked for in this hold.
        self._older: Suspect | None = None
        self._trusted: Container[int] = ()  # Threads that had it blocked when it was taken away.

    # From the facts to the state

    def is_wanted(self) -> bool:
        return bool(self.channels or self.reservations)

    def forbids_guard(self) -> bool:
        return bool(self.channels) and not self.channels[0].strategy.allows_guard

    def _why_unblocked(self) -> str | None:
        """Why it would not be blocked even if every thread could be made to."""
        for channel in self.channels:
            if not channel.strategy.blocks:
                return f"a loop watches it with signals='{channel.strategy.name}'"  # `!r` runs handlers.
        return _unseen_spawns if self.channels and not self.forbids_guard() else None

    def _due_state(self) -> State:
        if self._is_taken_away or not self.is_wanted():
            return PROGRAMS
        if self.forbids_guard():
            return BLOCKED
        if not self.channels and self._stays_ignored:
            return BLOCKED  # It is harmless on any thread, and children go on inheriting a `nohup`.
        if self._why_unblocked() is not None or self._older is not None:
            return GUARDED
        if self._windows:
            return WINDOW
        return GUARDED if self.state.guarded and self.signo in _DISCARDED_BY_DEFAULT else BLOCKED

    def reason(self) -> str | None:
        """Why the guard is on at rest. This runs Python code."""
        older = self._older
        if self.state is not GUARDED:
            return None
        if self._why_unblocked() is not None:
            return f"{self.name} has a handler because {self._why_unblocked()}"
        if older is not None:
            return f"{self.name} has a handler because {older.explain()}"
        return f"{self.name} keeps the handler that it needed once, since removing it could discard one"

    # From the state to the kernel

    def settle(self) -> None:
        """Brings the kernel into line. At no step is a held signal both unblocked and without the guard."""
        self._look_at_threads()  # First, since whether it can be blocked depends on them.
        old, new = self.state, self._due_state()
        self.state = new
        if new.blocked:
            kernel.hold(self.signo, True, True)  # Before the guard comes off.
        self._route(new)  # Before the guard goes on, which needs somewhere to post.
        self._set_disposition(old, new)  # Before unblocking, or the default action could kill us.
        if new is GUARDED and old is not GUARDED:
            kernel.gather([self.signo])  # Before unblocking, or the kernel's backlog could overflow the ring.
        kernel.hold(self.signo, new.held, new.blocked)
        self._return_unwatched(new)  # Last, so that it meets the mask and the handler that it is meant for.
        if new.held != old.held:
            self._table.held = [claim for claim in self._table.by_signal.values() if claim.state.held]

    def _look_at_threads(self) -> None:
        """Once a hold: threads that start later inherit the block, or are children of an older one."""
        if self._is_taken_away or not self.is_wanted() or self._why_unblocked() is not None:
            self._knows_threads, self._older = False, None
        elif not self._knows_threads:
            self._knows_threads, self._older = True, threads.older_thread(self.signo, self._trusted)
            self._table.has_older_threads |= self._older is not None

    def _route(self, new: State) -> None:
        # Queued signals keep their order only if they all take one way, and in a window that is the guard.
        through_guard = self._windows > 0 and self.signo >= _FIRST_QUEUED
        if new.held:
            self._table.unwatched.hear(self.signo, not self.channels)
        for channel in self.channels:
            channel.read_from_signalfd(self.signo, new.held and not through_guard)
            channel.guard(self.signo, new is GUARDED, _sleeps_blocked(channel))
        kernel.set_terms(self.signo, bool(self.channels), not self.forbids_guard())

    def _set_disposition(self, old: State, new: State) -> None:
        if new.guarded:
            kernel.install_guard(self.signo)
        elif new.held:
            if kernel.remove_handler(self.signo):
                self._doubt_children()
        elif old.held and not self._is_taken_away:
            kernel.restore(self.signo)

    def _return_unwatched(self, new: State) -> None:
        """Gives the kernel back what was caught while nothing watched, to stay pending or to take effect."""
        if not new.held:
            self._table.unwatched.hear(self.signo, False)  # Only now that the guard is off.
        if not new.held or (new is BLOCKED and self.signo < _FIRST_QUEUED):
            self._table.unwatched.resend(self.signo)  # Queued ones would lose their place, so they wait here.

    def _doubt_children(self) -> None:
        for channel in self.channels:
            channel.children_unsure = True
            channel.poke()

    # Changing the facts

    def _take(self) -> None:
        """Before a new hold.

        A signal that the program has, even one that it took away, becomes ours afresh.
        """
        if not self.state.held:
            self.stand_in = StandIn(self.signo)
            kernel.remember(self.signo)
            self._stays_ignored = (
                kernel.earlier_disposition(self.signo) == _IGNORE and self.signo != signal.SIGCHLD
            )
            self._is_taken_away = False

    def watch(self, channel: Channel) -> Suspect | None:
        """Changes nothing if it raises, or if it returns the thread that makes "signalfd-only" refuse."""
        is_new = channel not in self.channels
        if is_new:
            self._check_sharing(channel)
        is_safe = self.state is BLOCKED and self._older is None
        if (
            not channel.strategy.allows_guard
            and not is_safe
            and (exposed := threads.exposed_thread(self.signo))
        ):
            return exposed
        if error := channel.read_from_signalfd(self.signo, True):
            raise OSError(error, f"cannot change the signalfd: {os.strerror(error)}")
        self._take()
        if is_new:
            self.channels.append(channel)
        self._stays_ignored = False
        # It hears until `unwatch`, even if the signal is taken away: a guard may have caught one just before.
        channel.hear(self.signo, True)
        self._table.unwatched.move(self.signo, channel)  # Second, so that nothing is posted there afterwards.
        self.settle()
        if channel.strategy.descriptor != "signalfd":
            kernel.force_open(self.signo)  # A blocked signal would never reach a bridge.
        return None

    def _check_sharing(self, channel: Channel) -> None:
        if self.channels and self.signo != signal.SIGCHLD:
            raise RuntimeError(f"cannot watch {self.name}: another loop owns it, and a signal has one owner")
        if self.channels and self.forbids_guard() == channel.strategy.allows_guard:
            raise RuntimeError(
                "cannot watch SIGCHLD: a 'signalfd-only' loop can share it only with others of its kind, "
                "since a handler would be the whole process's"
            )

    def finish_watching(self, exposed: Suspect | None) -> None:
        """The part of `watch` that runs Python code, and so follows it, not atomically."""
        if exposed is not None:
            raise RuntimeError(
                f"cannot watch {self.name} with signals='signalfd-only': {exposed.describe()} "
                f"leaves {self.name} unblocked. Name it to reactor.reserve() before any thread starts, "
                "or use signals='signalfd'"
            )
        if self.signo == signal.SIGINT and self.state.held and not self.forbids_guard():
            try:  # noqa: SIM105
                self.set_handler(self.stand_in)  # Where a second Ctrl-C finds its KeyboardInterrupt.
            except ValueError:
                pass  # This is not the main thread.

    def unwatch(self, channel: Channel) -> None:
        """The last loop takes what is pending with it, so that stopping a watcher is never fatal."""
        if channel not in self.channels:  # It watched in the parent process.
            return
        if self.state.held and len(self.channels) == 1:
            kernel.gather([self.signo])
        self.channels.remove(channel)
        self.settle()
        channel.hear(self.signo, False)
        channel.read_from_signalfd(self.signo, False)
        channel.guard(self.signo, False, _sleeps_blocked(channel))
        channel.move(self.signo, None)
        if self.signo == signal.SIGINT:
            kernel.sigint_dispatched()
        self._trusted = ()

    def reserve(self) -> None:
        self._take()
        self.reservations += 1
        self.settle()

    def release(self) -> None:
        self.reservations -= 1
        if not self.is_wanted():
            if self.state.guarded:
                kernel.gather([self.signo])
            self.settle()
            self._trusted = ()

    def set_handler(self, handler: Any) -> Any:
        """`signal.signal` for a signal that we want. It takes the signal away, and a stand-in brings it back.

        Do not call it atomically: `signal.signal` runs pending handlers. It does so before it changes
        anything, and `begin` allocates nothing, so no code runs between that change and ours.
        """
        if self.state.held:
            kernel.gather([self.signo])  # These were sent while it was still ours.
        replaced = plain_signal(self.signo, handler)
        atomically.begin()
        try:
            shown = self.stand_in if self.state.held else programs_handler(replaced)
            self._follow_handler(isinstance(handler, StandIn) and handler.signo == self.signo)
        finally:
            atomically.end()
        return shown

    def _follow_handler(self, is_stand_in: bool) -> None:
        if is_stand_in and self.forbids_guard() and threads.exposed_thread(self.signo):
            is_stand_in = (
                False  # It cannot be blocked safely. The stand-in stays as its handler, and forwards.
            )
        elif is_stand_in:
            kernel.adopt(self.signo)
        elif self.state.blocked and self._older is None:
            self._trusted = threads.all_threads()
        self._is_taken_away = not is_stand_in
        if self._is_taken_away and self.signo == signal.SIGCHLD:
            self._doubt_children()
        self.settle()

    def count_window(self, step: int) -> None:
        self._windows += step
        self.settle()

    def review(self) -> None:
        """An older thread may have ended, or blocked the signal. Threads that it started are older too."""
        older = self._older
        if older is not None:
            self._knows_threads = older.may_be_open(self.signo)
            self.settle()  # Even with no change: `system` on that thread may have taken the guard off.


class Claims:
    def __init__(self) -> None:
        self.by_signal = {signo: Claim(self, signo) for signo in _NAMES}
        self.unwatched = Channel(None, -1)  # Keeps reserved signals that were taken from the kernel.
        self.held: list[Claim] = []
        self.has_older_threads = self.wants_review = False

    def review(self) -> None:
        if self.has_older_threads:
            with atomically:
                self.has_older_threads = self.wants_review = False
                for claim in self.held:
                    claim.review()
                    self.has_older_threads |= claim._older is not None

    def ask_for_review(self) -> None:
        """Has a loop do it.

        Its thread leaves a guarded signal unblocked, and only that thread can change this.
        """
        if self.has_older_threads:
            with atomically:
                self.wants_review = True
                for claim in self.held:
                    for channel in claim.channels if claim._older is not None else []:
                        channel.poke()


_claims = PerProcess(Claims)


def claims() -> Claims:
    table: Claims = _claims.get()
    return table


def spawns_go_unseen(reason: str) -> None:
    """From now on, default loops leave their signals unblocked, except while they sleep."""
    global _unseen_spawns
    with atomically:
        _unseen_spawns = reason
        for claim in claims().held:
            claim.settle()
            for channel in claim.channels:
                channel.poke()  # Its thread has to catch up.


def unseen_spawns() -> str | None:
    return _unseen_spawns


def watched_signals() -> list[int]:
    """Those that some loop watches, and that `signal.signal` has not taken away."""
    return [claim.signo for claim in claims().held if claim.channels]


def program_handles(signo: int) -> bool:
    """Whether the program handles or ignores the signal. Python's default for SIGINT does not count."""
    disposition = kernel.earlier_disposition(signo)
    if disposition != _PYTHONS_HANDLER:
        return disposition != _DEFAULT
    return programs_handler(plain_getsignal(signo)) is not signal.default_int_handler


def set_ignored(signo: int, ignored: bool) -> None:
    """Sets SIG_IGN or SIG_DFL, from any thread. A signal that we hold is left alone."""
    if not claims().by_signal[signo].state.held:
        kernel.set_ignored(signo, ignored)


def is_ignored(signo: int) -> bool:
    """Whether the signal's disposition is SIG_IGN."""
    return kernel.disposition(signo) == _IGNORE
