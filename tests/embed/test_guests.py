import asyncio
import os
import signal
import socket
import time
from ctypes import CFUNCTYPE, c_int, c_int32, c_int64, c_long, c_short, c_void_p, sizeof
from threading import Timer, get_ident

import pytest

from reactor import aio
from reactor.embed import GlibGuest, LibeventGuest
from reactor.embed._libevent import timeval_type
from tests.helpers import WAIT, is_readable, load_or_skip, on_thread, run_until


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


class Glib:
    def __init__(self, loop):
        self.c, self.loop, self.heard = library("libglib-2.0.so.0"), loop, []
        self.callback = CFUNCTYPE(c_int, c_void_p)(lambda _: self.heard.append(get_ident()) or 0)
        self.guest = GlibGuest(loop)

    def call_later(self, milliseconds):
        self.c.g_timeout_add(milliseconds, self.callback, None)


class Libevent:
    def __init__(self, loop):
        self.c, self.loop, self.heard = library("libevent_core-2.1.so.7", "event_base_new"), loop, []
        load_or_skip("libevent_pthreads-2.1.so.7").evthread_use_pthreads()
        self.callback = CFUNCTYPE(None, c_int, c_short, c_void_p)(lambda *_: self.heard.append(get_ident()))
        self.base = self.c.event_base_new()
        self.guest = LibeventGuest(loop, self.c, self.base.value)

    def call_later(self, milliseconds):
        self.c.event_base_once(self.base, -1, 1, self.callback, None, (c_long * 2)(0, milliseconds * 1000))


@pytest.fixture(params=[Glib, Libevent])
def other(request, loop):
    other = request.param(loop)
    other.guest.start()
    yield other
    other.guest.stop()


def test_a_guest_follows_the_loop_from_thread_to_thread(other, loop):
    def serve_one():
        other.heard.clear()
        other.call_later(2)
        run_until(loop, lambda: other.heard)
        return other.heard == [get_ident()]

    assert all([on_thread(serve_one), serve_one(), on_thread(serve_one)])


@pytest.mark.parametrize("milliseconds", [0, 5])
def test_another_threads_event_wakes_the_loop(other, loop, milliseconds):
    for count in range(1, 21):
        # The delay is no wait for an event. It makes it likely that the loop is asleep, and 0 makes a race.
        (thread := Timer(count % 4 / 500, other.call_later, [milliseconds])).start()
        began = time.monotonic()
        run_until(loop, lambda count=count: len(other.heard) == count)
        thread.join()
        assert time.monotonic() - began < WAIT / 2


def test_a_host_that_polls_the_loop_serves_the_guest_and_then_rests(other, loop):
    host = loop.fileno()
    for count in range(1, 4):
        loop.call_soon(other.call_later, 3)
        while len(other.heard) < count:
            assert is_readable(host, WAIT)
            loop.run_once(0)
    for _ in range(3):
        loop.run_once(0)
    assert not is_readable(host)


def test_a_base_with_locking_can_be_run_by_itself_between_the_loops_runs(loop):
    other = Libevent(loop)
    other.guest.start()
    loop.run_once(0), loop.run_once(0)
    other.call_later(1)
    assert other.c.event_base_dispatch(other.base) == 1 and other.heard
    other.guest.stop()


def test_a_context_that_another_thread_has_taken_is_an_error(loop):
    other = Glib(loop)
    other.guest.start()
    assert on_thread(lambda: other.c.g_main_context_acquire(None))
    for call in (loop.run, other.guest.start):
        with pytest.raises(RuntimeError, match="another thread owns"):
            call()
        assert not other.guest.active


@pytest.mark.parametrize("field", [c_int32, c_int64])
def test_a_timeval_has_the_size_that_the_library_writes(field):
    def read_clock(room):
        (field * 2).from_buffer(room)[:] = 12, 345

    assert sizeof(timeval_type(read_clock)) == 2 * sizeof(field)
