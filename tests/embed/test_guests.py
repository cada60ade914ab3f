import asyncio
import os
import signal
import socket
from ctypes import CFUNCTYPE, c_int, c_long, c_short, c_void_p

from reactor import aio
from reactor.embed import GlibGuest, LibeventGuest
from tests.helpers import load_or_skip


def library(name, *returning_pointers):
    found = load_or_skip(name)
    for function in returning_pointers:
        getattr(found, function).restype = type("Pointer", (c_void_p,), {})
    return found


async def idle_turns():
    before = aio.native_loop().stats.turns
    await asyncio.sleep(0.1)  # The subject is what happens while nothing does.
    return aio.native_loop().stats.turns - before


def test_libevent_serves_http_timers_and_signals_and_is_quiet_when_idle():
    c = library(
        "libevent-2.1.so.7", "event_base_new", "event_new", "evhttp_new", "evhttp_bind_socket_with_handle"
    )
    base, fired = c.event_base_new(), asyncio.Queue()
    reply = CFUNCTYPE(None, c_void_p, c_void_p)(
        lambda it, _: c.evhttp_send_reply(c_void_p(it), 204, b"OK", None)
    )
    note = CFUNCTYPE(None, c_int, c_short, c_void_p)(lambda fd, *_: fired.put_nowait(fd))
    c.evhttp_set_gencb(http := c.evhttp_new(base), reply, None)
    bound = c.evhttp_bound_socket_get_fd(c.evhttp_bind_socket_with_handle(http, b"127.0.0.1", 0))

    async def main():
        guest = LibeventGuest(aio.native_loop(), c, base.value, signals=[signal.SIGUSR1]).start()
        with socket.socket(fileno=os.dup(bound)) as listening:
            reader, writer = await asyncio.open_connection(*listening.getsockname())
        for _ in range(500):
            writer.write(b"GET / HTTP/1.1\r\nHost: here\r\n\r\n")
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204")
        writer.close()
        c.event_base_once(base, -1, 1, note, None, (c_long * 2)(0, 20_000))
        assert await fired.get() == -1
        c.event_add(c.event_new(base, signal.SIGUSR1, 8, note, None), None)
        os.kill(os.getpid(), signal.SIGUSR1)
        assert await fired.get() == signal.SIGUSR1 and aio.native_loop().stats.signals == 1
        assert await idle_turns() < 6
        guest.stop()

    aio.run(main())


def test_glib_serves_timers_and_descriptors_and_is_quiet_when_idle():
    c, fired, (reader, writer) = library("libglib-2.0.so.0"), asyncio.Queue(), os.pipe()
    on_time = CFUNCTYPE(c_int, c_void_p)(lambda _: fired.put_nowait("time") or 0)
    on_fd = CFUNCTYPE(c_int, c_int, c_int, c_void_p)(lambda fd, *_: fired.put_nowait(os.read(fd, 1)) or 1)

    async def main():
        guest = GlibGuest(aio.native_loop()).start()
        c.g_unix_fd_add(reader, 1, on_fd, None)
        c.g_timeout_add(20, on_time, None)
        assert await fired.get() == "time"
        os.write(writer, b"ab")
        assert [await fired.get(), await fired.get()] == [b"a", b"b"]
        assert await idle_turns() < 6
        guest.stop()

    aio.run(main())
