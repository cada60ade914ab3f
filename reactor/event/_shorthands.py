"""libevent's macros, getters and classic forms: each is another function with some arguments filled in."""

from typing import Any

from reactor import __version__
from reactor.event._base import EventBase
from reactor.event._event import EV_PERSIST, EV_SIGNAL, EV_TIMEOUT, Event
from reactor.event._functions import (
    Callback,
    File,
    current_base,
    event_active,
    event_add,
    event_assign,
    event_base_loop,
    event_base_loopbreak,
    event_base_loopexit,
    event_del,
    event_get_assignment,
    event_initialized,
    event_new,
    event_pending,
    evtimer_new,
)

evtimer_add = evsignal_add = signal_add = event_add
evuser_del = evtimer_del = evsignal_del = signal_del = event_del
evuser_initialized = evtimer_initialized = evsignal_initialized = event_initialized


def event_base_dispatch(base: EventBase) -> int:
    """Runs the base until it is told to end, or has no event left."""
    return event_base_loop(base, 0)


def evtimer_assign(ev: Event, base: EventBase | None, callback: Callback, arg: object = None) -> int:
    """`event_assign` for an event that waits only for its timeout."""
    return event_assign(ev, base, -1, 0, callback, arg)


def evtimer_pending(ev: Event) -> int:
    """EV_TIMEOUT if the timer is pending, and otherwise 0."""
    return event_pending(ev, EV_TIMEOUT)


def evsignal_new(base: EventBase | None, signo: int, callback: Callback, arg: object = None) -> Event:
    """Returns a persistent event for a signal."""
    ev: Event = event_new(base, signo, EV_SIGNAL | EV_PERSIST, callback, arg)
    return ev


def evsignal_assign(
    ev: Event, base: EventBase | None, signo: int, callback: Callback, arg: object = None
) -> int:
    """`event_assign` for a persistent signal event."""
    return event_assign(ev, base, signo, EV_SIGNAL | EV_PERSIST, callback, arg)


def evsignal_pending(ev: Event) -> int:
    """EV_SIGNAL if the signal event is pending, and otherwise 0."""
    return event_pending(ev, EV_SIGNAL)


evuser_new = evtimer_new


def evuser_trigger(ev: Event) -> None:
    """Makes a user event active. Any thread may call it."""
    event_active(ev, 0, 0)


def evuser_pending(ev: Event) -> int:
    """As in C, this asks for no flags, and so returns 0."""
    return event_pending(ev, 0)


def event_get_version() -> str:
    """The version of libevent whose API this is, followed by reactor's own."""
    return f"2.1.12-reactor-{__version__}"


def event_get_base(ev: Event) -> EventBase | None:
    """The event's base."""
    return event_get_assignment(ev)[0]


def event_get_fd(ev: Event) -> int:
    """The event's descriptor, or its signal's number."""
    return event_get_assignment(ev)[1]


event_get_signal = event_get_fd


def event_get_events(ev: Event) -> int:
    """The EV_* flags that the event was set up with."""
    return event_get_assignment(ev)[2]


def event_get_callback(ev: Event) -> Callback:
    """The event's callback."""
    return event_get_assignment(ev)[3]


def event_get_callback_arg(ev: Event) -> Any:
    """The third argument of the event's callback."""
    return event_get_assignment(ev)[4]


# The classic forms, which use the base of event_init().


def event_set(ev: Event, fd: File, events: int, callback: Callback, arg: object = None) -> None:
    """`event_assign` on the base of `event_init`."""
    if event_assign(ev, None, fd, events, callback, arg):
        raise ValueError("EV_SIGNAL cannot go with EV_READ, EV_WRITE or EV_CLOSED")


def evtimer_set(ev: Event, callback: Callback, arg: object = None) -> None:
    """`evtimer_assign` on the base of `event_init`."""
    event_set(ev, -1, 0, callback, arg)


def signal_set(ev: Event, signo: int, callback: Callback, arg: object = None) -> None:
    """`evsignal_assign` on the base of `event_init`."""
    event_set(ev, signo, EV_SIGNAL | EV_PERSIST, callback, arg)


evsignal_set = signal_set


def event_loop(flags: int) -> int:
    """`event_base_loop` on the base of `event_init`."""
    return event_base_loop(current_base(), flags)


def event_dispatch() -> int:
    """`event_base_dispatch` on the base of `event_init`."""
    return event_loop(0)


def event_loopexit(timeout: float | None = None) -> int:
    """`event_base_loopexit` on the base of `event_init`."""
    return event_base_loopexit(current_base(), timeout)


def event_loopbreak() -> int:
    """`event_base_loopbreak` on the base of `event_init`."""
    return event_base_loopbreak(current_base())
