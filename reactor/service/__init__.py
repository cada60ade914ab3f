"""What a service needs on top of the loop."""

from subprocess import DEVNULL, PIPE, STDOUT

from reactor.service import systemd
from reactor.service._clocks import BootTimer, WallTimer
from reactor.service._connect import Connecting, connect
from reactor.service._datagram import Datagram
from reactor.service._directory import Directory
from reactor.service._exit import ProcessExit
from reactor.service._listener import Listener
from reactor.service._path import Path
from reactor.service._process import Process
from reactor.service._run_queue import RunQueue, Task
from reactor.service._stream.stream import Stream
from reactor.service._tail import Tail
from reactor.service._threads import Job, run_in_thread

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "BootTimer",
    "Connecting",
    "Datagram",
    "Directory",
    "Job",
    "Listener",
    "Path",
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
