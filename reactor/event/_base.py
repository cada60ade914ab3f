"""struct event_base: libevent's ways of running and ending, over a Loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reactor._core import api
from reactor._core.api import UNTIL_EMPTY, UNTIL_IDLE, UNTIL_SETTLED, StrategyName

if TYPE_CHECKING:
    from reactor._core.api import Loop, Run

EVLOOP_ONCE, EVLOOP_NONBLOCK, EVLOOP_NO_EXIT_ON_EMPTY = 1, 2, 4


class EventBase:
    """EventBase(loop, signals)\n--\n
    struct event_base. Make one with `event_base_new`.
    """

    _engine: Loop
    _owns_loop: bool
    _priorities: int
    _freed: bool
    _dispatching: Run | None
    _got_exit: bool
    _got_break: bool

    def __init__(self, loop: Loop | None, signals: StrategyName | None) -> None:
        if self._engine is not None:
            raise RuntimeError("an event base can be initialised only once")
        self._engine = api.loop_for(loop, signals)
        self._owns_loop = loop is None
        self._priorities = 1

    @property
    def loop(self) -> Loop:
        """The Loop beneath, for native watchers."""
        return self._live()

    def _live(self) -> Loop:
        if self._freed or self._engine is None:
            raise RuntimeError("the event base was freed")
        return self._engine

    def _prepare_priorities(self, count: int) -> None:
        """libevent's default priority is the middle one. It becomes the engine's default, 0."""
        for priority in range(count):
            api.prepare_priority(self._live(), priority - count // 2)
        self._priorities = count

    def _serve_with(self, flags: int) -> int:
        loop = self._live()
        api.check(loop)
        if self._dispatching is not None:
            return -1
        until = (
            (UNTIL_SETTLED if flags & EVLOOP_ONCE else 0)
            | (UNTIL_IDLE if flags & EVLOOP_NONBLOCK else 0)
            | (0 if flags & EVLOOP_NO_EXIT_ON_EMPTY else UNTIL_EMPTY)
        )
        self._dispatching = run = Run(self, until, None, self._owns_loop)
        self._got_exit = self._got_break = False
        try:
            return 1 if api.serve(loop, run) else 0
        finally:
            self._dispatching = None

    def _break(self) -> None:
        api.check_process(self._live())
        self._got_break = True
        run = self._dispatching
        if run is not None:
            run.stop()


def exit_after_pass(fd: int, what: int, base: EventBase) -> None:
    """The callback behind `event_base_loopexit`."""
    base._got_exit = True
    run = base._dispatching
    if run is not None:
        run.finish()


def exit_first_run(fd: int, what: int, base: EventBase) -> None:
    """The same, if it was called before any run. The Loop's own may then stand in for the dispatch."""
    exit_after_pass(fd, what, base)
    run = api.current_run(base._engine)
    if run is not None and run.outer is None and run.owner is base._engine:
        run.finish()
