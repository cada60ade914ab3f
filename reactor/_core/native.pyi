"""What native.pxd and the other .pxd files give compiled modules, for mypy.

There is no such module at run time.
"""

from typing import Generic, TypeVar

from reactor._core.ready import Entry
from reactor._core.timers.clock import Alarm
from reactor._core.timers.heap import Heap

_T = TypeVar("_T")

class Pointer(Generic[_T]):
    def __getitem__(self, index: int) -> _T: ...
    def __add__(self, offset: int) -> Pointer[_T]: ...
    def __setitem__(self, index: int, value: _T) -> None: ...

class epoll_data:
    u64: int

class epoll_event:
    events: int
    data: epoll_data

class tally: ...

class node:
    deadline: int
    order: int
    ticket: int

SECOND: int
MILLISECOND: int
NEVER: int
UINT32_MAX: int
CLOCK_MONOTONIC: int
EPOLLIN: int
EPOLLOUT: int
EPOLLPRI: int
EPOLL_CLOEXEC: int
CLOCK_THREAD_CPUTIME_ID: int
EPOLLRDHUP: int
EPOLLHUP: int
EPOLLERR: int
EPOLLET: int
EPOLL_CTL_ADD: int
EPOLL_CTL_MOD: int
EPOLL_CTL_DEL: int
EAGAIN: int
EBADF: int
EEXIST: int
EINTR: int
ENOENT: int
ENOSPC: int
EPERM: int
errno: int

def now(clock: int) -> int: ...
def set_timerfd(fd: int, deadline: int) -> int: ...
def epoll_ctl(epoll: int, operation: int, fd: int, events: int, token: int) -> int: ...
def set_subreaper(wanted: bool) -> int: ...
def is_open(fd: int) -> bool:
    """Whether the number is that of an open descriptor."""

def raise_eventfd(fd: int) -> bool: ...
def clear_eventfd(fd: int) -> bool: ...
def close(fd: int) -> int: ...
def warn_unclosed(resource: object) -> None: ...
def python_is_running() -> bool: ...
def thread_id() -> int: ...
def run_python_signal_handlers() -> None: ...
def epoll_create1(flags: int) -> int: ...
def dup3(old: int, new: int, flags: int) -> int: ...
def whole_nanoseconds(exact: float) -> int:
    """Rounds up, so that nothing is early. Clamps, so that sums and differences fit in 64 bits."""

def nanoseconds(seconds: float) -> int:
    """`whole_nanoseconds` of a time in seconds. NaN is a ValueError."""

def later(time: int, delay: int) -> int:
    """Their sum, or NEVER if that is beyond it."""

def make_node(deadline: int, order: int, ticket: int) -> node: ...
def resize_nodes(nodes: Pointer[node], count: int) -> Pointer[node]: ...
def grow_tallies(tallies: Pointer[tally], old: int, new: int) -> Pointer[tally]: ...
def count(tally: Pointer[tally], interest: int, step: int) -> None: ...
def merged(tally: Pointer[tally], without: int) -> int: ...
def resize_ints(ints: Pointer[int], count: int) -> Pointer[int]: ...
def resize_events(events: Pointer[epoll_event], count: int) -> Pointer[epoll_event]: ...
def free(memory: object) -> None: ...

# From ready.pxd.
def begin_ring(entry: Entry) -> None: ...
def link_before(following: Entry, entry: Entry) -> None: ...
def unlink(entry: Entry) -> None: ...

# Unchecked list access, from heap.pxd, clock.pxd and poller.pxd.
def item_at(items: list[_T], slot: int) -> _T: ...
def prefetch_at(items: list[_T], slot: int) -> None: ...
def pop_alarm(heap: Heap) -> Alarm: ...
def before(watcher: _T) -> _T: ...
def set_before(watcher: _T, other: _T) -> None: ...
def first_at(table: list[_T], fd: int) -> _T: ...

# Enumerations from run.pxd, loop.pxd and io/watcher.pxd.
_UNTIL_EMPTY: int
_UNTIL_CALLED: int
_UNTIL_SETTLED: int
_UNTIL_IDLE: int
_EVENTFD: int
_SIGNALS: int
_FIRST_CLOCK: int
_READ: int
_WRITE: int
_EDGE: int
_HANGUP: int
_URGENT: int
