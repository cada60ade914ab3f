"""The two sides of a connection: a Wire carries bytes, and a Receiver hears what happens to them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from reactor._core import api

if TYPE_CHECKING:
    from reactor._core.api import FdWatcher, Loop
    from reactor._wire import system

_SMALL_WRITE, _MOST_GATHERED = 4096, 65536


def frozen(data: Any) -> Any:
    """`data`, or a copy if the caller could change it."""
    if type(data) is bytes or (type(data) is memoryview and type(data.obj) is bytes):
        return data
    return bytes(data)


class Receiver:
    """What a face implements. Those that a write can call, the errors and `on_backlog`, must not raise."""

    def serve(self, wire: Wire) -> None:
        """Does the wire's work, inside whatever the face puts around its callbacks."""
        wire.work()

    def face(self) -> Receiver:
        """The receiver above any layers of TLS."""
        return self

    def room(self) -> int:
        return system.MOST_READ

    def lend_buffer(self) -> Any:
        """A buffer to read into, which `on_filled` then follows. With None, `on_data` does."""
        return None

    def on_filled(self, count: int) -> None:
        pass

    def on_data(self, data: bytes) -> None:
        pass

    def on_datagram(self, data: bytes, sender: Any) -> None:
        pass

    def on_input_end(self) -> None:
        """The wire has stopped reading by then."""

    def on_read_error(self, error: Exception) -> None:
        pass

    def on_write_error(self, error: Exception) -> None:
        """A stream's unsent output has been dropped by then."""

    def on_backlog(self) -> None:
        """`unsent` has grown."""

    def on_sent(self) -> None:
        """`unsent` has shrunk."""

    def on_secured(self) -> None:
        """The TLS handshake is complete."""


class Wire(FdWatcher):
    """The base of a descriptor's connection, and of TLS on top of another wire. It closes nothing."""

    fd: int
    receiver: Receiver
    reading: bool
    gathered_size: int
    _gathered: list[Any] | None
    _gathering: bool  # The current callback has written already.

    def _attach(self, loop: Loop, receiver: Receiver) -> None:
        self._bind(loop)
        self._engine, self.receiver = loop, receiver

    def tell(self) -> Receiver:
        """The receiver, held for a call on it. Our own reference may be the last, and `drop` clears it."""
        return self.receiver

    def send(self, data: Any) -> None:
        """A callback's first write goes out at once. Its further small ones go together, when it ends."""
        if self._gathering:
            size = len(data)
            if size <= _SMALL_WRITE and self.gathered_size < _MOST_GATHERED and not self.unsent():
                if self._gathered is None:
                    self._gathered = []
                self._gathered.append(frozen(data))
                self.gathered_size += size
                return
            self.release()
        else:
            self._gathering = api.call_after_callback(self)
        self.transmit(data)

    def release(self) -> None:
        """Sends what has been gathered. Call it before anything that has to come after those writes."""
        if self._gathered is not None:
            gathered, self._gathered, self.gathered_size = self._gathered, None, 0
            self.transmit(b"".join(gathered))

    def _after_callback(self) -> None:
        self._gathering = False
        if self._gathered is not None and not api.is_inherited(self._engine):
            self.release()  # In a forked child they are the parent's to send.

    def _fire(self) -> None:
        self.tell().serve(self)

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

    def drop(self) -> None:
        """Stops for good, and forgets what is unsent. The receiver hears nothing more."""
        raise NotImplementedError

    def work(self) -> None:
        raise NotImplementedError

    def hold(self) -> None:
        """In place of `work`: leaves the loop until `resume`."""
        self._deactivate()

    def resume(self) -> None:
        raise NotImplementedError
