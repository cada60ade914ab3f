"""TLS on top of another wire. Python's `ssl` module does the cryptography, through two memory buffers."""

from __future__ import annotations

import ssl
from typing import TYPE_CHECKING, Any

from reactor._core import api
from reactor._core.api import Timer
from reactor._wire.connection import NOBODY
from reactor._wire.wire import Receiver, Wire

if TYPE_CHECKING:
    from reactor._wire.wire import frozen

_RECORD = 16384  # The most plaintext in one, so a read of this size leaves none inside OpenSSL.
_SLICE = 65536  # A memory buffer never shrinks, so a large write goes through it in slices.
_AGAIN = (ssl.SSLWantReadError, ssl.SSLSyscallError)


class _Ciphertext(Receiver):
    """Hears the wire below."""

    _tls: Tls

    def serve(self, wire: Wire) -> None:
        self._tls.tell().serve(wire)

    def face(self) -> Receiver:
        return self._tls.tell().face()

    def on_data(self, data: bytes) -> None:
        self._tls.feed(data)

    def on_input_end(self) -> None:
        self._tls._on_cut()

    def on_read_error(self, error: Exception) -> None:
        self._tls.tell().on_read_error(error)

    def on_write_error(self, error: Exception) -> None:
        self._tls.tell().on_write_error(error)

    def on_backlog(self) -> None:
        self._tls.tell().on_backlog()

    def on_sent(self) -> None:
        self._tls.tell().on_sent()


class Tls(Wire):
    """A failed handshake is a read error. The end of input is the peer's close_notify, unless `was_cut`."""

    below: Wire
    session: ssl.SSLObject
    is_secure: bool
    was_cut: bool
    _incoming: ssl.MemoryBIO
    _outgoing: ssl.MemoryBIO
    _read: Any  # Bound methods: these two for plaintext, and the next two for ciphertext.
    _write: Any
    _put: Any
    _get: Any
    _timer: Timer | None
    _plain: Any  # Decrypted and not yet delivered, or None. It is at most one read of the wire below.
    _failure: Exception | None  # To report after that.
    _backlog: list[Any] | None  # Output that waits for a renegotiation.
    _backlog_size: int
    _input_over: bool
    _end_told: bool
    _ending_output: bool
    _dropped: bool

    def begin(self, timeout: float, too_slow: type[OSError]) -> None:
        """Starts the handshake, which has to be complete within `timeout` seconds."""
        message = f"SSL handshake is taking longer than {timeout} seconds: aborting the connection"
        self._timer = Timer(self._engine, lambda _: self.tell().on_read_error(too_slow(message)))
        self._timer.keep_alive = api.keeps_alive(self)
        self._timer.start(timeout)
        self.below.set_reading(True)
        self._shake_hands()

    def _shake_hands(self) -> None:
        try:
            self.session.do_handshake()
        except _AGAIN:
            return self._push()
        except Exception as error:
            return self.tell().on_read_error(error)
        self._push()
        if self._timer is not None:
            self._timer.stop()
            self._timer = None
        self.is_secure = True
        self._decrypt()
        self.tell().on_secured()
        self.set_reading(self.reading)

    # Reading

    def feed(self, data: Any) -> None:
        self._put(data)
        if not self.is_secure:
            return self._shake_hands()
        self._decrypt()
        if self._backlog is not None:
            self._retry_output()
        self._deliver()

    def _decrypt(self) -> None:
        chunks = None if self._plain is None else [self._plain]
        try:
            # Asking first is much cheaper than the exception that says there is no more.
            while self._incoming.pending and not self._input_over:
                chunk = self._read(_RECORD)
                if not chunk:
                    self._input_over = True
                elif self._plain is None:
                    self._plain = chunk
                else:
                    chunks = chunks or [self._plain]
                    chunks.append(chunk)
        except _AGAIN:
            pass
        except ssl.SSLZeroReturnError:
            self._input_over = True
        except Exception as error:
            self._input_over, self._failure = True, error
        if chunks is not None:
            self._plain = b"".join(chunks)
        if self._input_over:
            self.below.set_reading(False)
        if self._failure is None and self._outgoing.pending:
            self._push()

    def _deliver(self) -> None:
        try:
            while self.reading and self._plain is not None:
                buffer = self.tell().lend_buffer()
                if buffer is not None:
                    self._fill(buffer)
                elif self.reading:
                    data, self._plain = self._plain, None
                    self.tell().on_data(data if type(data) is bytes else bytes(data))
        except BaseException:
            self.resume()  # The kernel will not announce what is left here.
            raise
        if self.reading and self._input_over and not self._end_told:
            self._end_told = True
            if self._failure is None:
                self.tell().on_input_end()
            else:
                self.tell().on_read_error(self._failure)

    def _fill(self, buffer: Any) -> None:
        plain, count = memoryview(self._plain), 0
        try:
            with memoryview(buffer) as view, view.cast("B") as target:
                count = min(len(target), len(plain))
                target[:count] = plain[:count]
        except (TypeError, ValueError) as error:
            return self.tell().on_read_error(error)
        self._plain = plain[count:] or None
        self.tell().on_filled(count)

    def _on_cut(self) -> None:
        self.was_cut = self._input_over = True
        self._deliver() if self.is_secure else self.tell().on_read_error(ConnectionResetError())

    def set_reading(self, reading: bool) -> None:
        self.reading = reading and not self._dropped
        if self.is_secure:
            self.below.set_reading(self.reading and not self._input_over and self._plain is None)
            self.resume()

    def resume(self) -> None:
        has_news = self._plain is not None or (self._input_over and not self._end_told)
        if self.reading and has_news and not api.is_closed(self._engine):
            self._queue_later()

    def work(self) -> None:
        self._deactivate()
        self._deliver()
        self.set_reading(self.reading)

    def _detach(self) -> None:
        """It watches no descriptor, and is only ever queued."""

    def _label(self) -> str:
        return f"TLS of {self.below._label()}"

    # Writing

    def unsent(self) -> int:
        return self._backlog_size + self.below.unsent()

    def transmit(self, data: Any) -> None:
        done = 0 if self._backlog is not None else self._encrypt(data)
        if done < len(data):
            self._backlog = self._backlog or []
            self._backlog.append(frozen(memoryview(data)[done:]))
            self._backlog_size += len(data) - done
            self.tell().on_backlog()

    def _encrypt(self, data: Any) -> int:
        """Returns how much of it needs no more attention."""
        size, done = len(data), 0
        try:
            while done < size and not self._dropped:
                piece = data if size <= _SLICE and not done else memoryview(data)[done : done + _SLICE]
                done += self._write(piece)
                self._push()
        except _AGAIN:
            self._push()
            return done
        except Exception as error:
            self.tell().on_write_error(error)
        return size

    def _push(self) -> None:
        if data := self._get():
            self.below.transmit(data)

    def _retry_output(self) -> None:
        backlog, self._backlog, self._backlog_size = self._backlog or [], None, 0
        for data in backlog:
            self.transmit(data)
        if self._backlog is None and self._ending_output:
            self._say_goodbye()
        self.tell().on_sent()

    def end_output(self) -> None:
        self.release()
        if not self._ending_output:
            self._ending_output = True
            if self._backlog is None:
                self._say_goodbye()

    def _say_goodbye(self) -> None:
        try:
            self.session.unwrap()
        except _AGAIN:
            pass  # The peer's close_notify comes as the end of input.
        except ssl.SSLError as error:
            return self.tell().on_write_error(self._failure or error)
        self._push()

    def drop(self) -> None:
        self._dropped, self.reading = True, False
        self._plain = self._backlog = self._gathered = None
        self._backlog_size = 0
        self.receiver = NOBODY
        if self._timer is not None and not api.is_inherited(self._engine):
            self._timer.stop()
        self._timer = None
        self._deactivate()
        self.below.drop()


def secure(below: Wire, receiver: Receiver, context: ssl.SSLContext, server_side: bool, hostname: Any) -> Tls:
    """Takes over `below`, unless it raises. Call `begin` next."""
    tls: Tls = Tls.__new__(Tls)
    tls._incoming, tls._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls.session = context.wrap_bio(
        tls._incoming, tls._outgoing, server_side=server_side, server_hostname=hostname
    )
    # SSLObject's two methods only pass the call on, in Python. A subclass's may do more.
    cipher = tls.session._sslobj if type(tls.session) is ssl.SSLObject else tls.session  # type: ignore[attr-defined]
    tls._read, tls._write = cipher.read, cipher.write
    tls._put, tls._get = tls._incoming.write, tls._outgoing.read
    tls._attach(below._engine, receiver)
    api.hide(tls).keep_alive = below.keep_alive
    below.release()
    adapter = _Ciphertext()
    adapter._tls, tls.below = tls, below
    below.receiver = adapter
    return tls
