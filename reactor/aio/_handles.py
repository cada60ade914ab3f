"""asyncio's callbacks as the engine's watchers."""

from __future__ import annotations

import asyncio
from contextvars import Context
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import Absent, name_of

if TYPE_CHECKING:
    from reactor._core.api import Alarm, FdWatcher, Loop, Prepare, Run
    from reactor.aio._context import (
        copy_context_if_used,
        enter_context,
        exit_context,
        hide_from_collector,
        is_unshared,
        new_context,
        show_to_collector,
    )

_ABSENT: Any = Absent()
_MOST_SPARES = 256
_MOST_ROUNDING = 1e-6


class Owner:
    """The part of the event loop that its handles see."""

    _engine: Loop
    _own_run: Run | None  # That of `run_forever`.
    _resumer: Prepare
    _debugging: bool
    _hides_handles: bool
    _parked: list[Any]  # Oldest first: what came due in another kind of run, or was added by another thread.
    _spare: Handle | None  # The top of a stack. Making and freeing a handle is an eighth of a task switch.
    _reached: float  # On virtual time, the `when` of the last timer that rounding put ahead of the clock.

    def _time(self) -> float:
        """A sum of floats can end just past a virtual clock, and a timer must not see that it is early."""
        now = api.now(self._engine) / 1e9
        return self._reached if 0 < self._reached - now < _MOST_ROUNDING else now

    def _may_call(self) -> bool:
        """A task cannot be stepped outside `run_forever`, nor in a native run that another task began."""
        return api.current_run(self._engine) is self._own_run and not self._parked

    def _park(self, entry: Any) -> None:
        self._parked.append(entry)
        self._resumer._watch()

    def _note_duration(self, what: object, seconds: float) -> None:
        """In debug mode, after each callback."""
        raise NotImplementedError

    def _report_failure(
        self, handle: Handle | None, callback: Any, arguments: Any, error: BaseException
    ) -> None:
        raise NotImplementedError

    def _run_debugging(self, stock: asyncio.Handle) -> None:
        raise NotImplementedError


class Handle(Alarm):
    """An `asyncio.Handle` that is its own node in the ready queue."""

    active = callback = keep_alive = loop = name = priority = stop = _ABSENT
    _owner: Owner
    _next_spare: Handle | None
    _spares_below: int
    _is_hidden_from_collector: bool
    _arguments: Any
    _context: Any  # None stands for an empty one, so that a long queue is half as many objects to collect.
    _stock: Any  # In debug mode, asyncio's own handle for the same call: it knows where it was made.

    def _prepare(self, owner: Owner, callback: Any, arguments: Any, context: Context | None) -> None:
        if self._owner is not owner:  # A spare one is bound already.
            self._owner = owner
            # Native runs must not wait for what only asyncio's serves.
            api.bind_in_background(self, owner._engine)
        self._callback = callback
        self._arguments = arguments
        self._context = copy_context_if_used() if context is None else context
        if owner._debugging:
            self._stock = self._as_stock()

    def _fire(self) -> None:
        self._deactivate()
        if self._owner._may_call():
            self._call()
            if type(self) is Handle and is_unshared(self):
                self._recycle()
        else:
            self._owner._park(self)

    def _detach(self) -> None:
        if api.has_deadline(self):
            api.clear_deadline(self)
        if self._is_hidden_from_collector:
            self._show_to_collector()

    def _hide_from_collector(self) -> None:
        """While it is queued in a running loop it cannot be garbage, and a thread can queue very many."""
        self._is_hidden_from_collector = self._owner._hides_handles = True
        hide_from_collector(self)

    def _show_to_collector(self) -> None:
        self._is_hidden_from_collector = False
        show_to_collector(self)

    def _recycle(self) -> None:
        self._callback = self._arguments = self._context = self._stock = None
        top = self._owner._spare
        self._spares_below = 0 if top is None else top._spares_below + 1
        if self._spares_below < _MOST_SPARES:
            self._next_spare, self._owner._spare = top, self

    def _call(self) -> None:
        if self._owner._debugging:
            return self._owner._run_debugging(self._stock or self._as_stock())
        callback, arguments = self._callback, self._arguments  # The call may cancel its own handle.
        context = self.get_context() if self._context is None else self._context
        try:
            enter_context(context)
            try:
                callback(*arguments)
            finally:
                exit_context(context)
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self._owner._report_failure(self, callback, arguments, error)

    def _as_stock(self) -> Any:
        owner: Any = self._owner
        return asyncio.Handle(self._callback, self._arguments, owner, self.get_context())

    def cancel(self) -> None:
        """Safe on any thread, and in a forked child."""
        if api.is_active(self):
            self._deactivate()
            api.changed(self._owner._engine)
        if self._stock is not None:
            self._stock.cancel()
        self._callback = self._arguments = None

    def cancelled(self) -> bool:
        return self._arguments is None

    def get_context(self) -> Context:
        if self._context is None:
            self._context = new_context()
        context: Context = self._context
        return context

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """For `isinstance`. Its slots keep `asyncio.Handle` from being a real base."""
        return asyncio.TimerHandle if type(self) is TimerHandle else asyncio.Handle

    def __repr__(self) -> str:
        if self._stock is None and self._arguments is None:
            return f"<{type(self).__name__} cancelled>"
        return repr(self._stock or self._as_stock())


class TimerHandle(Handle):
    _deadline_given: float

    def _fire(self) -> None:
        owner = self._owner
        if api.is_time_virtual(owner._engine) and self._deadline_given > owner._time():
            owner._reached = self._deadline_given
        Handle._fire(self)

    def _as_stock(self) -> Any:
        owner: Any = self._owner
        return asyncio.TimerHandle(
            self._deadline_given, self._callback, self._arguments, owner, self.get_context()
        )

    def _identity(self) -> tuple[str, str, str]:
        """asyncio's own timers, such as that of `sleep`, are named for the task that they wake."""
        first = self._arguments[0] if self._arguments else None
        is_asyncios = str(getattr(self._callback, "__module__", "")).startswith("asyncio.")
        woken = name_of(first) if is_asyncios and isinstance(first, asyncio.Future) else ""
        return self._kind(), "", woken or name_of(self._callback)

    def _is_of(self, owner: Owner) -> bool:
        return self._owner is owner

    def when(self) -> float:
        return self._deadline_given


class Readiness(FdWatcher):
    """A reader or a writer. Its handle is replaced, and it is not, when another callback is added."""

    _handle: Handle
    _file: Any
    _number: int  # With `_wanted`, what it watches. It is known before the epoll set is told.
    _wanted: int
    _is_parked: bool

    def _register(self) -> None:
        self._watch(self._number, self._wanted, self._wanted == api.EPOLLIN)  # Readers come first.

    def _subject(self) -> str:
        return f"fd {self._number}"

    def _fire(self) -> None:
        self._take()
        handle = self._handle
        if not handle._owner._may_call():
            self._deactivate()  # It stays ready, and would make the other run spin.
            self._is_parked = True
            handle._owner._park(self)
        elif handle._arguments is not None:
            handle._call()

    def _kind(self) -> str:
        return "reader" if self._wanted == api.EPOLLIN else "writer"

    def _identity(self) -> tuple[str, str, str]:
        return (
            self._kind(),
            self._subject(),
            name_of(None if self._handle is None else self._handle._callback),
        )
