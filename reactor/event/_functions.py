"""libevent's functions that reach into a base or an event. A timeout is seconds, or None."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TextIO

from reactor._core import api
from reactor._core.api import HasFileno, Loop, StrategyName
from reactor.event._base import EventBase, exit_after_pass, exit_first_run
from reactor.event._event import Event

if TYPE_CHECKING:
    from reactor.event._event import event_behind
    from reactor.event._flags import _EV_CLOSED, _EV_ET, _EV_IO, _EV_PERSIST, _EV_SIGNAL, _EV_TIMEOUT

Callback = Callable[[int, int, Any], object]
File = int | HasFileno

EVENT_BASE_COUNT_ACTIVE, EVENT_BASE_COUNT_VIRTUAL, EVENT_BASE_COUNT_ADDED = 1, 2, 4

_SELF = object()
_FLAG_NAMES = {
    2: "Read",
    4: "Write",
    _EV_CLOSED: "EOF",
    _EV_SIGNAL: "Signal",
    _EV_PERSIST: "Persist",
    _EV_ET: "ET",
}
_current_base: EventBase | None = None


def _checked(base: EventBase) -> EventBase:
    if base is None:
        raise TypeError("expected an event base, not None: call event_base_new() or event_init()")
    base._live()
    return base


def _assigned(ev: Event) -> Event:
    if ev is None:
        raise TypeError("expected an event, not None")
    if ev._freed:
        raise RuntimeError("the event was freed")
    if ev._callback is None:
        raise RuntimeError("the event was never set up: call event_assign() or event_set()")
    return ev


def _events_of(base: EventBase) -> list[Event]:
    found = {}
    for watcher in api.watchers(base._engine):
        ev = event_behind(watcher)
        if ev is not None and ev._base is base:
            found[id(ev)] = ev
    return list(found.values())


# Bases


def event_base_new(loop: Loop | None = None, *, signals: StrategyName | None = None) -> EventBase:
    """Beyond C: `loop` is a Loop to share, and `signals` chooses the strategy of a new one."""
    return EventBase(loop, signals)


def event_init() -> EventBase:
    """Makes the base that the classic functions use."""
    global _current_base
    _current_base = event_base_new()
    return _current_base


def current_base() -> Any:
    return _current_base


def event_base_free(base: EventBase) -> None:
    """Deletes the base's events, and closes its Loop unless that was yours."""
    global _current_base
    loop = _checked(base)._engine
    if base._dispatching is not None and not api.is_inherited(loop):
        raise RuntimeError("the event base is running: end its loop before freeing it")
    if base._owns_loop:
        loop.close()
    elif not api.is_closed(loop):
        for ev in _events_of(base):
            ev._stop()
    base._freed = True
    if base is _current_base:
        _current_base = None


def event_base_loop(base: EventBase, flags: int) -> int:
    """Returns 0, or 1 if no event was left, or -1 if the base is running already."""
    return _checked(base)._serve_with(flags)


def event_base_loopexit(base: EventBase, timeout: float | None = None) -> int:
    """Ends the run after `timeout` seconds, once the events that are active by then have been served."""
    callback = exit_first_run if api.current_run(_checked(base)._engine) is None else exit_after_pass
    return event_base_once(base, -1, _EV_TIMEOUT, callback, base, timeout)


def event_base_loopbreak(base: EventBase) -> int:
    """Ends the run after the current callback."""
    _checked(base)._break()
    return 0


def event_base_loopcontinue(base: EventBase) -> int:
    """Looks for new events after the current callback, before serving more."""
    api.check(_checked(base)._engine)
    run = base._dispatching
    if run is not None:
        run.reconsider()
    return 0


def event_base_got_exit(base: EventBase) -> int:
    """Whether the latest run was ended by `event_base_loopexit`."""
    return _checked(base)._got_exit


def event_base_got_break(base: EventBase) -> int:
    """Whether the latest run was ended by `event_base_loopbreak`."""
    return _checked(base)._got_break


def event_base_once(
    base: EventBase,
    fd: File,
    events: int,
    callback: Callback,
    arg: object = None,
    timeout: float | None = None,
) -> int:
    """Calls back once, for the descriptor or the timeout, with no event for you to keep."""
    if events & (_EV_SIGNAL | _EV_PERSIST) or not events & (_EV_IO | _EV_TIMEOUT):
        return -1
    ev = Event()
    _fill(ev, _checked(base), fd if events & _EV_IO else -1, events & _EV_IO, callback, arg)
    if events & _EV_IO or timeout:
        return event_add(ev, timeout)
    event_active(ev, _EV_TIMEOUT)
    return 0


def event_base_priority_init(base: EventBase, npriorities: int) -> int:
    """Gives the base this many priorities. 0 is the most urgent, and the middle one is the default."""
    api.check(_checked(base)._engine)
    if not 1 <= npriorities < 256:
        return -1
    for ev in _events_of(base):
        if api.is_queued(ev):
            return -1
        if ev._level >= npriorities:
            raise RuntimeError(f"a pending event has priority {ev._level}, which would no longer exist")
    base._prepare_priorities(npriorities)
    return 0


def event_base_get_npriorities(base: EventBase) -> int:
    """How many priorities the base has."""
    return _checked(base)._priorities


def event_base_dump_events(base: EventBase, output: TextIO | None = None) -> None:
    """Prints the pending and the active events, to standard output by default."""
    inserted, active = ["Inserted events:"], ["Active events:"]
    for ev in _events_of(_checked(base)):
        head = f"  {id(ev):#x} [{'sig' if ev._what & _EV_SIGNAL else 'fd '} {ev._number}"
        if ev._inserted or api.has_deadline(ev):
            timeout = f" Timeout={ev._due():.6f}" if api.has_deadline(ev) else ""
            inserted.append(f"{head}]{_flag_names(ev._what)}{timeout}")
        if api.is_queued(ev):
            timeout = " Timeout" if ev._result & _EV_TIMEOUT else ""
            active.append(f"{head}, priority={ev._level}]{_flag_names(ev._result)}{timeout} active")
    print(*inserted, *active, sep="\n", file=sys.stdout if output is None else output)


def event_base_foreach_event(
    base: EventBase, function: Callable[[EventBase, Event, Any], int | None], arg: object = None
) -> int:
    """Calls `function(base, ev, arg)` for each pending or active event, and returns its first true result."""
    api.checked_callback(function)
    for ev in _events_of(_checked(base)):
        if api.is_active(ev) and (result := function(base, ev, arg)):
            return result
    return 0


def event_base_get_num_events(base: EventBase, flags: int) -> int:
    """Counts the events of each EVENT_BASE_COUNT_* kind in `flags`, and returns the sum."""
    count = 0
    for ev in _events_of(_checked(base)):
        active = 1 if api.is_queued(ev) else 0
        if flags & EVENT_BASE_COUNT_ACTIVE:
            count += active
        if flags & EVENT_BASE_COUNT_ADDED:  # As in C, an event counts once for each list that it is on.
            count += active + (1 if ev._inserted else 0) + (1 if api.has_deadline(ev) else 0)
    return count


def event_base_active_by_fd(base: EventBase, fd: File, events: int) -> None:
    """Makes the added events of a descriptor active, with those of `events` that each waits for."""
    number = api.descriptor_of(fd)
    for ev in _events_of(_checked(base)):
        if ev._inserted and ev._number == number and ev._what & events & _EV_IO:
            event_active(ev, ev._what & events & _EV_IO, 1)


def event_base_active_by_signal(base: EventBase, signo: int) -> None:
    """Makes the added events of a signal active, as if it had arrived."""
    for ev in _events_of(_checked(base)):
        if ev._inserted and ev._number == signo and ev._what & _EV_SIGNAL:
            event_active(ev, _EV_SIGNAL, 1)


def event_base_get_method(base: EventBase) -> str:
    """The name of the kernel's mechanism, which is always "epoll"."""
    _checked(base)
    return "epoll"


def _flag_names(flags: int) -> str:
    return "".join([f" {name}" for flag, name in _FLAG_NAMES.items() if flags & flag])


def event_reinit(base: EventBase) -> int:
    """Takes the base over in a forked child."""
    _checked(base)._engine.reinit()
    return 0


# Events


def event_self_cbarg() -> object:
    """As `arg`, makes the event its own argument."""
    return _SELF


def _fill(ev: Event, base: EventBase | None, fd: File, events: int, callback: Callback, arg: object) -> None:
    number = api.descriptor_of(fd)
    if events & ~(_EV_TIMEOUT | _EV_IO | _EV_SIGNAL | _EV_PERSIST | _EV_ET):
        raise ValueError(f"{events:#x} is not a combination of EV_* flags")
    api.checked_callback(callback)
    if base is not None:
        ev._use_base(base)
    else:
        ev._base = None
    ev._callback = callback
    ev._arg = ev if arg is _SELF else arg
    ev._file = fd
    ev._number = number
    ev._what = events
    ev._result = 0
    api.set_period(ev, 0)


def event_assign(
    ev: Event, base: EventBase | None, fd: File, events: int, callback: Callback, arg: object = None
) -> int:
    """Sets up an existing Event as `event_new` would. Returns 0, or -1 for flags that conflict."""
    if ev is None or ev._freed:
        _assigned(ev)
    if api.is_active(ev):
        raise RuntimeError("the event is pending or active: call event_del() before assigning it again")
    if events & _EV_SIGNAL and events & _EV_IO:
        return -1
    _fill(ev, _current_base if base is None else base, fd, events, callback, arg)
    return 0


def event_new(base: EventBase | None, fd: File, events: int, callback: Callback, arg: object = None) -> Any:
    """Returns the Event, or None if EV_SIGNAL is combined with a descriptor's flags."""
    ev = Event.__new__(Event)
    return ev if event_assign(ev, base, fd, events, callback, arg) == 0 else None


def evtimer_new(base: EventBase | None, callback: Callback, arg: object = None) -> Event:
    """Returns an event that waits only for its timeout."""
    ev: Event = event_new(base, -1, 0, callback, arg)
    return ev


def event_base_set(base: EventBase, ev: Event) -> int:
    """Moves an event that is not pending to another base."""
    if api.is_active(_assigned(ev)):
        return -1
    ev._use_base(_checked(base))
    return 0


def event_free(ev: Event) -> None:
    """Deletes the event. It cannot be used again."""
    _assigned(ev)._stop()
    ev._freed = True
    ev._arg = ev._file = None


def event_add(ev: Event, timeout: float | None = None) -> int:
    """Makes the event pending, with a timeout in seconds if one is given. Returns 0 or -1."""
    if _assigned(ev)._base is None:
        return -1
    delay = 0 if timeout is None else api.nanoseconds(timeout)
    api.check(ev._usable())
    if timeout is None:
        return ev._add(False, 0)
    if ev._add(True, api.later(api.time_of(ev), delay)):
        return -1
    if ev._what & (_EV_PERSIST | _EV_SIGNAL) == _EV_PERSIST:
        api.set_period(ev, delay)
    return 0


def event_del(ev: Event) -> int:
    """Makes the event neither pending nor active."""
    if _assigned(ev)._base is None:
        return -1
    _checked(ev._base)
    ev._stop()
    return 0


def event_remove_timer(ev: Event) -> int:
    """Removes the event's timeout, and leaves it waiting for the rest."""
    if _assigned(ev)._base is None:
        return -1
    api.check(_checked(ev._base)._engine)
    if api.has_deadline(ev):
        api.clear_deadline(ev)
        api.set_period(ev, 0)
        ev._rest_if_idle()
        api.changed(ev._base._engine)
    return 0


def event_active(ev: Event, res: int = 0, ncalls: int = 1) -> None:
    """Joins the pass in progress, or cuts it short if more urgent. Any thread may call it."""
    _checked(_assigned(ev)._base)
    loop = ev._usable()
    api.check_process(loop)
    was_active = api.is_queued(ev)
    ev._make_active(res, ncalls)
    run = api.current_run(loop)
    if not was_active and run is not None and api.priority_of(ev) < run.priority:
        run.reconsider()
    api.changed(loop)


def event_pending(ev: Event, events: int) -> int:
    """Returns those of the flags in `events` that the event is pending or active for."""
    return _assigned(ev)._pending() & events & (_EV_TIMEOUT | _EV_IO | _EV_SIGNAL)


def event_get_deadline(ev: Event) -> float | None:
    """Beyond C: when its timeout is due, in seconds of `time.monotonic()`, or None if none is pending."""
    return ev._due() if api.has_deadline(_assigned(ev)) else None


def event_priority_set(ev: Event, priority: int) -> int:
    """Sets the priority of an event that is not active. Returns 0 or -1."""
    base = _checked(_assigned(ev)._base)
    if api.is_queued(ev) or not 0 <= priority < base._priorities:
        return -1
    ev._level = priority
    return 0


def event_initialized(ev: Event) -> int:
    """Whether the event has been set up, and not freed."""
    return ev._callback is not None and not ev._freed


def event_get_priority(ev: Event) -> int:
    """The event's priority."""
    return _assigned(ev)._level


def event_get_assignment(ev: Event) -> tuple[EventBase | None, int, int, Callback, Any]:
    """Returns (base, fd, events, callback, arg)."""
    return _assigned(ev)._base, ev._number, ev._what, ev._callback, ev._arg
