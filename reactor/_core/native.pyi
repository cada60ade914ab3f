"""What native.pxd and the other .pxd files give compiled modules, for mypy.

There is no such module at run time.
"""

from typing import Generic, TypeVar

from reactor._core.clock import Alarm
from reactor._core.heap import Heap
from reactor._core.ready import Entry

_T = TypeVar("_T")

class Pointer(Generic[_T]):
    def __getitem__(self, index: int) -> _T: ...
    def __setitem__(self, index: int, value: _T) -> None: ...

class epoll_data:
    u64: int

class epoll_event:
    events: int
    data: epoll_data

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
def is_open(fd: int) -> bool: ...
def raise_eventfd(fd: int) -> bool: ...
def clear_eventfd(fd: int) -> bool: ...
def close(fd: int) -> int: ...
def warn_unclosed(resource: object) -> None: ...
def python_is_running() -> bool: ...
def thread_id() -> int: ...
def run_python_signal_handlers() -> None: ...
def ceil(number: float) -> float: ...
def isnan(number: float) -> bool: ...
def to_int(number: float) -> int: ...
def make_node(deadline: int, order: int, ticket: int) -> node: ...
def resize_nodes(nodes: Pointer[node], count: int) -> Pointer[node]: ...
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
def first_at(table: list[_T], fd: int) -> _T: ...

# Enumerations from loop.pxd and watchers.pxd.
GO_ON: int
AFTER_PASS: int
AFTER_CALLBACK: int
_EVENTFD: int
_SIGNALS: int
_FIRST_CLOCK: int
_READ: int
_WRITE: int
_EDGE: int
_HANGUP: int

# From uloop.h, through uloop/_structs.pxd.
C_READ: int
C_WRITE: int
C_EDGE_TRIGGER: int
C_BLOCKING: int
C_EVENT_BUFFERED: int
C_ERROR_CB: int

# From event/_event.pxd.
_EV_TIMEOUT: int
_EV_READ: int
_EV_WRITE: int
_EV_SIGNAL: int
_EV_PERSIST: int
_EV_ET: int
_EV_CLOSED: int
_EV_IO: int
