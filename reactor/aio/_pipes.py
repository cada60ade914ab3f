"""asyncio's transports for one end of a pipe, or for a terminal."""

from __future__ import annotations

import asyncio
import errno
import logging
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor.aio._scheduler import Scheduler
from reactor.aio._transports import ByteTransport, posing_as

if TYPE_CHECKING:
    from reactor._wire import system
    from reactor._wire.connection import open_connection

_log = logging.getLogger("asyncio")


class PipeBase(ByteTransport):
    _pipe: Any
    _reads: bool

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._pipe if name == "pipe" else default

    def _got_data(self, data: bytes) -> None:
        self._protocol.data_received(data)  # An exception is reported, and leaves the pipe open.

    def _got_end(self) -> None:
        if self._owner._debugging:
            _log.info("%r was closed by peer", self)
        if self._reads:
            self._owner._soon(self._protocol.eof_received, (), self._context)
        self._lose(BrokenPipeError() if self._wire.unsent() else None)

    def _read_failed(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno != errno.EIO:  # That is a terminal's way to end.
            self._report(error, "Fatal read error on pipe transport")
        self._failed(error, "Fatal read error on pipe transport")

    def _takes(self, data: Any) -> bool:
        self._note_lost_write()
        return False

    def write_eof(self) -> None:
        self.close()

    def _free(self) -> None:
        self._has_fd = False
        if self._pipe is not None:
            self._pipe.close()


class ReadPipeTransport(PipeBase):
    __class__ = posing_as("ReadPipeTransport", asyncio.ReadTransport)

    def write(self, data: Any) -> None:
        raise NotImplementedError("this end of the pipe only reads")


class WritePipeTransport(PipeBase):
    __class__ = posing_as("WritePipeTransport", asyncio.WriteTransport)

    def pause_reading(self) -> None:
        raise NotImplementedError("this end of the pipe only writes")

    resume_reading = pause_reading


def pipe_transport(owner: Scheduler, pipe: Any, protocol: Any, reads: bool) -> PipeBase:
    mode = system.mode(fd := pipe.fileno())
    if not (system.S_ISFIFO(mode) or system.S_ISSOCK(mode) or system.S_ISCHR(mode)):
        raise ValueError("Pipe transport is only for pipes, sockets and character devices")
    Kind = ReadPipeTransport if reads else WritePipeTransport
    transport: PipeBase = Kind()
    transport._prepare(owner, protocol, None)
    transport._wire = connection = open_connection(owner._engine, transport, fd, system.kind_of(fd))
    connection.may_gather = False  # Even a socket is shared, where it is a standard stream.
    api.bind_in_background(connection.watcher, owner._engine)
    if not reads:  # A writer reads only to hear of the other end's close, which a terminal does not announce.
        connection.only_hears_end, transport._paused = True, system.S_ISCHR(mode)
    transport._pipe, transport._reads, transport._fileno, transport._has_fd = pipe, reads, fd, True
    return transport
