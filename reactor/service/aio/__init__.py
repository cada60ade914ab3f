"""The objects of `reactor.service` for coroutines, with the same names and options, less the loop and the
callbacks.

Coroutines pull: nothing is read faster than it is consumed. Each object drives its callback twin.
"""

from subprocess import DEVNULL, PIPE, STDOUT

from reactor.service.aio._files import Directory, Path, Tail
from reactor.service.aio._net import Datagram, Listener, connect
from reactor.service.aio._process import Process
from reactor.service.aio._stream import Stream
from reactor.service.aio._waits import process_exit, sleep_until

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "Datagram",
    "Directory",
    "Listener",
    "Path",
    "Process",
    "Stream",
    "Tail",
    "connect",
    "process_exit",
    "sleep_until",
]
