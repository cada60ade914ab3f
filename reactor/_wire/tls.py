"""TLS as a layer on another wire. Python's `ssl` module does the cryptography, through two memory buffers.

Each direction goes through these states, in order:

State           Input                                      Output
SHAKING_HANDS   Goes to the handshake                      Waits in the backlog
FLOWING         Is decrypted and delivered                 Is encrypted and passed down
ENDING          Has ended, but the receiver has not heard  Is to end with a close_notify, after the backlog
ENDED           The receiver has heard                     The close_notify has been passed down
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import Timer
from reactor._wire.wire import Receiver, Wire

if TYPE_CHECKING:
    import ssl

    from reactor._wire.system import _ENDED, _ENDING, _FLOWING, _SHAKING_HANDS
    from reactor._wire.wire import frozen

_RECORD = 16384  # The most plaintext in one, so a read of this size leaves none inside OpenSSL.
_RECORD_SIZE = _RECORD  # The same as an object, which is not made anew for each call.
_SLICE = 65536  # A memory buffer never shrinks, so a large write goes through it in slices.


@cache
def _ssl() -> Any:
    """Imported late, so that a program without TLS does not load OpenSSL."""
    import ssl

    return ssl


def _wants_input(error: Exception) -> bool:
    return isinstance(error, (_ssl().SSLWantReadError, _ssl().SSLSyscallError))


class Tls(Wire):
    """A failed handshake is a read error. The end of input is the peer's close_notify, unless `was_cut`."""

    below: Wire
    session: ssl.SSLObject
    was_cut: bool
    _input: int
    _output: int
    _incoming: ssl.MemoryBIO
    _outgoing: ssl.MemoryBIO
    _read: Any  # Bound methods: these two for plaintext, and the next two for ciphertext.
    _write: Any
    _put: Any
    _get: Any
    _timer: Timer | None
    # Decrypted and not yet delivered, or None. The wire below does not read meanwhile, so this is one read at
    # most.
    _plain: Any
    _failure: Exception | None  # To report after that, in place of the end.
    _backlog: list[Any] | None  # Output that waits for a handshake.
    _backlog_size: int

    # The handshake

    def begin(self, timeout: float, too_slow: type[OSError]) -> None:
        """Starts the handshake, which has to be complete within `timeout` seconds."""
        message = f"SSL handshake is taking longer than {timeout} seconds: aborting the connection"
        self._timer = api.hide(Timer(self.engine, lambda _: self.tell()._read_failed(too_slow(message))))
        self._timer.start(timeout)
        self.below.set_reading(True)
        self._shake_hands()

    def is_secure(self) -> bool:
        return self._input != _SHAKING_HANDS

    def _shake_hands(self) -> None:
        try:
            self.session.do_handshake()
        except Exception as error:
            if _wants_input(error):
                return self._push()
            return self._read_failed(error)
        self._push()
        self._stop_timer()
        self._input, self._output = _FLOWING, _FLOWING if self._output == _SHAKING_HANDS else self._output
        self._decrypt()
        if self._backlog is not None:
            self._retry_output()
        self.tell()._secured()
        self._follow_reading()

    def _stop_timer(self) -> None:
        timer, self._timer = self._timer, None
        if timer is not None and not api.is_inherited(self.engine):
            timer.stop()

    # What the wire below says

    def _serve_wire(self, wire: Wire) -> None:
        self.tell()._serve_wire(wire)

    def _face(self) -> Receiver:
        return self.tell()._face()

    def _room(self) -> int:
        """No less than a record, of which nothing can be had until it is whole."""
        return max(self.tell()._room(), _RECORD) if self.is_secure() else 2 * _RECORD

    def _got_data(self, data: bytes) -> None:
        self._put(data)
        if not self.is_secure():
            return self._shake_hands()
        self._decrypt()
        if self._backlog is not None:
            self._retry_output()
        self._deliver()

    def _got_end(self) -> None:
        self.was_cut = True
        if not self.is_secure():
            return self.tell()._read_failed(ConnectionResetError())
        self._input = max(self._input, _ENDING)
        self._deliver()

    def _read_failed(self, error: Exception) -> None:
        """OpenSSL may have written an alert that tells the peer why.

        A failure to send that is not the news.
        """
        self._failure = self._failure or error
        self._push()
        self.tell()._read_failed(error)

    def _write_failed(self, error: Exception) -> None:
        if self._failure is None:
            self.tell()._write_failed(error)

    def _backlog_shrank(self) -> None:
        self.tell()._backlog_shrank()

    # Reading

    def _decrypt(self) -> None:
        """All that has arrived: a close_notify cannot be sent while OpenSSL holds unread data."""
        chunks = None if self._plain is None else [self._plain]
        try:
            # Asking first is much cheaper than the exception that says there is no more.
            while self._input == _FLOWING and self._incoming.pending:
                chunk = self._read(_RECORD_SIZE)
                if not chunk:
                    self._input = _ENDING
                elif self._plain is None:
                    self._plain = chunk
                else:
                    chunks = chunks or [self._plain]
                    chunks.append(chunk)
        except Exception as error:
            if not _wants_input(error):
                self._input = _ENDING
                self._failure = None if isinstance(error, _ssl().SSLZeroReturnError) else error
        if chunks is not None:
            self._plain = b"".join(chunks)
        if self._outgoing.pending:  # An answer to a renegotiation, or an alert.
            self._push()

    def _deliver(self) -> None:
        try:
            while self.deliver_once() and not api.is_halted(self.engine):
                if self._plain is None:
                    if self._input != _ENDING:
                        break
                elif not api.may_go_on(self.engine):
                    break
        finally:
            self._follow_reading()

    def deliver_once(self) -> bool:
        """Gives the receiver one piece, or the end. Returns whether there was anything that it wanted."""
        receiver = self.receiver
        if not self.reading:
            return False
        if self._plain is not None:
            self._hand_over(receiver)
        elif self._input != _ENDING:
            return False
        else:
            self._input = _ENDED
            if self._failure is None:
                receiver._got_end()
            else:
                receiver._read_failed(self._failure)
        return True

    def _hand_over(self, receiver: Receiver) -> None:
        buffer = receiver._lend_buffer()
        room = receiver._room() if buffer is None else 0
        if not self.reading or self._plain is None:
            return
        if buffer is not None:
            try:
                room = self._fill(buffer)
            except (TypeError, ValueError) as error:
                return receiver._read_failed(error)
            buffer = None  # Its owner may want to resize it.
            return receiver._got_filled(room)
        data, self._plain = self._plain, None
        if len(data) > room:
            data, self._plain = memoryview(data)[:room], memoryview(data)[room:]
        receiver._got_data(data if type(data) is bytes else bytes(data))

    def _fill(self, buffer: Any) -> int:
        plain, count = memoryview(self._plain), 0
        with memoryview(buffer) as view, view.cast("B") as target:
            count = min(len(target), len(plain))
            target[:count] = plain[:count]
        self._plain = plain[count:] or None
        return count

    def forget_input(self) -> None:
        """Drops what has been decrypted and not delivered."""
        self._plain = None

    def set_reading(self, reading: bool) -> None:
        self.reading = reading and not self.is_dropped
        self._follow_reading()

    def _follow_reading(self) -> None:
        if not self.is_secure():
            return
        has_news = self._plain is not None or self._input == _ENDING
        wanted = self.reading and not has_news and self._input == _FLOWING
        if wanted != self.below.reading:
            self.below.set_reading(wanted)
        if self.reading and has_news:
            self.remind()

    def work(self) -> None:
        self._deliver()

    def resume(self) -> None:
        self._follow_reading()

    # Writing

    def unsent(self) -> int:
        return self._backlog_size + self.below.unsent()

    def is_in_flight(self) -> bool:
        return self.below.is_in_flight()

    def transmit(self, data: Any) -> None:
        done = 0 if self._backlog is not None or not self.is_secure() else self._encrypt(data)
        if done < len(data):
            self._backlog = self._backlog or []
            self._backlog.append(frozen(memoryview(data)[done:]))
            self._backlog_size += len(data) - done

    def _encrypt(self, data: Any) -> int:
        """Returns how much of it needs no more attention."""
        size, done = len(data), 0
        try:
            while done < size and not self.is_dropped:
                piece = data if size <= _SLICE and not done else memoryview(data)[done : done + _SLICE]
                is_first = not done
                done += self._write(piece)
                if is_first:
                    self._push()
                else:
                    self._push_rest()
        except Exception as error:
            if _wants_input(error):
                self._push()
                return done
            self._write_failed(error)
        return size

    def _push(self) -> None:
        if data := self._get():
            self.below.transmit(data)

    def _push_rest(self) -> None:
        watcher = self.watcher
        was_mid_write, watcher.is_mid_write = watcher.is_mid_write, True
        try:
            self._push()
        finally:
            watcher.is_mid_write = was_mid_write

    def _retry_output(self) -> None:
        backlog, self._backlog, self._backlog_size = self._backlog or [], None, 0
        for data in backlog:
            self.transmit(data)
        if self._backlog is None and self._output == _ENDING:
            self._say_goodbye()
        self.tell()._backlog_shrank()

    def end_output(self) -> None:
        self.flush_gathered()
        if self._output < _ENDING:
            self._output = _ENDING
            if self._backlog is None:
                self._say_goodbye()

    def _say_goodbye(self) -> None:
        self._output = _ENDED
        if self.was_cut:
            # There may be nobody to hear it, and the failure would look like one of the program's writes.
            return
        try:
            self.session.unwrap()
        except Exception as error:
            if not _wants_input(error):  # Otherwise the peer's close_notify comes as the end of input.
                return self.tell()._write_failed(self._failure or error)
        self._push()

    def step_aside(self) -> bool:
        """If both directions have ended cleanly, passes on the input of the wire below, and its end too."""
        if self._input != _ENDED or self._output != _ENDED or self.was_cut:
            return False
        self._input, self._read = _FLOWING, self._incoming.read
        return True

    def drop(self) -> None:
        Wire.drop(self)
        self._plain = self._backlog = None
        self._backlog_size = 0
        self._stop_timer()
        self.below.drop()


def secure(below: Wire, receiver: Receiver, context: ssl.SSLContext, server_side: bool, hostname: Any) -> Tls:
    """Takes over `below`, unless it raises. Call `begin` next."""
    tls: Tls = Tls.__new__(Tls)
    tls._incoming, tls._outgoing = _ssl().MemoryBIO(), _ssl().MemoryBIO()
    tls.session = context.wrap_bio(
        tls._incoming, tls._outgoing, server_side=server_side, server_hostname=hostname
    )
    # SSLObject's two methods only pass the call on, in Python. A subclass's may do more.
    cipher = tls.session._sslobj if type(tls.session) is _ssl().SSLObject else tls.session  # type: ignore[attr-defined]
    tls._read, tls._write = cipher.read, cipher.write
    tls._put, tls._get = tls._incoming.write, tls._outgoing.read
    tls._attach(below.engine, receiver, below.watcher)
    tls.below, tls.may_gather = below, below.may_gather
    below.flush_gathered()
    below.receiver = tls
    return tls
