import os
import select
import socket
import time

import pytest

from reactor import EDGE, HANGUP, READ, WRITE, Io, Timer
from tests.helpers import WAIT, is_readable, nothing


def recorder(into):
    return lambda io, events: into.append(events)


@pytest.fixture
def pair():
    near, far = socket.socketpair()
    with near, far:
        yield near, far


@pytest.mark.parametrize(("mode", "calls"), [(0, 3), (EDGE, 1)])
def test_level_repeats_and_edge_does_not(loop, ready_pipe, mode, calls):
    Io(loop, ready_pipe(), nothing).start(READ | mode)
    assert sum(loop.run_once(0) for _ in range(3)) == calls


def test_starting_again_changes_the_interest(loop, pair):
    seen = []
    pair[1].send(b"x")
    io = Io(loop, pair[0], recorder(seen))
    for events in (READ, WRITE, READ | WRITE):
        assert io.start(events).events == events
        loop.run_once(0)
    assert seen == [READ, WRITE, READ | WRITE]


def test_watchers_of_one_fd_each_get_their_own_events(loop, pair):
    reads, writes, more_reads = [], [], []
    Io(loop, pair[0], recorder(reads)).start(READ)
    writer = Io(loop, pair[0], recorder(writes)).start(WRITE)
    Io(loop, pair[0], recorder(more_reads)).start(READ)
    loop.run_once(0)
    writer.stop()
    assert loop.run_once(0.005) == 0 and loop.stats.turns == 2
    pair[1].send(b"x")
    loop.run_once(0)
    assert (reads, writes, more_reads) == ([READ], [WRITE], [READ])


def test_hangup_is_reported_only_to_who_asked(loop, pair):
    plain, curious = [], []
    Io(loop, pair[0], recorder(plain)).start(READ)
    Io(loop, pair[0], recorder(curious)).start(HANGUP)
    pair[1].send(b"x")
    loop.run_once(0)
    pair[1].shutdown(socket.SHUT_WR)
    loop.run_once(0)
    assert (plain, curious) == ([READ, READ], [HANGUP])


def test_a_pipe_without_writers_is_readable(loop):
    seen = []
    reader, writer = os.pipe()
    os.close(writer)
    Io(loop, reader, recorder(seen)).start(READ)
    loop.run_once(0)
    assert seen == [READ]


def test_one_turn_serves_every_ready_descriptor(loop):
    for _ in range(700):
        Io(loop, os.eventfd(1), nothing).start()
    assert loop.run_once(0) == 700


def test_a_stopped_watcher_misses_the_event_already_collected(loop, ready_pipe):
    watchers = [Io(loop, ready_pipe(), lambda *_: [io.stop() for io in watchers]).start() for _ in range(4)]
    assert loop.run_once(0) == 1


def test_a_narrowed_watcher_misses_the_event_already_collected(loop, pair):
    io = Io(loop, pair[0], pytest.fail).start(READ | WRITE)
    loop.call_soon(io.start, READ)
    assert loop.run_once(0) == 1


def test_a_reused_number_gets_no_stale_event(loop, ready_pipe):
    old = Io(loop, ready_pipe(), pytest.fail).start()

    def replace():
        old.stop()
        os.dup2(os.pipe()[0], old.fd)
        Io(loop, old.fd, pytest.fail).start()

    loop.call_soon(replace)
    assert (loop.run_once(0), loop.run_once(0)) == (1, 0)


def test_edge_and_level_cannot_share_a_descriptor(loop, ready_pipe):
    fd = ready_pipe()
    level = Io(loop, fd, nothing).start(READ)
    edge = Io(loop, fd, nothing)
    with pytest.raises(ValueError, match="mix edge and level"):
        edge.start(READ | EDGE)
    assert not edge.active and (loop.run_once(0), loop.run_once(0)) == (1, 1)
    level.start(READ | EDGE)  # Alone, it may change its mind.
    assert (loop.run_once(0), loop.run_once(0)) == (1, 0)


@pytest.mark.parametrize("earlier_events", [0, 5])
@pytest.mark.parametrize("reused", [False, True])
def test_a_descriptor_closed_under_its_watcher_is_named_and_does_not_spin(
    loop, ready_pipe, earlier_events, reused
):
    host = select.epoll()
    host.register(loop.fileno(), select.EPOLLIN)
    other_reader, other_writer = os.pipe()
    Io(loop, other_reader, nothing).start()
    io = Io(loop, ready_pipe(), nothing).start()
    io.name = "uplink"
    for _ in range(earlier_events):
        loop.run_once(0)
    os.dup(io.fd)
    os.dup2(os.pipe()[0], io.fd) if reused else os.close(io.fd)
    with pytest.warns(RuntimeWarning, match=rf"'uplink' \(fd {io.fd}\).*closed"):
        calls = sum(loop.run_once(0) for _ in range(200))
    assert calls <= (128 if earlier_events else 0)
    assert not io.active and not host.poll(0)
    os.write(other_writer, b"x")
    assert host.poll(0) and loop.run_once(0) == 1


def test_stopping_after_closing_leaves_no_spin(loop, ready_pipe):
    io = Io(loop, ready_pipe(), pytest.fail).start()
    os.dup(io.fd)
    os.close(io.fd)
    io.stop()
    assert loop.run_once(0.02) == 0
    assert loop.stats.turns <= 2 and not is_readable(loop.fileno())


def test_a_new_watcher_of_a_reused_number_displaces_the_forgotten_one(loop, ready_pipe):
    forgotten = Io(loop, os.pipe()[0], pytest.fail).start()
    os.dup2(ready_pipe(), forgotten.fd)
    with pytest.warns(RuntimeWarning, match="closed"):
        Io(loop, forgotten.fd, nothing).start()
    assert not forgotten.active and loop.run_once(0) == 1


def test_what_cannot_be_watched_is_named_and_changes_nothing(loop, tmp_path, pair):
    pair[0].close()
    with open(tmp_path / "app.log", "w") as regular:
        for file, events, error, cause in [
            (regular, READ, ValueError, r"app\.log.*regular files"),
            (987, READ, OSError, "fd 987: it is closed"),
            (-1, READ, ValueError, "fd -1"),
            (pair[0], READ, ValueError, "closed"),
            ("name", READ, TypeError, "fileno"),
            (pair[1], 0, ValueError, "events must be"),
            (pair[1], EDGE, ValueError, "events must be"),
            (pair[1], 64, ValueError, "events must be"),
        ]:
            with pytest.raises(error, match=cause):
                Io(loop, file, nothing).start(events)
            assert loop.describe() == []


def test_stopping_a_forgotten_watcher_spares_the_timerfd_that_took_its_number(loop):
    forgotten = Io(loop, os.eventfd(0), nothing).start()
    os.close(forgotten.fd)
    with pytest.warns(RuntimeWarning, match="closed while being watched"):
        timer = Timer(loop, nothing, clock=time.CLOCK_REALTIME)
    forgotten.stop()
    timer.start(0.01)
    assert is_readable(loop.fileno(), WAIT)
