"""struct event: one entry of the ready queue, fed by its timeout and by a descriptor or a signal."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import Absent, MixedTriggeringError, SignalInfo, signal_name, watchable
from reactor.event._base import EventBase

if TYPE_CHECKING:
    from reactor._core.api import Alarm, FdWatcher, Loop, SignalWatcher
    from reactor.event._flags import (
        _EV_CLOSED,
        _EV_ET,
        _EV_IO,
        _EV_PERSIST,
        _EV_READ,
        _EV_SIGNAL,
        _EV_TIMEOUT,
        _EV_WRITE,
    )

EV_TIMEOUT = _EV_TIMEOUT
EV_READ = _EV_READ
EV_WRITE = _EV_WRITE
EV_SIGNAL = _EV_SIGNAL
EV_PERSIST = _EV_PERSIST
EV_ET = _EV_ET
EV_CLOSED = _EV_CLOSED

_ABSENT: Any = Absent()


class _IoPart(FdWatcher):
    _event: Event

    def _whole(self) -> Event:
        return self._event

    def _collect(self, events: int) -> None:
        if events & api.EPOLLERR or (events & api.EPOLLHUP and not events & api.EPOLLRDHUP):
            what = _EV_READ | _EV_WRITE
        else:
            what = (
                (_EV_READ if events & api.EPOLLIN else 0)
                | (_EV_WRITE if events & api.EPOLLOUT else 0)
                | (_EV_CLOSED if events & api.EPOLLRDHUP else 0)
            )
        if what & self._event._what:
            self._event._make_active((what | _EV_ET) & self._event._what, 1)

    def _detach(self) -> None:
        FdWatcher._detach(self)
        if self._event._io is self:  # The descriptor was closed under the event.
            self._event._io = None
            self._event._inserted = False
            self._event._rest_if_idle()

    def _label(self) -> str:
        return self._event._label()


class _SignalPart(SignalWatcher):
    _event: Event

    def _whole(self) -> Event:
        return self._event

    def _receive(self, info: SignalInfo) -> None:
        if api.is_queued(self._event):
            self._event._calls += 1
        self._event._make_active(_EV_SIGNAL, 1)


class Event(Alarm):
    """Event()\n--\n
    `Event()` is a struct for `event_assign` or `event_set` to fill.

    In libevent's words it is *inserted* while it watches its descriptor or signal, and *active* while
    it is in the ready queue. The engine counts it as active while it is either, or has a timeout.
    """

    callback = priority = _ABSENT  # libevent has its own functions for these.
    _base: Any  # None until it has one.
    _arg: object
    _file: object  # Kept so that it stays open.
    _io: FdWatcher | None
    _signal: SignalWatcher | None
    _number: int  # Of its descriptor or signal.
    _what: int
    _result: int
    _calls: int  # For a signal, how many times to call back.
    _level: int  # libevent's priority.
    _inserted: bool
    _freed: bool

    def _use_base(self, base: EventBase) -> None:
        loop = base._live()
        self._base = base
        api.set_priority(self, 0)
        self._bind(loop)
        self._level = base._priorities // 2

    def _usable(self) -> Loop:
        if self._level >= self._base._priorities:
            raise RuntimeError(f"the event's priority, {self._level}, is beyond those that its base now has")
        base = self._base
        loop: Loop = base._live()
        return loop

    def _add(self, timed: bool, deadline: int) -> int:
        queued = api.is_queued(self)
        if self._what & (_EV_IO | _EV_SIGNAL) and not self._inserted and not queued and not self._insert():
            return -1
        if timed:
            api.set_deadline(self, deadline)
            if self._result & _EV_TIMEOUT:
                api.unqueue(self)
        if timed or self._inserted:
            self._activate()
        api.changed(self._base._engine)
        return 0

    def _insert(self) -> bool:
        loop: Loop = self._base._engine
        try:
            if self._what & _EV_SIGNAL:
                signal = _SignalPart()
                signal._event = self
                signal._bind(loop)
                api.hide(signal)
                signal._watch(watchable(self._number), True)
                self._signal = signal
            elif self._number >= 0:
                io = _IoPart()
                io._event = self
                io._bind(loop)
                api.hide(io)
                interest = (
                    (api.EPOLLIN if self._what & _EV_READ else 0)
                    | (api.EPOLLOUT if self._what & _EV_WRITE else 0)
                    | (api.EPOLLRDHUP if self._what & _EV_CLOSED else 0)
                    | (api.EPOLLET if self._what & _EV_ET else 0)
                )
                io._watch(self._number, interest, True, False)
                self._io = io
        except MixedTriggeringError:
            raise  # libevent would go on, and serve one of the events wrongly.
        except (OSError, ValueError) as error:
            logging.getLogger("reactor").warning("event_add failed: %s", error)
            return False
        self._inserted = True
        return True

    def _detach(self) -> None:
        Alarm._detach(self)
        self._inserted = False
        io, signal = self._io, self._signal
        self._io = self._signal = None
        if io is not None:
            io._deactivate()
        if signal is not None:
            signal._deactivate()

    def _rest_if_idle(self) -> None:
        if not self._inserted and not api.has_deadline(self) and not api.is_queued(self):
            self._deactivate()

    def _make_active(self, result: int, calls: int) -> None:
        if api.is_queued(self):
            self._result |= result
            return
        self._result = result
        self._calls = calls
        api.set_priority(self, self._level - (self._base._priorities >> 1))
        self._queue()
        if not api.is_active(self):
            self._activate()

    def _expire(self) -> None:
        self._deactivate()
        self._make_active(_EV_TIMEOUT, 1)

    def _restart_timeout(self) -> None:
        """Keeps the phase after a timeout, unless that is already past. Activity starts it afresh."""
        now = api.time_of(self)
        deadline = api.later(
            api.deadline_of(self) if self._result & _EV_TIMEOUT else now, api.period_of(self)
        )
        self._add(True, api.later(now, api.period_of(self)) if deadline < now else deadline)

    def _fire(self) -> None:
        calls = self._calls if self._what & _EV_SIGNAL else 1
        signal = self._signal
        if signal is not None:
            signal._dispatched()
        if not self._what & _EV_PERSIST:
            self._deactivate()
        elif api.period_of(self):
            self._restart_timeout()
        if calls > 1:
            self._calls = calls - 1
            self._activate()
            self._queue_first()
        if not self._inserted:
            self._rest_if_idle()
        if calls > 0:
            self._callback(self._number, self._result, self._arg)

    def _pending(self) -> int:
        return (
            (self._what & (_EV_IO | _EV_SIGNAL) if self._inserted else 0)
            | (self._result if api.is_queued(self) else 0)
            | (_EV_TIMEOUT if api.has_deadline(self) else 0)
        )

    def _due(self) -> float | None:
        return Alarm._due(self) if api.has_deadline(self) else None

    def _subject(self) -> str:
        if self._what & _EV_SIGNAL:
            return signal_name(self._number)
        return f"fd {self._number}" if self._what & _EV_IO else ""


def event_behind(watcher: object) -> Event | None:
    """The event that a watcher of the engine is, or is part of."""
    if isinstance(watcher, _IoPart):
        io = watcher
        return io._event
    if isinstance(watcher, _SignalPart):
        signal = watcher
        return signal._event
    return watcher if isinstance(watcher, Event) else None
