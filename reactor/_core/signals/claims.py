"""Who holds each signal, and what follows from that for its mask and its handler.

A signalfd needs its signals blocked on every thread. The net, our handler, is on only while some thread
has one unblocked. Every change here edits a `Claim`'s facts and calls `settle`, which does the rest.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import signal
from collections.abc import Container
from types import FrameType
from typing import TYPE_CHECKING, Any

from reactor._core import descriptors
from reactor._core.atomic import PerProcess, atomically
from reactor._core.signals import kernel, threads
from reactor._core.signals.info import signal_name

if TYPE_CHECKING:
    from reactor._core.signals.kernel import Channel


class State:
    def __init__(self, held: bool, blocked: bool, net: bool) -> None:
        self.held = held  # It goes to our channels, and its earlier disposition is saved.
        self.blocked = blocked  # On every thread that we can reach.
        self.net = net


# fmt: off
PROGRAMS = State(held=False, blocked=False, net=False)  # Nobody holds it, or `signal.signal` took it.
BLOCKED  = State(held=True,  blocked=True,  net=False)  # The state at rest.
NETTED   = State(held=True,  blocked=True,  net=True)   # A window is open, or an older thread may live.
OPEN     = State(held=True,  blocked=False, net=True)   # The strategy wants it, or spawns go unseen.
# fmt: on

# SIG_DFL discards these even while they are blocked, so a net can never come off them safely.
# It discards SIGCHLD too, but there the children can be asked.
_DISCARDED_BY_DEFAULT = (signal.SIGWINCH, signal.SIGURG, signal.SIGCONT)
_FIRST_QUEUED = int(signal.SIGRTMIN)
_DEFAULT, _IGNORE = int(signal.SIG_DFL), int(signal.SIG_IGN)

plain_signal, plain_getsignal = kernel.plain(_signal.signal), kernel.plain(_signal.getsignal)
_unseen_spawns: str | None = None  # Why windows cannot keep every child clean, once that is so.

# CPython installs one C function for all of its handlers.
_has_pythons = plain_getsignal(signal.SIGINT) is signal.default_int_handler
_PYTHONS_HANDLER = kernel.disposition(signal.SIGINT) if _has_pythons else None


class StandIn:
    """What the `signal` module shows as the handler of a signal that we hold."""

    def __init__(self, signo: int) -> None:
        self.signo = signo
        self.earlier = behind(plain_getsignal(signo))

    def __call__(self, signo: int, frame: FrameType | None) -> None:
        claim = claims().by_signal[self.signo]
        if self.signo == signal.SIGINT and kernel.take_interrupt():
            raise KeyboardInterrupt
        if claim.is_wanted():
            for channel in claim.channels or [claims().unwatched]:
                channel.forward(self.signo)
        elif callable(self.earlier):
            self.earlier(self.signo, frame)
        elif self.earlier == _DEFAULT:
            plain_signal(self.signo, self.earlier)
            signal.raise_signal(self.signo)

    def __repr__(self) -> str:
        return f"<reactor's hold on {signal_name(self.signo)}>"


def behind(handler: Any) -> Any:
    """A stand-in can outlast its hold in Python's table, since only the main thread may change that."""
    return handler.earlier if isinstance(handler, StandIn) else handler


class Claim:
    """One signal. Call whatever changes it `atomically`."""

    def __init__(self, table: Claims, signo: int) -> None:
        self._table = table
        self.signo = signo
        self.state = PROGRAMS
        self.channels: list[Channel] = []  # Only SIGCHLD can have several.
        self.reservations = 0
        self.older = threads.NONE
        self.stand_in: StandIn | None = None
        self._windows = 0
        self._lent = self._stays_ignored = False
        self._trusted: Container[int] = ()  # Threads that had it blocked when it was lent.

    # From the facts to the state

    def is_wanted(self) -> bool:
        return bool(self.channels or self.reservations)

    def forbids_net(self) -> bool:
        return bool(self.channels) and not self.channels[0].strategy.allows_net

    def _why_open(self) -> str | None:
        for channel in self.channels:
            if not channel.strategy.blocks:
                return f"a loop watches it with signals={channel.strategy.name!r}"
        return _unseen_spawns if self.channels and not self.forbids_net() else None

    def _due_state(self) -> State:
        if self._lent or not self.is_wanted():
            return PROGRAMS
        if self._why_open() is not None:
            return OPEN
        if not self.channels and self._stays_ignored:
            return BLOCKED  # It is harmless on any thread, and children go on inheriting a `nohup`.
        stuck = self.state.net and self.signo in _DISCARDED_BY_DEFAULT
        return NETTED if (self._windows or self.older or stuck) and not self.forbids_net() else BLOCKED

    def settle(self) -> None:
        """Brings the kernel into line. A signal is never both unblocked and without its handler."""
        signo, earlier, state = self.signo, self.state, self._due_state()
        if state.blocked and not earlier.blocked:
            kernel.hold(signo, True, True)
            self.older = threads.older_thread(signo, self._trusted)
            state = self._due_state()
        self.state = state
        if state.held != earlier.held:
            self._table.held = [claim for claim in self._table.by_signal.values() if claim.state.held]
        self._route()
        if state.net:
            kernel.install_net(signo)
        elif state.held and kernel.remove_handler(signo):
            self._doubt_children()
        if not state.blocked:
            self.older = threads.NONE
        if state is OPEN and earlier is not OPEN:
            kernel.gather([signo])  # The kernel's queue can be longer than the net's ring.
        if earlier.held and not state.held and not self._lent:
            kernel.restore(signo)
        kernel.hold(signo, state.held, state.blocked)
        if not state.held or (state is BLOCKED and signo < _FIRST_QUEUED):
            self._table.unwatched.resend(signo)  # Queued ones would lose their place, so they wait here.
        self._table.has_older_threads |= bool(self.older)

    def _route(self) -> None:
        # Queued signals keep their order only if they all take one way, and in a window that is the net.
        held, through_net = self.state.held, self._windows > 0 and self.signo >= _FIRST_QUEUED
        self._table.unwatched.hear(self.signo, held and not self.channels)
        for channel in self.channels:
            channel.hear(self.signo, held)
            channel.read_from_signalfd(self.signo, held and not through_net)
            if self.state is OPEN and (_unseen_spawns is not None or not channel.strategy.blocks):
                channel.guard()

    def _doubt_children(self) -> None:
        for channel in self.channels:
            channel.children_unsure = True
            channel.poke()

    def reason(self) -> str | None:
        """Why the net is on while no window is open."""
        name = signal_name(self.signo)
        if self.state is OPEN:
            return f"{name} has a handler because {self._why_open()}"
        if self.state is NETTED and self.older < 0:
            return f"{name} has a handler because {threads.describe(self.older)} leaves it unblocked"
        if self.state is NETTED and self.older:
            return (
                f"{name} has a handler because {threads.describe(self.older)} is older than its block: "
                "name the signal to reactor.reserve() before any thread starts"
            )
        if self.state is NETTED and self.signo in _DISCARDED_BY_DEFAULT:
            return f"{name} keeps the handler that it needed once, since removing it could discard a {name}"
        return None

    # Changing the facts

    def _take(self, may_catch: bool) -> None:
        """Before a new hold. A signal that the program has, even a lent one, becomes ours afresh."""
        if self.state.held:
            return
        stand_in = StandIn(self.signo)
        kernel.remember(self.signo)
        self._stays_ignored = is_ignored(self.signo) and self.signo != signal.SIGCHLD
        if self.signo == signal.SIGINT and may_catch:
            try:
                plain_signal(self.signo, stand_in)  # Where a second Ctrl-C finds its KeyboardInterrupt.
                kernel.adopt(self.signo)
            except ValueError:
                pass  # This is not the main thread.
        self.stand_in, self._lent = stand_in, False

    def watch(self, channel: Channel) -> None:
        """Changes nothing if it raises."""
        is_new = channel not in self.channels
        if is_new:
            self._check_sharing(channel)
        if not channel.strategy.allows_net and self.state is not BLOCKED:
            self._check_threads()
        if error := channel.read_from_signalfd(self.signo, True):
            raise descriptors.failure(error, "change the signalfd")
        try:
            self._take(channel.strategy.allows_net)
        except BaseException:
            channel.read_from_signalfd(self.signo, False)
            raise
        if channel not in self.channels:
            self.channels.append(channel)
        self._stays_ignored = False
        self._table.unwatched.move(self.signo, channel)
        self.settle()
        if channel.strategy.descriptor != "signalfd":
            kernel.force_open(self.signo)  # A blocked signal would never reach a bridge.

    def _check_sharing(self, channel: Channel) -> None:
        if self.channels and self.signo != signal.SIGCHLD:
            raise RuntimeError(
                f"cannot watch {signal_name(self.signo)}: another loop owns it, and a signal has one owner"
            )
        if self.channels and self.forbids_net() == channel.strategy.allows_net:
            raise RuntimeError(
                "cannot watch SIGCHLD: a 'signalfd-only' loop can share it only with others of its kind, "
                "since a handler would be the whole process's"
            )

    def _check_threads(self) -> None:
        if tid := threads.exposed_thread(self.signo):
            name = signal_name(self.signo)
            raise RuntimeError(
                f"cannot watch {name} with signals='signalfd-only': {threads.describe(tid)} leaves {name} "
                "unblocked. Name it to reactor.reserve() before any thread starts, or use signals='signalfd'"
            )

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
        channel.move(self.signo, None)
        if self.signo == signal.SIGINT:
            kernel.sigint_dispatched()
        self._trusted = ()

    def reserve(self) -> None:
        self._take(may_catch=False)
        self.reservations += 1
        self.settle()

    def release(self) -> None:
        self.reservations -= 1
        if not self.is_wanted():
            if self.state.net:
                kernel.gather([self.signo])
            self.settle()
            self._trusted = ()

    def set_handler(self, handler: Any) -> Any:
        """`signal.signal` for a signal that we want. It lends the signal, and a stand-in brings it back."""
        if self.state.held:
            kernel.gather([self.signo])  # These were sent while it was still ours.
        replaced = plain_signal(self.signo, handler)
        replaced = self.stand_in if self.state.held else behind(replaced)
        self._lent = not isinstance(handler, StandIn) or handler.signo != self.signo
        if not self._lent and self.forbids_net() and threads.exposed_thread(self.signo):
            self._lent = True  # It cannot be blocked safely. The stand-in stays as its handler, and forwards.
        elif not self._lent:
            kernel.adopt(self.signo)
        elif self.state.blocked and not self.older:
            self._trusted = set(kernel.thread_ids())
        if self._lent and self.signo == signal.SIGCHLD:
            self._doubt_children()
        self.settle()
        return replaced

    def count_window(self, step: int) -> None:
        self._windows += step
        self.settle()

    def review(self) -> None:
        """An older thread may have ended or caught up. Threads that it started are older too."""
        if self.older and self.state.net:
            kernel.install_net(self.signo)  # Its `system` may have put an earlier disposition back.
        if self.older and not threads.still_open(self.older, self.signo):
            self.older = threads.older_thread(self.signo, self._trusted)
            self.settle()


class Claims:
    def __init__(self) -> None:
        self.by_signal = {signo: Claim(self, signo) for signo in range(1, signal.NSIG)}
        self.unwatched = Channel(None, -1)  # Keeps reserved signals that were taken from the kernel.
        self.held: list[Claim] = []
        self.has_older_threads = False

    def review(self) -> None:
        if self.has_older_threads:
            with atomically:
                for claim in self.held:
                    claim.review()
                self.has_older_threads = any(claim.older for claim in self.held)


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


def program_handles(signo: int) -> bool:
    """Whether the program handles or ignores the signal. Python's default for SIGINT does not count."""
    disposition = kernel.earlier_disposition(signo)
    if disposition != _PYTHONS_HANDLER:
        return disposition != _DEFAULT
    return behind(plain_getsignal(signo)) is not signal.default_int_handler


def set_ignored(signo: int, ignored: bool) -> None:
    """Sets SIG_IGN or SIG_DFL, from any thread. A signal that we hold is left alone."""
    if not claims().by_signal[signo].state.held:
        kernel.set_ignored(signo, ignored)


def is_ignored(signo: int) -> bool:
    """Whether the signal's disposition is SIG_IGN."""
    return kernel.disposition(signo) == _IGNORE
