"""Every report speaks of the program: its classes, its paths and peers, and its callbacks and tasks."""

import asyncio
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

import reactor
import reactor.aio
from reactor import event, service, uloop
from reactor.monitor import Monitor
from reactor.service import aio
from tests.helpers import ROOT, WAIT, nothing, run_until

PRIVATE = re.compile(r"(?<![\w/-])_[A-Za-z]|<lambda>|NoneType|MethWrapper|Unobtrusive|Presence|Wire")


def assert_names(report, *words):
    assert all(str(word) in report for word in words), (report, words)
    assert not PRIVATE.search(report), report


def readable():
    ours, theirs = socket.socketpair()
    theirs.send(b"line\n")
    theirs.detach()
    return ours.detach()


# Each starts something that will call `callback`, and returns the words that a report must have.


def timer(loop, callback, folder):
    reactor.Timer(loop, callback).start(0)
    return ["Timer"]


def io(loop, callback, folder):
    reactor.Io(loop, fd := readable(), callback).start()
    return ["Io", f"fd {fd}"]


def hangup(loop, callback, folder):
    reactor.Signal(loop, signal.SIGHUP, callback).start()
    os.kill(os.getpid(), signal.SIGHUP)
    return ["Signal", "SIGHUP"]


def child(loop, callback, folder):
    return ["Child", f"pid {reactor.spawn(loop, ['true'], callback).pid}"]


def process(loop, callback, folder):
    return ["Process", f"pid {service.Process(loop, ['true'], callback).pid}"]


def stream(loop, callback, folder):
    service.Stream(loop, fd := readable()).read_lines(callback)
    return ["Stream", f"fd {fd}"]


def listener(loop, callback, folder):
    address = service.Listener(loop, ("127.0.0.1", 0), callback).address
    socket.create_connection(address).detach()
    return ["Listener", address]


def datagram(loop, callback, folder):
    address = service.Datagram(loop, ("127.0.0.1", 0), callback).address
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"x", address)
    return ["Datagram", address]


def file_watcher(kind):
    def start(loop, callback, folder):
        watched = folder if kind is service.Directory else folder / "app.log"
        kind(loop, watched, callback).start()
        (folder / "app.log").write_text("line\n")
        return [kind.__name__, watched]

    start.__name__ = kind.__name__
    return start


def uloop_fd(loop, callback, folder):
    uloop.uloop_init(loop=loop)
    uloop.uloop_fd_add(uloop.UloopFd(cb=callback, fd=(fd := readable())), uloop.ULOOP_READ)
    return ["UloopFd", f"fd {fd}"]


def libevent_signal(loop, callback, folder):
    event.event_add(event.evsignal_new(event.event_base_new(loop), signal.SIGHUP, callback, None), None)
    os.kill(os.getpid(), signal.SIGHUP)
    return ["Event", "SIGHUP"]


FILES = map(file_watcher, [service.Tail, service.Path, service.Directory])
SOURCES = [timer, io, hangup, child, process, stream, listener, datagram, *FILES, uloop_fd, libevent_signal]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("start", SOURCES)
def test_each_report_names_the_class_the_subject_and_the_callback(loop, start, tmp_path, caplog):
    def ship(*_):
        stalled.wait(WAIT)
        raise KeyError

    def note_stall(record):
        if "stalled" in record.msg and "in ship" in record.getMessage():
            stalled.set()
        return True

    stalled, failed = threading.Event(), []
    logging.getLogger("reactor").addFilter(note_stall)
    words = start(loop, ship, tmp_path)
    (row,) = [row for row in loop.describe() if row.callback.endswith("ship")]
    assert_names(f"{row.kind} {row.subject}", *words)
    loop.slow_callback = loop.stall_timeout = 0.005
    loop.error_handler = lambda watcher, error: failed.append(repr(watcher))
    run_until(loop, lambda: failed)
    assert_names(failed[0], *words)
    for kind in ("slow", "stalled"):
        headlines = [each.partition("\n")[0] for each in caplog.messages if each.startswith(kind)]
        assert_names(next(each for each in headlines if ".ship" in each), *words)


def test_a_file_watcher_that_goes_on_is_not_called_stopped(loop, tmp_path, caplog):
    loop.slow_callback = 1e-9
    file_watcher(service.Tail)(loop, nothing, tmp_path)
    run_until(loop, lambda: "<Tail" in caplog.text)
    assert not re.search("<Tail.*(stopped|due in)", caplog.text)


def test_a_paused_stream_and_a_full_listener_are_described(loop):
    def admit(listener, stream):
        stream.read_lines(nothing)
        stream.pause_reading()
        streams.append(stream)

    streams = []
    with (
        service.Listener(loop, ("127.0.0.1", 0), admit, max_connections=1) as full,
        socket.create_connection(full.address) as client,
    ):
        run_until(loop, lambda: streams)
        rows = {row.kind: repr(row) for row in loop.describe()}
        streams[0].abort()
        assert_names(rows["Listener"], full.address, "full", "admit")
        assert_names(rows["Stream"], client.getsockname(), "paused", "nothing")


def test_naming_a_callback_calls_no_method_of_the_programs(loop):
    class Parrot:
        def _speak(self, timer):
            spoken.append(timer)

        def __getattr__(self, name):
            raise AssertionError(name)

    spoken = []
    with Monitor(loop):
        started = reactor.Timer(loop, Parrot()._speak).start(0)
        assert loop.describe()[0].callback.endswith("Parrot._speak")
        loop.run()
    assert spoken == [started]


# asyncio


async def sleeping(folder):
    await asyncio.sleep(3600)


async def receiving(folder):
    ours, theirs = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    with ours, theirs:
        await asyncio.get_running_loop().sock_recv(ours, 1)


async def awaiting_signal(folder):
    with reactor.aio.signals(signal.SIGHUP) as signals:
        await anext(signals)


async def awaiting_child(folder):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
        await reactor.aio.wait_child(cat)


async def tailing(folder):
    async with aio.Tail(folder / "app.log") as tail:
        await anext(tail)


async def accepting(folder):
    async with aio.Listener(("127.0.0.1", 0)) as clients:
        await anext(clients)


async def reading(folder):
    ours, theirs = socket.socketpair()
    with theirs:
        async with aio.Stream(ours) as lines:
            await lines.read_line()


async def running(folder):
    async with aio.Process(["sleep", "60"]) as sleep:
        await sleep.wait()


async def awaiting_tomorrow(folder):
    await aio.sleep_until(time.time() + 86400)


@pytest.mark.parametrize(
    ("wait", "kind"),
    [
        (sleeping, "TimerHandle"),
        (receiving, "socket"),
        (awaiting_signal, "Signal"),
        (awaiting_child, "Child"),
        (tailing, "Tail"),
        (accepting, "Listener"),
        (reading, "Stream"),
        (running, "Process"),
        (awaiting_tomorrow, "WallTimer"),
    ],
)
def test_describe_names_the_task_that_waits(wait, kind, tmp_path):
    async def main():
        task = asyncio.create_task(wait(tmp_path), name="worker")
        for _ in range(5):
            await asyncio.sleep(0)
        rows = reactor.aio.native_loop().describe()
        task.cancel()
        await asyncio.wait([task])
        return rows

    rows = reactor.aio.run(main())
    assert (kind, f"task 'worker' in {wait.__name__}") in [(row.kind, row.callback) for row in rows]
    assert_names(repr(rows))


def test_a_subprocess_of_asyncio_shows_nothing_private():
    async def main():
        cat = await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert_names(repr(reactor.aio.native_loop().describe()), f"pid {cat.pid}", "ReadPipeTransport")
        await cat.communicate(b"x")

    reactor.aio.run(main())


def test_slow_callback_names_a_task_and_a_signal_handler(caplog):
    def reload(done):
        time.sleep(0.02)
        done.set()

    async def compress():
        done = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload, done)
        assert_names(repr(reactor.aio.native_loop().describe()), "SIGHUP", "reload")
        os.kill(os.getpid(), signal.SIGHUP)
        await done.wait()
        time.sleep(0.02)

    async def main():
        reactor.aio.native_loop().slow_callback = 0.01
        await asyncio.create_task(compress(), name="uploader")

    reactor.aio.run(main())
    assert_names(next(each for each in caplog.messages if "uploader" in each), "compress")
    assert_names(next(each for each in caplog.messages if "reload" in each), "Handle")


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("how", ["call_soon", "add_reader", "add_signal_handler"])
def test_the_message_of_an_exception_names_the_callback(how, debug):
    def explode():
        raise KeyError

    async def main():
        loop, contexts = asyncio.get_running_loop(), asyncio.Queue()
        loop.set_exception_handler(lambda _, context: contexts.put_nowait(context))
        first = {"call_soon": [], "add_reader": [readable()], "add_signal_handler": [signal.SIGHUP]}[how]
        getattr(loop, how)(*first, explode)
        if how == "add_signal_handler":
            os.kill(os.getpid(), signal.SIGHUP)
        return (await contexts.get())["message"]

    assert_names(reactor.aio.run(main(), debug=debug), "explode")


def test_debug_mode_says_where_the_program_created_a_task():
    async def main():
        task = asyncio.get_running_loop().create_task(asyncio.sleep(0))
        await task
        return repr(task)

    assert f"created at {__file__}:" in reactor.aio.run(main(), debug=True)


# The fixture


def test_the_fixture_names_what_a_test_leaks(tmp_path):
    (tmp_path / "test_leaks.py").write_text("""
import socket
from reactor.service import Stream, Tail

server = socket.create_server(("127.0.0.1", 0))

def ship(*_): pass

def test_stream(reactor_loop):
    Stream(reactor_loop, socket.create_connection(server.getsockname()))

def test_tail(reactor_loop):
    Tail(reactor_loop, "app.log", ship).start()
""")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "reactor.testing.plugin", "-p", "no:cacheprovider"]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=6 * WAIT)
    assert "2 passed, 2 errors" in done.stdout
    of_stream, of_tail = re.findall("^the test left .*", done.stdout, re.M)
    assert_names(of_stream, "an open stream <Stream on fd", "peer ('127.0.0.1'")
    assert_names(of_tail, "<Tail ship", "app.log")
