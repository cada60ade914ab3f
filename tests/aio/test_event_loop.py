"""Where our loop is more than asyncio's, and what CPython's tests leave out."""

import asyncio
import contextvars
import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref

import pytest

import reactor
from reactor import aio, event, uloop
from tests.helpers import (
    exit_code,
    fork,
    held_child,
    nothing,
    on_thread,
    open_fds,
    python,
    signal_state,
    sigqueue,
)

running = asyncio.get_running_loop


def test_run_returns_raises_and_leaves_nothing(strategy):
    async def main(divisor):
        running().add_signal_handler(signal.SIGINT, nothing)
        running().add_signal_handler(signal.SIGTERM, nothing)
        assert aio.native_loop().signals == strategy
        return 1 / divisor

    before = open_fds(), signal_state()
    assert aio.run(main(2), signals=strategy) == 0.5
    pytest.raises(ZeroDivisionError, aio.run, main(0), signals=strategy)
    assert (open_fds(), signal_state()) == before
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_misuse_is_named():
    async def nested():
        sleep = asyncio.sleep(0)
        pytest.raises(RuntimeError, aio.run, sleep).match("from a running event loop")
        sleep.close()
        pytest.raises(ValueError, aio.signals).match("at least one")
        pytest.raises(ValueError, aio.signals, signal.SIGTERM, signal.SIGKILL).match("SIGKILL")
        pytest.raises(ValueError, running().call_later, float("nan"), nothing).match("NaN")
        assert not aio.native_loop().describe()

    aio.run(nested())
    pytest.raises(ValueError, aio.new_event_loop, signals="kqueue").match("signals must be")
    pytest.raises(TypeError, aio.new_event_loop, "signalfd").match("expected a reactor.Loop")
    pytest.raises(RuntimeError, asyncio.run, aio.wait_child(1)).match("reactor.aio.run")


def test_importing_reactor_does_not_import_asyncio():
    assert python("import reactor, reactor.service, sys; print('asyncio' in sys.modules)") == "False\n"


async def test_a_turn_is_in_asyncios_order(ready_pipe):
    loop, order, fd = running(), [], ready_pipe()
    loop.call_later(-1, order.append, "timer")
    loop.add_reader(fd, lambda: (order.append("reader"), loop.remove_reader(fd)))
    loop.call_soon(lambda: (order.append("soon"), loop.call_soon(order.append, "next turn")))
    await asyncio.sleep(0.001)
    assert order == ["soon", "reader", "timer", "next turn"]


def test_stop_finishes_the_batch():
    loop, calls = aio.new_event_loop(), []
    loop.call_soon(loop.stop)
    loop.call_soon(lambda: (calls.append(1), loop.call_soon(calls.append, 2)))
    loop.run_forever()
    assert calls == [1]
    loop.stop()
    loop.run_forever()
    assert calls == [1, 2]
    loop.close()


async def test_handles_are_like_asyncios():
    variable, seen = contextvars.ContextVar("variable"), []
    variable.set("then")
    soon = running().call_soon(lambda: seen.append(variable.get()))
    timer = running().call_at(12.5e9, print, "never")
    variable.set("now")
    assert isinstance(soon, asyncio.Handle) and isinstance(timer, asyncio.TimerHandle)
    assert timer.when() == 12.5e9 and "print(" in repr(timer)
    await asyncio.sleep(0)
    timer.cancel()
    assert seen == ["then"] and soon.get_context()[variable] == "then"
    assert timer.cancelled() and not soon.cancelled() and "cancelled" in repr(timer)


async def test_errors_of_callbacks_and_watchers_reach_the_exception_handler(reports):
    handle = running().call_soon(divmod, 1, 0)
    reactor.Timer(aio.native_loop(), lambda _: [][0]).start(0)
    await asyncio.sleep(0.001)
    watchers, calls = reports.pop(), reports.pop()
    assert calls["handle"] is handle and calls["message"].startswith("Exception in callback divmod(")
    assert isinstance(watchers["exception"], IndexError) and "Timer" in watchers["message"]


async def test_debug_mode(caplog, reports):
    loop = running()
    loop.set_debug(True)
    loop.slow_callback_duration = 0.01
    pytest.raises(RuntimeError, on_thread, lambda: loop.call_soon(nothing)).match("Non-thread-safe")
    pytest.raises(TypeError, loop.call_later, 0, asyncio.sleep).match("coroutines cannot")
    assert f"created at {__file__}" in repr(loop.call_soon(time.sleep, 0.02))
    loop.call_soon(divmod, 1, 0)
    await asyncio.sleep(0)
    assert reports.pop()["source_traceback"][-1].filename == __file__
    assert any(r.levelno == logging.WARNING and "sleep(0.02)" in r.message for r in caplog.records)


async def test_another_thread_wakes_the_loop_and_may_cancel():
    loop, woken = running(), asyncio.Event()
    timer = loop.call_later(0.05, pytest.fail, "it was cancelled")
    thread = threading.Thread(target=lambda: (timer.cancel(), loop.call_soon_threadsafe(woken.set)))
    thread.start()
    thread.join()
    await woken.wait()
    assert not aio.native_loop().describe()[1:]  # Only the test's own time limit is left.


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
async def test_a_write_larger_than_the_kernels_buffer_arrives_whole(kind):
    near, far = socket.socketpair()
    (_, writer), (reader, other) = [await asyncio.open_connection(sock=sock) for sock in (near, far)]
    data = os.urandom(3_000_000)
    for piece in (data[:10], b"", data[10:-10], data[-10:]):
        writer.write(kind(piece))
    assert "write=<polling" in repr(writer.transport)
    writer.close()
    assert await reader.read() == data
    other.close()


async def test_every_api_runs_beside_coroutines(ready_pipe):
    loop, calls = aio.native_loop(), asyncio.Queue()
    reactor.Timer(loop, lambda _: calls.put_nowait("native")).start(0.001)
    assert uloop.uloop_init(loop=loop) == 0
    uloop.uloop_timeout_set(uloop.UloopTimeout(cb=lambda _: calls.put_nowait("uloop")), 1)
    base = event.event_base_new(loop)
    event.event_base_once(base, ready_pipe(), event.EV_READ, lambda *_: calls.put_nowait("libevent"))
    assert {await calls.get() for _ in range(3)} == {"native", "uloop", "libevent"}
    uloop.uloop_done()


async def test_a_native_run_inside_a_task_holds_asyncios_callbacks_back(ready_pipe):
    loop, order, fd = running(), [], ready_pipe()

    async def other():
        order.append("task")

    task = loop.create_task(other())
    loop.call_soon(order.append, "soon")
    loop.call_soon(order.append, "cancelled").cancel()
    loop.add_reader(fd, lambda: (order.append("reader"), loop.remove_reader(fd)))
    reactor.Timer(loop.loop, lambda _: order.append("native")).start(0.02)
    turns = loop.loop.stats.turns
    loop.loop.run()
    assert order == ["native"] and loop.loop.stats.turns - turns < 10
    await task
    assert order == ["native", "task", "soon", "reader"]


def test_a_shared_loop_outlives_the_event_loop(loop, ready_pipe):
    before, shared = signal_state(), aio.new_event_loop(loop)
    timer = reactor.Timer(loop, nothing).start(60)
    shared.run_until_complete(asyncio.sleep(0))
    shared.call_soon(nothing), shared.call_later(60, nothing)
    shared.add_reader(ready_pipe(), nothing), shared.add_signal_handler(signal.SIGTERM, nothing)
    assert len(loop.describe()) == 5
    shared.close()
    assert timer.active and len(loop.describe()) == 1 and signal_state() == before


def test_an_unclosed_event_loop_is_collected_with_a_warning():
    before, loop = open_fds(), aio.new_event_loop()
    loop.call_later(60, loop.stop)
    reference = weakref.ref(loop)
    with pytest.warns(ResourceWarning) as caught:
        del loop
        gc.collect()
    caught.clear()  # From Python 3.15 on, a weak reference outlives the warning's hold on the loop.
    gc.collect()
    assert reference() is None and open_fds() == before


async def test_a_forked_child_leaves_the_parents_loop_alone():
    loop, (reader, writer), readable = running(), os.pipe(), asyncio.Event()
    loop.add_reader(reader, readable.set)

    def child():
        loop.remove_reader(reader)
        pytest.raises(RuntimeError, loop.call_soon, nothing).match("parent process")
        return aio.run(asyncio.sleep(0, 7))

    assert exit_code(fork(child)) == 7
    os.write(writer, b"x")
    await readable.wait()


async def test_signals_come_with_sender_and_payload(strategy):
    before = signal_state()
    with aio.signals(signal.SIGTERM, signal.SIGRTMIN) as stream:
        sigqueue(os.getpid(), signal.SIGRTMIN, 42)
        info = await anext(stream)
        known = (os.getpid(), 42) if strategy.startswith("signalfd") else (None, None)
        assert (info.signo, info.pid, info.value) == (signal.SIGRTMIN, *known)
        running().call_soon(stream.close)
        assert [info async for info in stream] == []
    assert signal_state() == before


async def test_leaving_the_async_for_gives_the_signals_back():
    before = signal_state()
    running().call_soon(os.kill, os.getpid(), signal.SIGHUP)
    async for info in aio.signals(signal.SIGHUP):
        assert info.signo == signal.SIGHUP
        break
    assert signal_state() == before


async def test_signal_handlers_use_no_handler_and_no_wakeup_fd():
    seen, caught = asyncio.Queue(), signal_state()["SigCgt"]
    running().add_signal_handler(signal.SIGTERM, seen.put_nowait, "replaced")
    os.kill(os.getpid(), signal.SIGTERM)
    running().add_signal_handler(signal.SIGTERM, seen.put_nowait, "current")
    assert await seen.get() == "current"
    assert signal_state()["SigCgt"] == caught and signal.set_wakeup_fd(-1) == -1


async def test_any_child_can_be_awaited(strategy):
    pid, release = held_child(3)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(aio.wait_child(pid), 0.01)
    running().call_soon(release)
    assert await asyncio.gather(aio.wait_child(pid), aio.wait_child(pid)) == [3, 3]
    with pytest.raises(ChildProcessError, match="not a child"):
        await aio.wait_child(1)


async def test_subprocesses_need_no_thread():
    children = [await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE) for _ in range(5)]
    assert os.listdir("/proc/self/task") == [str(os.getpid())]
    for child in children:
        await child.communicate(b"")
        child.stdin.close()
    assert await aio.wait_child(subprocess.Popen([sys.executable, "-c", "exit(4)"])) == 4


@pytest.mark.parametrize("hold", [lambda handle: lambda: handle, weakref.ref])
async def test_a_handle_that_is_still_referred_to_is_not_used_again(hold):
    ran = []
    held = hold(running().call_soon(ran.append, "first"))
    running().call_soon(lambda: (running().call_soon(ran.append, "second"), held() and held().cancel()))
    for _ in range(2):
        await asyncio.sleep(0)
    assert ran == ["first", "second"]


async def test_a_slow_call_is_named_by_the_engine(caplog):
    aio.native_loop().slow_callback = 1e-9
    running().call_soon(os.getppid)
    await asyncio.sleep(0)
    assert "getppid" in caplog.text


@pytest.mark.parametrize("turns", range(4))
async def test_replacing_a_signal_handler_loses_no_signal(turns):
    handled = asyncio.Event()
    running().add_signal_handler(signal.SIGTERM, handled.set)
    os.kill(os.getpid(), signal.SIGTERM)
    for _ in range(turns):
        await asyncio.sleep(0)
    running().add_signal_handler(signal.SIGTERM, handled.set)
    assert await handled.wait()


async def test_a_wait_for_a_child_that_timed_out_can_be_tried_again():
    pid, release = held_child(7)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(aio.wait_child(pid), 0.001)
    reaped = asyncio.Event()
    reactor.Child(aio.native_loop(), pid, lambda *_: reaped.set()).start()
    release()
    await reaped.wait()
    assert await aio.wait_child(pid) == 7


async def test_a_reader_comes_before_a_writer_and_a_new_one_gets_no_old_event():
    near, far = socket.socketpair()
    order = []
    with near, far:
        far.send(b"x")
        running().add_writer(near, order.append, "write")
        running().add_reader(near, order.append, "read")
        while not order:
            await asyncio.sleep(0)
        running().remove_writer(near)  # The next events are collected already.
        near.recv(1)
        running().add_reader(near, order.append, "stale")
        await asyncio.sleep(0)
        running().remove_reader(near)
    assert order == ["read", "write"]


async def test_a_reader_that_was_closed_while_a_native_run_held_it_back_is_named():
    fd = os.eventfd(1)
    running().add_reader(fd, nothing)
    aio.native_loop().run_once(0)
    os.close(fd)
    with pytest.warns(RuntimeWarning, match="was stopped"):
        await asyncio.sleep(0)


async def test_a_long_packet_through_a_read_pipe_is_whole():
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with far:
        far.send(bytes(100_000))
    reader = asyncio.StreamReader(limit=1 << 20)
    await running().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), near)
    assert len(await reader.read()) == 100_000
