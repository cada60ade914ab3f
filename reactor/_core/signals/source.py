"""One loop's signals: from its channel to its watchers, whatever the strategy.

This is compiled for atomicity, as well as for speed: a claim and its watchers change together.
"""

from __future__ import annotations

import signal
from collections import OrderedDict
from typing import TYPE_CHECKING

from reactor._core.log import logger, wants_debug
from reactor._core.signals import wrappers
from reactor._core.signals.claims import claims, unseen_spawns
from reactor._core.signals.info import SignalInfo, signal_name
from reactor._core.signals.kernel import Channel, catch_up, sigint_dispatched
from reactor._core.signals.strategies import StrategyName
from reactor._core.watcher import Watcher

if TYPE_CHECKING:
    from reactor._core import native as c
    from reactor._core.atomic import atomically
    from reactor._core.native import signals_of
    from reactor._core.signals.kernel import lagging

_REVIEW_EVERY_MS = 500


class SignalWatcher(Watcher):
    """The base of every signal watcher. `_watch` starts it, and `_receive` gets each delivery."""

    _signo: int

    def _watch(self, signo: int, in_front: bool = False) -> None:
        """`in_front` serves it before older watchers of the signal."""
        self._signo = signo
        signals_of(self._loop).watch(self, in_front)

    def _receive(self, info: SignalInfo) -> None:
        self._queue()

    def _dispatched(self) -> None:
        """Call before the callback: from here on, another Ctrl-C is a first one again."""
        if self._signo == signal.SIGINT:
            sigint_dispatched()

    def _forget(self) -> None:
        """Drops the deliveries that have not been dispatched."""
        self._unqueue()

    def _detach(self) -> None:
        self._forget()
        signals_of(self._loop).unwatch(self)

    def _subject(self) -> str:
        return signal_name(self._signo)


class SignalSource:
    _next_review: int

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.by_signal: dict[int, OrderedDict[int, SignalWatcher]] = {}  # Then by the watcher's id.
        self.received = 0
        self.dropped = 0
        self._claims = claims()
        self._logged: str | None = None
        wrappers.install_for_loops()

    def watch(self, watcher: SignalWatcher, in_front: bool) -> None:
        """Starts the watcher, and takes its signal back if `signal.signal` has it."""
        claim = self._claims.by_signal[watcher._signo]
        exposed, key = None, id(watcher)  # `id` calls audit hooks.
        with atomically:
            # Not before this: entering may run a finaliser, which stops the signal's last watcher.
            is_taken = claim.state.held and watcher._signo in self.by_signal
            _kept = claim.stand_in  # Freeing the handler behind that could run any code.
            if not is_taken:
                wrappers.install()
                exposed = claim.watch(self.channel)
            is_new = exposed is None and not watcher._active
            if is_new:
                watchers = self.by_signal.setdefault(watcher._signo, OrderedDict())
                watchers[key] = watcher
                watchers.move_to_end(key, last=not in_front)
                watcher._activate()
        try:
            if not is_taken:
                claim.finish_watching(exposed)
                self._log_reason()
            watcher._loop._changed()
        except BaseException:
            if is_new:
                watcher._deactivate()
            raise

    def unwatch(self, watcher: SignalWatcher) -> None:
        watchers = self.by_signal[watcher._signo]
        del watchers[id(watcher)]
        if not watchers:
            with atomically:
                if not watchers and self.by_signal.get(watcher._signo) is watchers:
                    del self.by_signal[watcher._signo]
                    claims().by_signal[watcher._signo].unwatch(self.channel)

    def _log_reason(self) -> None:
        if wants_debug() and (reason := self.guard_reason()) != self._logged:
            self._logged = reason
            if reason is not None:
                logger().debug("the signal guard is on: %s", reason)

    def tend(self) -> None:
        """Before a wait: follows what other threads have blocked, and notices older threads that ended."""
        if lagging():
            catch_up()
        table = self._claims
        if table.has_older_threads and c.now(c.CLOCK_MONOTONIC) >= self._next_review:
            if self._next_review:  # The first turn only starts the clock: the threads were just looked at.
                table.review()
            self._next_review = c.now(c.CLOCK_MONOTONIC) + _REVIEW_EVERY_MS * c.MILLISECOND

    def collect(self, readable: bool) -> bool:
        """Returns whether there was anything to look at."""
        channel, table = self.channel, self._claims
        if not readable and not channel.pending():
            return False
        with atomically:
            if lagging():
                catch_up()
            if table.wants_review:
                table.review()
            infos = channel.read(readable)
            self.received += len(infos)
            for info in infos:
                if info[0] in self.by_signal:
                    for watcher in self.by_signal[info[0]].values():
                        watcher._receive(info)
        return True

    def forget_deliveries(self) -> None:
        for watcher in self.watchers():
            watcher._forget()

    def reopen(self, eventfd: int) -> None:
        """After a fork: claims this loop's signals for the child."""
        self.channel = Channel(self.channel.strategy, eventfd, self.channel.numbers)
        self._claims = claims()
        for signo in list(self.by_signal):
            claim = self._claims.by_signal[signo]
            with atomically:
                exposed = claim.watch(self.channel)
            claim.finish_watching(exposed)

    def close(self) -> None:
        with atomically:
            for signo in self.by_signal:
                claims().by_signal[signo].unwatch(self.channel)
            self.channel.close()

    def watchers(self) -> list[SignalWatcher]:
        return [watcher for watchers in self.by_signal.values() for watcher in watchers.values()]

    def guard_reason(self) -> str | None:
        """Covers this loop's signals, and the reserved ones that no loop watches."""
        ours = [claim for claim in claims().held if self.channel in claim.channels or not claim.channels]
        return "; ".join(filter(None, [claim.reason() for claim in ours])) or None

    def strategy_in_use(self) -> StrategyName:
        strategy = self.channel.strategy
        if strategy.blocks and strategy.allows_guard and (unseen_spawns() or self.guard_reason()):
            return "signalfd-guarded"
        return strategy.name
