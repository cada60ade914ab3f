"""Holds every class of reactor.service to the rule in docs/service.md."""

import math
import os
import socket
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from reactor import service
from reactor.service import (
    PIPE,
    Datagram,
    Directory,
    Listener,
    Path,
    Process,
    RunQueue,
    Stream,
    Tail,
    connect,
)
from reactor.service._base import ServiceObject
from tests.helpers import WAIT, nothing, run_until

WATCHERS = ["Path", "Directory", "Tail", "ProcessExit", "BootTimer", "WallTimer"]
OWNERS = ["Stream", "Listener", "Datagram"]
OPERATIONS = ["Connecting", "Job", "Task", "RunQueue", "Process"]
ALL = WATCHERS + OWNERS + OPERATIONS
SOURCES = ["Path", "Directory", "Tail", *OWNERS]


def end(thing):
    names = ["stop", "close", "cancel", "cancel_all", "terminate"]
    getattr(thing, next(name for name in names if hasattr(thing, name)))()


@pytest.fixture
def make(loop, tmp_path):
    """Makes one that waits for ever. Its calls are in `make.heard`, and a Stream's peer is `make.far`."""

    def build(kind, **options):
        if kind in ("Path", "Tail", "Directory"):
            path = tmp_path if kind == "Directory" else tmp_path / "file"
            return getattr(service, kind)(loop, path, hear, **options).start()
        if kind == "ProcessExit":
            return service.ProcessExit(loop, os.getpid(), hear, **options).start()
        if kind in ("BootTimer", "WallTimer"):
            return getattr(service, kind)(loop, hear, **options).start(3600)
        if kind == "Stream":
            near, make.far = map(cleanup.enter_context, socket.socketpair())
            return Stream(loop, near, **options).read_chunks(hear)
        if kind == "Listener":
            return Listener(loop, ("127.0.0.1", 0), lambda _, stream: (stream.abort(), hear()), **options)
        if kind == "Datagram":
            return Datagram(loop, ("", 0), hear, **options)
        if kind == "Connecting":  # The server's queue is full, so it does not answer.
            server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
            cleanup.enter_context(socket.create_connection(server.getsockname()))
            return connect(loop, server.getsockname(), hear, timeout=None, **options)
        if kind == "Job":
            release = threading.Event()
            cleanup.callback(release.set)
            return service.run_in_thread(loop, release.wait, hear, **options)
        if kind == "Process":
            return Process(loop, ["cat"], hear, stdin=PIPE, **options)
        queue = RunQueue(loop, 1, **(options if kind == "RunQueue" else {}))
        task = queue.add(nothing, run_timeout=None, cancel_timeout=None, **options)
        run_until(loop, lambda: task.state == "running")
        return queue if kind == "RunQueue" else task

    def hear(*_):
        make.heard.append(True)

    def make(kind, **options):
        thing = build(kind, **options)
        cleanup.callback(end, thing)
        return thing

    make.heard = []
    with ExitStack() as cleanup:
        yield make
    assert returns(loop)


def returns(loop, patience=WAIT):
    """Whether a run ends by itself."""
    outcome = SimpleNamespace(by_itself=True)
    limit = loop.call_later(patience, lambda: (setattr(outcome, "by_itself", False), loop.stop()))
    limit.keep_alive = False
    loop.run()
    limit.stop()
    return outcome.by_itself


def rows(loop, kind):
    return [row for row in loop.describe() if (row.kind == kind or {row.kind, kind} != {"Task", "RunQueue"})]


def test_these_are_all_the_classes():
    classes = {name for name in service.__all__ if isinstance(getattr(service, name), type)}
    assert classes - {"Credentials", "ProcessOptions", "DirectoryChange"} == set(ALL)


@pytest.mark.parametrize("kind", ALL)
def test_each_class_keeps_the_rule(loop, make, kind):
    with pytest.raises(TypeError, match="colour"):
        make(kind, colour="red")
    assert not loop.describe()
    thing = make(kind)
    assert type(thing).__name__ == kind
    assert isinstance(thing, ServiceObject)
    assert thing.loop is loop
    assert kind in repr(thing)
    thing.name = "mine"
    assert thing.name == "mine"
    assert [(row.kind, row.name) for row in rows(loop, kind)] == [(kind, "mine")]
    assert thing.keep_alive is True
    assert not returns(loop, 0.005)
    thing.keep_alive = False
    assert thing.keep_alive is False
    assert returns(loop)
    thing.keep_alive = True
    assert not returns(loop, 0.005)
    end(thing)
    assert returns(loop)
    assert not loop.describe()


@pytest.mark.parametrize("kind", WATCHERS + OWNERS)
def test_a_with_block_ends_it(loop, make, kind):
    thing = make(kind)
    if kind in WATCHERS[:4]:
        thing.stop()
    with thing as entered:
        assert entered is thing
        assert rows(loop, kind)
    assert returns(loop)
    assert not loop.describe()


@pytest.mark.parametrize("kind", SOURCES)
def test_a_paused_source_is_silent_holds_no_run_and_loses_nothing(loop, make, kind, tmp_path):
    thing = make(kind)
    thing.pause_reading() if kind == "Stream" else thing.pause()
    (tmp_path / "file").write_text("line\n")
    if kind == "Stream":
        make.far.send(b"x")
    elif kind in OWNERS:
        with socket.socket(type=socket.SOCK_STREAM if kind == "Listener" else socket.SOCK_DGRAM) as client:
            client.connect(("127.0.0.1", thing.address[1]))
            client.send(b"x")
    assert returns(loop)
    while loop.run_once(0):
        pass
    assert thing.keep_alive
    assert not make.heard
    thing.resume_reading() if kind == "Stream" else thing.resume()
    run_until(loop, lambda: make.heard)


def test_none_is_no_limit_for_every_timeout(loop, make):
    make("Stream").idle_timeout = None
    make("Listener", handshake_timeout=None).close_connections(abort_after=None)
    make("Connecting", handshake_timeout=None)
    make("Process").terminate(kill_after=None)
    RunQueue(loop, 1).add_process(["true"], run_timeout=None, cancel_timeout=None)
    assert all(row.deadline in (None, math.inf) for row in loop.describe())


def test_a_queued_process_refuses_an_unknown_option_before_it_is_queued(loop):
    queue = RunQueue(loop, 1)
    with pytest.raises(TypeError, match="timeout"):
        queue.add_process(["true"], timeout=1)
    assert not queue.waiting


@pytest.mark.parametrize("kind", [Path, Directory, Tail])
def test_a_path_with_a_null_is_refused(loop, kind):
    with pytest.raises(ValueError, match="null"):
        kind(loop, "a\0b", nothing)
