"""What system.pxd gives compiled modules, for mypy. There is no such module at run time.

No call blocks. Where one would, it returns None or -1. Any other failure is an OSError.
"""

from typing import Any

from reactor._core.api import Pointer

MOST_READ: int
# The kinds of file. On a PACKET_SOCKET or a DEVICE, each write may be a message.
STREAM_SOCKET: int
PACKET_SOCKET: int
REGULAR: int
PIPE: int
TERMINAL: int
DEVICE: int

# From tls.pxd.
_SHAKING_HANDS: int
_FLOWING: int
_ENDING: int
_ENDED: int

class file:
    """Set these two in a zeroed one. transfer.h has the rest, which keeps calls from blocking."""

    fd: int
    kind: int

class address: ...

def S_ISCHR(mode: int) -> bool: ...
def S_ISDIR(mode: int) -> bool: ...
def S_ISFIFO(mode: int) -> bool: ...
def S_ISSOCK(mode: int) -> bool: ...
def mode(fd: int) -> int: ...
def close(fd: int) -> int: ...
def kind_of(fd: int) -> int: ...
def close_file(file: Pointer[file], may_clear_flag: bool) -> None:
    """Undoes what kept its calls from blocking. `fd` stays open."""

def next_packet(fd: int) -> int:
    """The size of the message that waits."""

def unread(fd: int) -> int:
    """How much input the kernel holds, or 0 if it cannot say."""

def untaken(file: Pointer[file]) -> int:
    """How much output the kernel holds that the peer has not taken, or 0 if it cannot say."""

def has_hung_up(fd: int) -> bool:
    """Whether a packet socket's input is over. A read of no bytes could also be an empty message."""

def is_in_flight(file: Pointer[file]) -> bool:
    """Whether a network socket holds output that its peer has not acknowledged."""

def shut_down(fd: int) -> int: ...
def receive(file: Pointer[file], most: int, expect_much: bool) -> bytes | None: ...
def receive_into(file: Pointer[file], buffer: Any) -> int: ...
def transmit(file: Pointer[file], data: Any) -> int: ...
def transmit_many(file: Pointer[file], pieces: list[Any], first: int, skip: int) -> int:
    """Writes from `skip` bytes into `pieces[first]` on, up to the first piece that is not bytes-like."""

def decode(raw: Pointer[address]) -> Any: ...
def name(fd: int, of_peer: bool) -> Any:
    """The socket's address, or its peer's. None if it has none, or is not of the Internet's families."""

def accept(listener: int, peer: Pointer[address]) -> int: ...
def is_readable(fd: int) -> bool: ...
def disable_nagle(fd: int) -> None: ...
def receive_from(
    fd: int, sender: Pointer[address], changed: Pointer[int], with_asked: bool
) -> bytes | None: ...
def pack(raw: Pointer[address]) -> bytes: ...
def unpack(packed: bytes, raw: Pointer[address]) -> int: ...
def transmit_to(fd: int, data: Any, to: Pointer[address]) -> int: ...
