"""The two sides of a connection: a Wire carries bytes, and a Receiver hears what happens to them.

Wires stack. The lowest is a Port, which watches a descriptor. A layer such as TLS is the receiver of the wire
below it. The receiver at the top is a face: an asyncio transport, a Stream or a Datagram.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from reactor._core import api

if TYPE_CHECKING:
    from reactor._core.api import FdWatcher, Loop, Watcher
    from reactor._wire import system

_SMALL_WRITE, _MOST_GATHERED = 4096, 65536


def frozen(data: Any) -> Any:
    """`data`, or a copy if the caller could change it."""
    if type(data) is bytes or (type(data) is memoryview and type(data.obj) is bytes):
        return data
    return bytes(data)


class Receiver:
    """What a face implements. `_write_failed` can come in the middle of a write, so it calls no protocol."""

    def _serve_wire(self, wire: Wire) -> None:
        """Does the wire's work, inside whatever the face puts around its callbacks."""
        wire.work()

    def _face(self) -> Receiver:
        """The receiver above any layers."""
        return self

    def _room(self) -> int:
        """The most that `_got_data` should be given. It may stop the reading instead."""
        return system.MOST_READ

    def _lend_buffer(self) -> Any:
        """A buffer to read into, which `_got_filled` then follows. With None, `_got_data` does."""
        return None

    def _got_filled(self, count: int) -> None:
        pass

    def _got_data(self, data: bytes) -> None:
        pass

    def _got_datagram(self, data: bytes, sender: Any) -> None:
        pass

    def _got_end(self) -> None:
        """The input has ended. The wire has stopped reading by then."""

    def _read_failed(self, error: Exception) -> None:
        pass

    def _write_failed(self, error: Exception) -> None:
        """A stream's unsent output has been dropped by then."""

    def _backlog_grew(self) -> None:
        """A write is complete, and has left something unsent."""

    def _backlog_shrank(self) -> None:
        pass

    def _secured(self) -> None:
        """The TLS handshake is complete."""


NOBODY = Receiver()


class WireWatcher(FdWatcher):
    """The engine's watcher of a port's descriptor.

    The layers above share it, to learn when a callback ends.
    """

    wire: Any  # The port, until that is dropped.
    gatherer: Wire | None  # The wire that the current callback wrote to last.
    # The kernel has been offered the start of a write that goes in pieces. If that draws a reset, the rest
    # waits in the backlog, as it would after a single call, and so the input that has arrived is read first.
    is_mid_write: bool

    def _fire(self) -> None:
        wire: Wire = self.wire
        wire.tell()._serve_wire(wire)

    def _speaker(self) -> Any:
        return _face_of(self.wire)

    def _after_callback(self) -> None:
        wire, self.gatherer = self.gatherer, None
        if wire is not None and wire._gathered is not None:
            wire.flush_gathered()


class Reminder(Watcher):
    """Serves a wire in the next turn, for work that the kernel will not announce."""

    wire: Wire

    def _speaker(self) -> Any:
        return _face_of(self.wire)

    def _fire(self) -> None:
        wire = self.wire
        self._deactivate()
        wire.tell()._serve_wire(wire)


def _face_of(wire: Wire | None) -> Receiver | None:
    face = None if wire is None else wire.tell()._face()
    return None if face is NOBODY else face


def wire_of(watcher: object) -> Wire | None:
    """The wire that one of the engine's watchers works for, if any."""
    if isinstance(watcher, WireWatcher):
        on_descriptor = watcher
        return on_descriptor.wire  # type: ignore[no-any-return]
    if isinstance(watcher, Reminder):
        reminder = watcher
        return reminder.wire
    return None


class Wire(Receiver):
    """The base of ports and layers. It closes no descriptor that it was given."""

    receiver: Receiver
    engine: Loop
    watcher: WireWatcher
    reading: bool
    is_dropped: bool
    may_gather: bool  # Only on a stream socket: a pipe may be shared, and elsewhere a write is a message.
    gather_limit: int
    gathered_size: int
    _gathered: list[Any] | None
    _reminder: Reminder | None

    def _attach(self, loop: Loop, receiver: Receiver, watcher: WireWatcher) -> None:
        self.engine, self.receiver, self.watcher = loop, receiver, watcher

    def tell(self) -> Receiver:
        """The receiver, held for a call on it. Our own reference may be the last, and `drop` clears it."""
        return self.receiver

    # Writing. A callback's first write goes out at once. Its further small ones are gathered, and go together
    # when it ends or writes to another wire, so the order of all writes is kept.

    def send(self, data: Any) -> None:
        """Takes a non-empty sequence of bytes."""
        self._send_quietly(data)
        if self.unsent():
            self.tell()._backlog_grew()

    def send_all(self, pieces: list[Any]) -> None:
        """One write of several pieces: the receiver hears nothing until the last is taken."""
        watcher = self.watcher
        try:
            for data in pieces:
                if len(data):
                    self._send_quietly(data)
                    watcher.is_mid_write = True
        finally:
            watcher.is_mid_write = False
        if self.unsent():
            self.tell()._backlog_grew()

    def _send_quietly(self, data: Any) -> None:
        watcher = self.watcher
        if watcher.gatherer is self:
            if self._gather(data):
                return
            self.flush_gathered()
        elif api.call_after_callback(watcher):
            watcher.gatherer = self
        self.transmit(data)

    def _gather(self, data: Any) -> bool:
        size = len(data)
        if size > _SMALL_WRITE or self.gathered_size + size > self.gather_limit:
            return False
        if self.unsent() or api.is_inherited(self.engine):
            return False
        if self._gathered is None:
            self._gathered = []
        self._gathered.append(frozen(data))
        self.gathered_size += size
        return True

    def limit_gathering(self, high_water: int) -> None:
        """Within the high-water mark, what is gathered could as well be in the backlog, and pause nobody."""
        self.gather_limit = min(high_water, _MOST_GATHERED) if self.may_gather else 0

    def flush_gathered(self) -> None:
        """Call it before anything that has to come after the writes so far."""
        if self._gathered is not None:
            gathered, self._gathered, self.gathered_size = self._gathered, None, 0
            if not api.is_inherited(self.engine):  # In a forked child they are the parent's to send.
                self.transmit(b"".join(gathered))

    def remind(self) -> None:
        """Has `work` called in the next turn."""
        if api.is_usable(self.engine) and not self.is_dropped:
            if self._reminder is None:
                reminder = self._reminder = Reminder.__new__(Reminder)
                reminder.wire = self
                api.bind_in_background(api.hide(reminder), self.engine)
            reminder = self._reminder
            if not api.is_active(reminder):
                reminder.keep_alive = api.keeps_alive(self.watcher)
                reminder._queue_later()

    def _forget_reminder(self) -> None:
        reminder, self._reminder = self._reminder, None
        if reminder is not None:
            reminder._deactivate()

    # What a port or a layer provides

    def transmit(self, data: Any) -> None:
        """Sends what it can of a non-empty sequence of bytes, and keeps the rest."""
        raise NotImplementedError

    def unsent(self) -> int:
        """How many bytes wait for room in the kernel."""
        raise NotImplementedError

    def set_reading(self, reading: bool) -> None:
        raise NotImplementedError

    def end_output(self) -> None:
        """Tells the peer, after all that has been written, that no more will come."""
        raise NotImplementedError

    def is_in_flight(self) -> bool:
        """Whether the kernel holds output that it would drop if input met the closed socket."""
        raise NotImplementedError

    def drop(self) -> None:
        """Stops for good, and forgets what is unsent. The receiver hears nothing more."""
        self.is_dropped, self.reading, self.receiver = True, False, NOBODY
        self._gathered, self.gathered_size, self.gather_limit = None, 0, 0
        self._forget_reminder()

    def work(self) -> None:
        raise NotImplementedError

    def hold(self) -> None:
        """In place of `work`: leaves the loop until `resume`."""

    def resume(self) -> None:
        raise NotImplementedError
