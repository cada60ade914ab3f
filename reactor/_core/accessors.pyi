"""What accessors.pxd gives compiled faces, for mypy. There is no such module at run time."""

from reactor._core.children.reaper import ChildWatcher
from reactor._core.io.poller import FdWatcher
from reactor._core.loop import Loop
from reactor._core.native import Pointer
from reactor._core.run import Run
from reactor._core.signals.source import SignalWatcher
from reactor._core.timers.clock import Alarm
from reactor._core.watcher import Watcher

def current_run(loop: Loop) -> Run | None:
    """The innermost run in progress, whoever started it."""

def is_closed(loop: Loop) -> bool:
    """`loop.closed`, without the lookup."""

def is_inherited(loop: Loop) -> bool:
    """Whether this is a forked child that has not called `reinit`."""

def is_usable(loop: Loop) -> bool:
    """Whether `check_process` would pass."""

def runs_elsewhere(loop: Loop) -> bool:
    """Whether another thread is running the loop."""

def is_halted(loop: Loop) -> bool:
    """Whether no more callbacks may run now, since the run has been stopped or the loop closed."""

def may_go_on(loop: Loop) -> bool:
    """Whether a watcher may serve one more event now: the run goes on, and no call awaits the next turn."""

def loop_of(watcher: Watcher) -> Loop:
    """The loop that it was last bound to. It is None before that."""

def is_active(watcher: Watcher) -> bool:
    """`watcher.active`, without the lookup."""

def is_queued(watcher: Watcher) -> bool:
    """Whether it waits in the ready queue."""

def unqueue(watcher: Watcher) -> None:
    """Takes it out of the ready queue, and leaves it active."""

def call_after_callback(watcher: Watcher) -> bool:
    """Has `_after_callback` called once the current callback ends, or this is called again.

    Returns False if there is no callback.
    """

def keeps_alive(watcher: Watcher) -> bool:
    """`watcher.keep_alive`, without the lookup."""

def bind_in_background(watcher: Watcher, loop: Loop) -> None:
    """For a stopped watcher of priority 0 that is to keep no run going.

    An Alarm with a deadline needs `_bind` too.
    """

def priority_of(watcher: Watcher) -> int:
    """`watcher.priority`, without the lookup."""

def set_priority(watcher: Watcher, priority: int) -> None:
    """For a watcher that is not queued. `_bind` or `prepare_priority` must make the lane before it is."""

def fd_of(watcher: FdWatcher) -> int:
    """The descriptor that it last watched."""

def interest_of(watcher: FdWatcher) -> int:
    """The mask that it last watched for."""

def has_events(watcher: FdWatcher) -> bool:
    """Whether `_take` would return anything."""

def is_registered(watcher: FdWatcher) -> bool:
    """Whether its number still means the file that it started watching."""

def vouch_for(watcher: FdWatcher) -> None:
    """Says that no other code closes its descriptor, which spares its first event a check."""

def has_deadline(alarm: Alarm) -> bool:
    """Whether it is in its clock's heap."""

def deadline_of(alarm: Alarm) -> int:
    """Its latest deadline."""

def set_deadline(alarm: Alarm, deadline: int) -> None:
    """Unlike `_schedule`, this neither activates it nor takes it out of the ready queue."""

def clear_deadline(alarm: Alarm) -> None:
    """Takes it out of the heap, and leaves it active."""

def period_of(alarm: Alarm) -> int:
    """How often it repeats. 0 is never."""

def set_period(alarm: Alarm, period: int) -> None:
    """`_advance` goes by this."""

def time_of(alarm: Alarm) -> int:
    """The time on its clock."""

def signo_of(watcher: SignalWatcher) -> int:
    """The signal that it last watched."""

def is_only_watcher(watcher: SignalWatcher) -> bool:
    """Whether its loop has no other active watcher of that signal."""

def status_of(watcher: ChildWatcher) -> int | None:
    """The child's status as waitpid gives it, or None if other code took it."""

def forget_child(watcher: ChildWatcher) -> None:
    """Lets a stopped watcher be used for another pid."""

def stop_by_flag(run: Run, flag: Pointer[bool]) -> None:
    """Has the run stop as soon as this memory, which C code may write, is true."""
