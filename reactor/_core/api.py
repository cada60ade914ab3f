"""All of the engine that a face may use. api.pxd offers the same to compiled code, which is faster.

A face in plain Python is made of the native watchers and a `Run`. A compiled one may instead subclass a
source's base class. It may then use the hooks and steps that tests/rules/members.py lists, and reaches the
watcher's state through the functions of accessors.pyi.

READ, WRITE, URGENT  The events of `Io`.
UNTIL_EMPTY, UNTIL_CALLED, UNTIL_SETTLED, UNTIL_IDLE  The endings of a `Run`.
MOST_URGENT  The priority that comes before all others.
STRATEGIES, StrategyName  The signal strategies, by name, and the type of those names.

Only compiled code has these:
EPOLLIN, EPOLLOUT, EPOLLRDHUP, EPOLLHUP, EPOLLERR, EPOLLET  The masks of `FdWatcher`.
SECOND, MILLISECOND, NEVER  Times, in nanoseconds.
flag, Pointer  C's bool, and the type of a pointer for mypy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from reactor._core.children.plan import Plan
from reactor._core.children.reaper import ChildWatcher, checked_pid
from reactor._core.children.spawning import start_program
from reactor._core.children.table import program_uses_sigchld
from reactor._core.children.watcher import Child, UnobtrusiveChild, open_pidfd, prepare_for_child
from reactor._core.descriptors import loopback_pair
from reactor._core.io.poller import FdWatcher, MixedTriggeringError, NotPollableError
from reactor._core.io.watcher import READ, URGENT, WRITE, HasFileno, Io, descriptor_of
from reactor._core.loop import Loop
from reactor._core.meter import Meter
from reactor._core.naming import name_of, stand_in
from reactor._core.reports import report_on, row_of
from reactor._core.reports import with_wholes as _with_wholes
from reactor._core.run import UNTIL_CALLED, UNTIL_EMPTY, UNTIL_IDLE, UNTIL_SETTLED, Run
from reactor._core.signals.claims import claims as _claims
from reactor._core.signals.claims import (
    is_ignored,
    program_handles,
    set_ignored,
    spawns_go_unseen,
    watched_signals,
)
from reactor._core.signals.info import SignalInfo, signal_name, watchable
from reactor._core.signals.kernel import own_mask
from reactor._core.signals.pools import JobPool, job_pool, lookup_pool, start_deaf_thread
from reactor._core.signals.source import SignalWatcher
from reactor._core.signals.strategies import STRATEGIES, StrategyName, default_strategy_name
from reactor._core.signals.watcher import Signal
from reactor._core.timers.clock import Alarm
from reactor._core.timers.virtual import VirtualClock
from reactor._core.timers.watcher import Timer
from reactor._core.watcher import MOST_URGENT, Absent, Prepare, Watcher, checked_callback

if TYPE_CHECKING:
    from reactor._core.accessors import (
        bind_in_background,
        call_after_callback,
        clear_deadline,
        current_run,
        deadline_of,
        fd_of,
        forget_child,
        has_deadline,
        has_events,
        interest_of,
        is_active,
        is_closed,
        is_halted,
        is_inherited,
        is_only_watcher,
        is_queued,
        is_registered,
        is_usable,
        keeps_alive,
        loop_of,
        may_go_on,
        period_of,
        priority_of,
        runs_elsewhere,
        set_deadline,
        set_period,
        set_priority,
        signo_of,
        status_of,
        stop_by_flag,
        time_of,
        unqueue,
        vouch_for,
    )
    from reactor._core.native import (
        EPOLLERR,
        EPOLLET,
        EPOLLHUP,
        EPOLLIN,
        EPOLLOUT,
        EPOLLRDHUP,
        MILLISECOND,
        NEVER,
        SECOND,
        Pointer,
        is_open,
        later,
        nanoseconds,
        whole_nanoseconds,
    )
    from reactor._core.native import clocks_of as _clocks_of
    from reactor._core.native import poller_of as _poller_of
    from reactor._core.native import signals_of as _signals_of
    from reactor._core.state import checked_loop as _checked_loop

_W = TypeVar("_W", bound="Watcher")

# Cython keeps a class that api.pxd names out of the module's namespace, where plain Python looks for it.
for _class in (Alarm, ChildWatcher, FdWatcher, Loop, Meter, Prepare, Run, SignalWatcher, Watcher):
    globals()[_class.__name__] = _class


def serve(loop: Loop, run: Run) -> bool:
    """Takes turns until the run ends. Returns whether that was because no watcher was left."""
    if run is None:
        raise TypeError("expected a Run, not None")
    return loop._serve(run)


def loop_for(loop: Loop | None, signals: StrategyName | None) -> Loop:
    """The user's loop, checked, or else a new one with that strategy."""
    if loop is None:
        return Loop(signals)
    if signals is not None:
        raise ValueError("give signals or loop, not both: a loop has its strategy already")
    _checked_loop(loop)._check_use()
    return loop


def check(loop: Loop) -> None:
    """Raises a RuntimeError if the loop is closed, is the parent process's, or runs on another thread."""
    loop._check_use()


def check_process(loop: Loop) -> None:
    """`check`, for what any thread may do."""
    loop._check_process()


def must_wait(loop: Loop) -> bool:
    """`is_halted`, for plain Python. Whatever calls the user in a batch asks before each call."""
    return is_halted(loop)


def hand_to_loop(loop: Loop, call: Callable[[], object]) -> bool:
    """If another thread is running the loop, has it make the call, and returns True.

    A finaliser may be on any.
    """
    if not is_usable(loop) or not runs_elsewhere(loop):
        return False
    loop.call_soon_threadsafe(call)
    return True


def check_thread(loop: Loop) -> None:
    """`check`, for what may be done to a loop that is closed or inherited."""
    if is_usable(loop):
        loop._check_use()


def is_forked(loop: Loop) -> bool:
    """`is_inherited`, for plain Python."""
    return is_inherited(loop)


def leave_loop(timer: Watcher) -> None:
    """`stop`, which a forked child may do too: a timer has nothing in the kernel for the parent to miss."""
    if timer._active and not timer._loop._inherited():
        timer._stop()
    timer._deactivate()


def changed(loop: Loop) -> None:
    """Call after queueing or scheduling by hand, on any thread, so that a wait or a host notices."""
    if loop._is_open and not loop._inherited():
        loop._nudge()


def now(loop: Loop) -> int:
    """The time on the loop's monotonic clock, in nanoseconds."""
    return _clocks_of(loop).monotonic.now()


def is_time_virtual(loop: Loop) -> bool:
    """Whether the loop's clocks stand still until a test moves them."""
    return _clocks_of(loop).controller is not None


def prepare_priority(loop: Loop, priority: int) -> None:
    """Call before a watcher's `_priority` is set by hand."""
    loop._ready.prepare(priority)


def watchers(loop: Loop) -> list[Any]:
    """Every active watcher, of any face."""
    return loop._all_watchers()


def watchers_of(loop: Loop, fd: int) -> list[FdWatcher]:
    """The active watchers of one descriptor."""
    return _poller_of(loop).watchers_of(fd)


def next_due(loop: Loop, kind: type) -> int:
    """The earliest deadline among monotonic timers of one class: 0 if one is queued, NEVER with none."""
    for entry in loop._ready.entries():
        if isinstance(entry, kind):
            return 0
    return _clocks_of(loop).monotonic.heap.earliest_of(kind)


def owned_elsewhere(loop: Loop, signo: int) -> bool:
    """Whether another loop watches the signal."""
    return bool(_claims().by_signal[signo].channels) and signo not in _signals_of(loop).by_signal


def hide(helper: _W) -> _W:
    """Makes a stopped watcher a part of something else: it keeps no run going, and is not described."""
    watcher: Watcher = helper
    watcher._background = watcher._hidden = True
    return helper


def call_at_rest(preparer: Prepare, call: Callable[[], object]) -> None:
    """While it is active, makes the call as the outermost run ends, unless a host goes on waiting for us."""
    preparer._at_rest = call


def note_job(loop: Loop, job: Any, function: object) -> None:
    """Virtual time does not jump until `job.done()`. The loop keeps only a weak reference to the job."""
    _clocks_of(loop).jobs[job] = function


def deliver(loop: Loop, info: SignalInfo) -> bool:
    """Gives a made-up signal to its watchers. Returns whether there was any."""
    _checked_loop(loop)._check_use()
    found = list(_signals_of(loop).by_signal.get(info.signo, {}).values())
    for watcher in found:
        watcher._receive(info)
    loop._changed()
    return bool(found)


def visible_watchers(loop: Loop) -> list[Watcher]:
    """The watchers that `Loop.describe` has rows for."""
    found = []
    for watcher in _with_wholes(loop._all_watchers()):
        if not watcher._hidden:
            found.append(watcher)
    return found


# For a monitor. Any thread may read these.


def kind_of(watcher: Watcher) -> str:
    """The `kind` of its row, at less cost."""
    return watcher._kind()


def meter_of(loop: Loop) -> Meter | None:
    """What measures the loop's callbacks, if anything does."""
    return loop._attendant.meter


def set_meter(loop: Loop, meter: Meter | None) -> None:
    """It takes effect with the next callback."""
    loop._attendant.meter = meter


def busy_time(loop: Loop) -> float:
    """As in `loop.stats`, with the callback in progress, whichever thread asks."""
    attendant = loop._attendant
    return attendant.busy_time(attendant._is_busy)


def callback_in_progress(loop: Loop) -> tuple[Any, int]:
    """The watcher that a loop with a meter is calling, or None, and the loop's thread."""
    attendant = loop._attendant
    return attendant._current if attendant._is_busy else None, attendant._thread


def held_signals(loop: Loop) -> list[dict[str, Any]]:
    """The state of each signal that the loop watches, or that is reserved and not watched."""
    channel, held = _signals_of(loop).channel, _claims().held
    return [
        {
            "signal": claim.name,
            "blocked": claim.state.blocked,
            "has_handler": not claim.state.blocked,
            "reason": claim.reason()
            or ("it is read from the signalfd" if claim.channels else "it is reserved"),
        }
        for claim in held
        if channel in claim.channels or not claim.channels
    ]
