"""struct event_base: libevent's ways of running and ending, over a Loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reactor._core.loop import Loop

if TYPE_CHECKING:
    from reactor._core.native import AFTER_CALLBACK, AFTER_PASS, GO_ON
    from reactor._core.watchers import own_or_share

EVLOOP_ONCE, EVLOOP_NONBLOCK, EVLOOP_NO_EXIT_ON_EMPTY = 1, 2, 4


class EventBase:
    """Made by `event_base_new`."""

    _loop: Loop
    _owns_loop: bool
    _priorities: int
    _freed: bool
    _running: bool
    _got_exit: bool
    _got_break: bool

    def __init__(self, loop: Loop | None, signals: str | None) -> None:
        if self._loop is not None:
            raise RuntimeError("an event base can be initialised only once")
        self._loop = own_or_share(loop, signals)
        self._owns_loop = loop is None
        self._priorities = 1

    @property
    def loop(self) -> Loop:
        """The Loop beneath, for native watchers."""
        return self._live()

    def _live(self) -> Loop:
        if self._freed or self._loop is None:
            raise RuntimeError("the event base was freed")
        return self._loop

    def _prepare_priorities(self, count: int) -> None:
        """libevent's default priority is the middle one. It becomes the engine's default, 0."""
        for priority in range(count):
            self._live()._ready.prepare(priority - count // 2)
        self._priorities = count

    def _run(self, flags: int) -> int:
        loop = self._live()
        once, block = bool(flags & EVLOOP_ONCE), not flags & EVLOOP_NONBLOCK
        exit_on_empty = not flags & EVLOOP_NO_EXIT_ON_EMPTY
        loop._check()
        if self._running:
            return -1
        outer = loop._enter()
        self._running = True
        self._got_exit = self._got_break = False
        try:
            while loop._running() and not self._got_exit and not self._got_break:
                if exit_on_empty and not loop._keeping_alive:
                    return 1
                before = loop._callbacks
                loop._turn(-1 if block else 0)
                idle = loop._callbacks == before
                if (idle and not block) or (once and not idle and not loop._ready.has_work()):
                    break
            return 0
        finally:
            self._running = False
            loop._leave(outer)

    def _break(self) -> None:
        loop = self._live()
        loop._check_process()
        self._got_break = True
        loop._ending = AFTER_CALLBACK
        loop._nudge()


def exit_after_pass(fd: int, what: int, base: EventBase) -> None:
    """The callback behind `event_base_loopexit`."""
    base._got_exit = True
    if base._loop._ending == GO_ON:
        base._loop._ending = AFTER_PASS
