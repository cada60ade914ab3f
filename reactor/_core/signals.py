"""One loop's signals: from its channel to its watchers, whatever the strategy."""

from __future__ import annotations

import signal

from reactor._core.channel import Channel, sigint_dispatched
from reactor._core.claims import claims
from reactor._core.signal_info import SignalInfo, signal_name
from reactor._core.watcher import Watcher


class SignalWatcher(Watcher):
    """The mechanism of every face's signal watcher."""

    _source: SignalSource
    _signo: int

    def _receive(self, info: SignalInfo) -> None:
        self._loop._ready.push(self)

    def _dispatched(self) -> None:
        """Call before the callback: from here on, another Ctrl-C is a first one again."""
        if self._signo == signal.SIGINT:
            sigint_dispatched()

    def _forget(self) -> None:
        """Drops the deliveries that have not been dispatched."""
        self._unqueue()

    def _detach(self) -> None:
        self._forget()
        self._source.unwatch(self)

    def _subject(self) -> str:
        return signal_name(self._signo)


class SignalSource:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.by_signal: dict[int, list[SignalWatcher]] = {}
        self.received = 0
        self.dropped = 0

    def watch(self, watcher: SignalWatcher, like_libevent: bool = False) -> None:
        """Starts the watcher. `like_libevent` serves it before older ones."""
        if watcher._active:
            return
        if watcher._signo not in self.by_signal:
            claims().claim(self.channel, watcher._signo)
        others = self.by_signal.get(watcher._signo, [])
        self.by_signal[watcher._signo] = [watcher, *others] if like_libevent else [*others, watcher]
        watcher._source = self
        watcher._activate()
        watcher._loop._changed()

    def unwatch(self, watcher: SignalWatcher) -> None:
        others = [other for other in self.by_signal[watcher._signo] if other is not watcher]
        if others:
            self.by_signal[watcher._signo] = others
            return
        del self.by_signal[watcher._signo]
        claims().release(self.channel, watcher._signo)
        if not watcher._loop._inherited():
            self.channel.discard(watcher._signo)

    def collect(self, readable: bool) -> bool:
        """Returns whether there was anything to look at."""
        if not readable and not self.channel.pending():
            return False
        infos = self.channel.read(readable)
        self.received += len(infos)
        for info in infos:
            for watcher in self.by_signal.get(info[0], ()):
                watcher._receive(info)
        if self.channel.unsettled:
            claims().settle(self.channel)
        return True

    def forget_deliveries(self) -> None:
        for watcher in self.watchers():
            watcher._forget()

    def reopen(self, channel: Channel) -> None:
        """After a fork: claims this loop's signals for the child."""
        self.channel = channel
        for signo in self.by_signal:
            claims().claim(channel, signo)

    def close(self) -> None:
        for signo in self.channel.signals:
            claims().release(self.channel, signo)
        self.channel.close()

    def watchers(self) -> list[SignalWatcher]:
        return [watcher for watchers in self.by_signal.values() for watcher in watchers]
