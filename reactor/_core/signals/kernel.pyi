"""The Python face of the C files beside it. Nothing here runs Python code, except making a loop's Channel."""

from collections.abc import Callable, Iterable
from typing import Any

from reactor._core import native as c
from reactor._core.signals.info import SignalInfo
from reactor._core.signals.strategies import Strategy

class Channel:
    """The way by which signals reach one loop. It refers to no loop, so process-wide tables may hold it."""

    fd: int
    strategy: Strategy
    numbers: tuple[int, int]  # Of its descriptors, for its successor after a fork.
    children_unsure: bool  # A SIGCHLD may have gone missing, so the reaper has to look for itself.
    counts: tuple[int, int]  # Signals that the guard caught, and those that found the channel full.

    def __init__(self, strategy: Strategy | None, eventfd: int, numbers: tuple[int, int] = ...) -> None:
        """With no strategy it is only a queue, with no descriptor."""
    def close(self) -> None: ...
    def hear(self, signo: int, wanted: bool) -> None:
        """Whether this channel gets what the guard catches, and what `gather` finds."""
    def read_from_signalfd(self, signo: int, wanted: bool) -> int:
        """Returns 0 or an errno value."""
    def guard(self, signo: int, guarded: bool, sleeps_blocked: bool) -> None:
        """Whether the signal can come by both the guard and the signalfd, and is blocked for a sleep."""
    def forward(self, signo: int) -> None:
        """Queues a signal that one of Python's handlers got."""
    def move(self, signo: int, to: Channel | None) -> None:
        """Hands over, or drops, what has arrived of one signal."""
    def resend(self, signo: int) -> None:
        """Gives what has arrived of one signal back to the kernel, with its sender and payload."""
    def poke(self) -> None:
        """Makes `pending` true and wakes the loop, from any thread."""
    def pending(self) -> bool:
        """Whether `read` has something to do even if `fd` is quiet."""
    def wait(self, epoll: int, events: c.Pointer[c.epoll_event], capacity: int, timeout: int) -> int:
        """epoll_wait without the GIL. Returns -errno on failure."""
    def read(self, readable: bool) -> list[SignalInfo]: ...

def fork_counter() -> c.Pointer[int]: ...
def forks() -> int: ...
def wake_all() -> None: ...
def gather(signals: Iterable[int]) -> None:
    """Moves what the kernel holds of these signals to the channels that hear them."""

# Dispositions, each as the address of its handler.

def disposition(signo: int) -> int: ...
def earlier_disposition(signo: int) -> int:
    """What it would be if we did not hold the signal."""

def set_ignored(signo: int, ignored: bool) -> None: ...
def remember(signo: int) -> None:
    """Saves the present disposition for `restore`."""

def adopt(signo: int) -> None:
    """Counts the present disposition as ours to replace."""

def install_guard(signo: int) -> None: ...
def remove_handler(signo: int) -> bool:
    """Leaves one that other code has installed since. Returns whether a child may have exited unheard."""

def restore(signo: int) -> None: ...
def set_terms(signo: int, watched: bool, may_guard: bool) -> None:
    """Tells C what it needs where no Python can run: in a fresh child, and late in the shutdown."""

def in_system(step: int) -> None:
    """Call with 1 before `os.system` and with -1 after it, since libc swaps two dispositions meanwhile."""

def sigint_dispatched() -> None: ...
def take_interrupt() -> bool:
    """Whether the guard saw a second Ctrl-C while the first was still waiting."""

# The calling thread's mask.

def hold(signo: int, held: bool, blocked: bool) -> None:
    """Says for the whole process whether we hold and block the signal. This thread follows at once."""

def lagging() -> bool:
    """Whether this thread has yet to follow a `hold`."""

def catch_up() -> None: ...
def own_mask() -> set[int]:
    """What the program itself has blocked on this thread."""

def set_own_mask(signals: Iterable[int]) -> None: ...
def force_open(signo: int) -> None:
    """Unblocks it here for as long as we hold it, whatever the program's own mask says."""

def window(signals: Iterable[int], step: int) -> None:
    """Stops (1) or resumes (-1) blocking them here."""

def park(parked: bool) -> None:
    """A parked thread blocks everything but faults."""

# Other threads.

def note_existing_threads() -> None:
    """Call before the first `hold`: whatever these threads have blocked is the program's own doing."""

def is_shut(tid: int, signo: int) -> int:
    """1 if we gave that thread a mask with the signal, 0 if one without it, and -1 if we gave it none."""

def blocks_for_us(ident: int, signo: int) -> bool:
    """Whether the thread with that `threading.get_ident()` blocks the signal only because we did."""

def is_alive(tid: int) -> bool: ...
def thread_ids() -> list[int]:
    """Raises an OSError if /proc cannot be read. It can miss a thread if another ends meanwhile."""

def thread_ident() -> int:
    """What `threading.get_ident` returns, unless a library has replaced that."""

def thread_count() -> int:
    """How many threads there are at one instant, or less if /proc does not say."""

def thread_status(tid: int) -> bytes: ...
def doze(microseconds: int) -> None: ...

# Built-in functions.

def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy that `wrap` does not affect."""

def wrap(function: Callable[..., Any], wrapper: Callable[..., Any], starts_program: bool) -> bool:
    """Makes every call of `function` a call of `wrapper`. Returns False if it is not built in."""
