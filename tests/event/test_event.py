import io
import os
import signal
import socket
import threading
import time

import pytest

import reactor
from reactor import event as e
from reactor import uloop
from reactor.event import EV_ET, EV_PERSIST, EV_READ, EV_SIGNAL, EV_TIMEOUT, EV_WRITE
from tests.event.real_libevent import RealLibevent
from tests.helpers import exit_code, fork, nothing


@pytest.fixture(params=["reactor", "libevent"])
def api(request):
    """For what depends on time or on signals, which the random programs leave out."""
    return e if request.param == "reactor" else RealLibevent()


@pytest.fixture
def any_base(api):
    base = api.event_base_new()
    yield base
    api.event_base_free(base)


@pytest.fixture
def base():
    base = e.event_base_new()
    yield base
    e.event_base_free(base)


def test_an_fd_event_with_a_timeout_gets_whichever_comes_first(api, any_base, ready_pipe):
    log = []
    for name, fd, timeout in [("quiet", os.pipe()[0], 0.005), ("ready", ready_pipe(), 3600)]:
        api.event_add(api.event_new(any_base, fd, EV_READ, lambda _, *rest: log.append(rest), name), timeout)
    assert api.event_base_dispatch(any_base) == 1
    assert sorted(log) == [(EV_TIMEOUT, "quiet"), (EV_READ, "ready")]


def test_activity_restarts_a_persistent_events_timeout(api, any_base):
    reader, writer = os.pipe()
    log = []

    def on_event(fd, what, _):
        log.append((what, time.monotonic()))
        os.read(fd, 1) if what == EV_READ else api.event_base_loopbreak(any_base)

    ev = api.event_new(any_base, reader, EV_READ | EV_PERSIST, on_event, None)
    api.event_add(ev, 0.3)
    api.event_base_once(any_base, -1, EV_TIMEOUT, lambda *_: os.write(writer, b"x"), None, 0.05)
    api.event_base_dispatch(any_base)
    assert [what for what, _ in log] == [EV_READ, EV_TIMEOUT]
    assert log[1][1] - log[0][1] > 0.29
    assert api.event_pending(ev, 0xFF) == EV_READ | EV_TIMEOUT


def test_once_blocks_for_one_pass_and_loopexit_can_wait(api, any_base):
    calls = []
    api.event_add(api.event_new(any_base, -1, EV_PERSIST, lambda *_: calls.append(1), None), 0.002)
    assert (api.event_base_loop(any_base, e.EVLOOP_ONCE), calls) == (0, [1])
    api.event_base_loopexit(any_base, 0.02)
    assert (api.event_base_dispatch(any_base), api.event_base_got_exit(any_base)) == (0, 1)
    assert len(calls) > 1


def test_signals_reach_the_newest_event_first_and_once_for_each_delivery(api, any_base):
    log = []
    for name, what in [("old", EV_PERSIST), ("new", EV_PERSIST), ("single", 0)]:
        api.event_add(api.event_new(any_base, 40, EV_SIGNAL | what, lambda *a: log.append(a), name), None)
    for count in (2, 1):
        for _ in range(count):
            os.kill(os.getpid(), 40)
        api.event_base_loop(any_base, e.EVLOOP_ONCE)
    order = ["single", "single", "new", "new", "old", "old", "new", "old"]
    assert log == [(40, EV_SIGNAL, name) for name in order]


def test_failures_return_what_c_returns(api, any_base, tmp_path):
    results = []
    assert not api.event_new(any_base, 10, EV_SIGNAL | EV_READ, nothing, None)
    for fd, what in [(os.open(tmp_path / "file", os.O_CREAT), EV_READ), (987, EV_READ), (9, EV_SIGNAL)]:
        assert api.event_add(api.event_new(any_base, fd, what, nothing, None), None) == -1
    for what in (EV_SIGNAL, EV_READ | EV_PERSIST, 0):
        assert api.event_base_once(any_base, 0, what, nothing, None, None) == -1
    assert [api.event_base_priority_init(any_base, count) for count in (0, 256, 255)] == [-1, -1, 0]
    reenter = lambda *_: results.append(api.event_base_dispatch(any_base))  # noqa: E731
    api.event_base_once(any_base, -1, EV_TIMEOUT, reenter, None, None)
    assert api.event_base_priority_init(any_base, 2) == -1
    assert (api.event_base_dispatch(any_base), results) == (1, [-1])


def test_a_signal_event_works_on_every_strategy(strategy):
    base = e.event_base_new(signals=strategy)
    ev = e.evsignal_new(base, signal.SIGTERM, lambda fd, what, ev: e.evsignal_del(ev), e.event_self_cbarg())
    e.evsignal_add(ev, None)
    assert (e.evsignal_pending(ev), e.event_get_signal(ev), base.loop.signals) == (EV_SIGNAL, 15, strategy)
    os.kill(os.getpid(), signal.SIGTERM)
    assert e.event_base_dispatch(base) == 1
    e.event_base_free(base)


def test_the_classic_forms():
    log, timer, hangup = [], e.Event(), e.Event()
    e.evtimer_set(timer, lambda *_: os.kill(os.getpid(), signal.SIGHUP), None)
    assert e.evtimer_add(timer, 0) == -1  # It has no base yet.
    base = e.event_init()
    assert e.event_base_set(base, timer) == 0
    e.signal_set(
        hangup, signal.SIGHUP, lambda *arguments: (log.append(arguments), e.event_loopbreak()), "arg"
    )
    assert e.evtimer_add(timer, 0.001) == e.signal_add(hangup, None) == 0
    assert (e.event_base_set(base, timer), e.evtimer_pending(timer)) == (-1, EV_TIMEOUT)
    assert (e.event_dispatch(), log) == (0, [(signal.SIGHUP, EV_SIGNAL, "arg")])
    e.event_base_free(base)
    with pytest.raises(TypeError, match="event_init"):
        e.event_dispatch()


def test_getters_and_dump(base):
    e.event_base_priority_init(base, 5)
    with socket.socket() as sock:
        ev = e.Event()
        assert not e.event_initialized(ev)
        e.event_assign(ev, base, sock, EV_READ | EV_PERSIST, nothing, "arg")
        getters = [e.event_get_base, e.event_get_fd, e.event_get_events, e.event_get_callback]
        assert [get(ev) for get in getters] == [base, sock.fileno(), EV_READ | EV_PERSIST, nothing]
        assert (e.event_get_callback_arg(ev), e.event_get_priority(ev), e.event_initialized(ev)) == (
            "arg",
            2,
            1,
        )
        e.event_add(ev, 5)
        e.event_active(ev, EV_WRITE, 0)
        e.event_base_dump_events(base, output := io.StringIO())
        _, inserted, _, active = output.getvalue().splitlines()
        assert f"[fd  {sock.fileno()}] Read Persist Timeout=" in inserted
        assert active.endswith("priority=2] Write active")
        e.event_free(ev)


def test_three_apis_share_one_loop_which_outlives_the_base(loop, ready_pipe):
    log, base = [], e.event_base_new(loop)
    uloop.uloop_init(loop=loop)
    reader = e.event_new(base, ready_pipe(), EV_READ | EV_PERSIST, lambda *_: log.append("libevent"))
    e.event_add(reader)
    reactor.Timer(loop, lambda _: log.append("native")).start(0)
    uloop.uloop_timeout_set(uloop.UloopTimeout(cb=lambda _: log.append("uloop")), 0)
    e.event_base_loopexit(base, None)
    loop.run()
    assert log == ["native", "uloop", "libevent"]
    e.event_base_free(base)
    uloop.uloop_done()
    assert loop.describe() == []


def test_another_thread_may_activate_and_break(base):
    ev = e.evtimer_new(base, lambda *_: threading.Timer(0.01, e.event_base_loopbreak, [base]).start())
    threading.Timer(0.01, e.event_active, [ev]).start()
    assert e.event_base_loop(base, e.EVLOOP_NO_EXIT_ON_EMPTY) == 0
    assert e.event_base_got_break(base)


def test_a_forked_child_needs_event_reinit(base, ready_pipe):
    e.event_base_once(base, ready_pipe(), EV_READ, nothing)

    def child():
        with pytest.raises(RuntimeError, match="parent process"):
            e.event_base_dispatch(base)
        e.event_reinit(base)
        return 10 + e.event_base_dispatch(base)

    assert (exit_code(fork(child)), e.event_base_dispatch(base)) == (11, 1)


def test_an_event_whose_descriptor_was_closed_does_not_keep_the_base_running(base, ready_pipe):
    fd = ready_pipe()
    e.event_add(e.event_new(base, fd, EV_READ | EV_PERSIST, pytest.fail))
    os.dup(fd)
    os.close(fd)
    with pytest.warns(RuntimeWarning, match=rf"Event .*\(fd {fd}\)"):
        assert e.event_base_dispatch(base) == 1


def test_what_is_undefined_in_c_raises(base, ready_pipe):
    fd, other = ready_pipe(), e.event_base_new()
    freed, pending, homeless = (
        e.evtimer_new(base, nothing),
        e.event_new(base, fd, EV_READ, nothing),
        e.evtimer_new(other, nothing),
    )
    e.event_free(freed)
    e.event_add(pending)
    e.event_base_free(other)
    for misuse, error, cause in [
        (lambda: e.event_add(freed), RuntimeError, "event was freed"),
        (lambda: e.event_free(freed), RuntimeError, "event was freed"),
        (lambda: e.event_add(e.Event()), RuntimeError, "never set up"),
        (lambda: e.event_add(None), TypeError, "not None"),
        (lambda: e.event_add(homeless, 1), RuntimeError, "base was freed"),
        (lambda: e.event_base_free(other), RuntimeError, "base was freed"),
        (lambda: e.evtimer_assign(pending, base, nothing), RuntimeError, "event_del"),
        (lambda: e.event_add(e.event_new(base, fd, EV_READ | EV_ET, nothing)), ValueError, "edge and level"),
        (lambda: e.event_add(pending, float("nan")), ValueError, "NaN"),
        (lambda: e.event_new(base, fd, EV_READ, None), TypeError, "callable"),
    ]:
        with pytest.raises(error, match=cause):
            misuse()
    e.event_base_once(base, -1, EV_TIMEOUT, lambda *_: e.event_base_free(base))
    with pytest.raises(RuntimeError, match="is running"):
        e.event_base_dispatch(base)
    assert e.event_pending(pending, 0xFF) == EV_READ


@pytest.mark.parametrize(
    ("make", "family"), [(e.evutil_socketpair, socket.AF_UNIX), (e.evutil_ersatz_socketpair, socket.AF_INET)]
)
def test_socket_pairs(make, family):
    first, second = make(socket.AF_UNIX, socket.SOCK_STREAM, 0)
    with socket.socket(fileno=first) as near, socket.socket(fileno=second) as far:
        near.send(b"x")
        assert (far.recv(1), far.family) == (b"x", family)
    with pytest.raises(OSError):
        make(socket.AF_INET6, socket.SOCK_STREAM, 0)
