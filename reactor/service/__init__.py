"""What a service needs on top of the loop."""

from subprocess import DEVNULL, PIPE, STDOUT

from reactor.service import systemd
from reactor.service._clocks import BootTimer, WallTimer
from reactor.service._files.directory import Directory, DirectoryChange
from reactor.service._files.path import Path, PathChange
from reactor.service._files.tail import Tail
from reactor.service._net.address import Address
from reactor.service._net.connect import Connecting, connect
from reactor.service._net.datagram import Datagram
from reactor.service._net.listener import Listener
from reactor.service._process.exit import ProcessExit
from reactor.service._process.process import Process
from reactor.service._process.process import ProcessOptions as ProcessOptions
from reactor.service._process.run_queue import RunQueue, Task
from reactor.service._stream.stream import Stream
from reactor.service._stream.unix import Credentials
from reactor.service._threads import Job, run_in_thread
from reactor.service.systemd import _notify_socket as _manager  # noqa: F401  0.2.0 had it here.

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "Address",
    "BootTimer",
    "Connecting",
    "Credentials",
    "Datagram",
    "Directory",
    "DirectoryChange",
    "Job",
    "Listener",
    "Path",
    "PathChange",
    "Process",
    "ProcessExit",
    "RunQueue",
    "Stream",
    "Tail",
    "Task",
    "WallTimer",
    "connect",
    "run_in_thread",
    "systemd",
]
