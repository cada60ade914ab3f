"""Monitor, `reactor inspect` and `reactor top`."""

import fcntl
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import termios
import textwrap
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import reactor
from reactor.cli import inside, main
from reactor.monitor import Monitor
from reactor.monitor._socket import EVERYTHING, SUMMARY, address_of, ask
from tests.helpers import (
    ROOT,
    WAIT,
    exit_code,
    fork,
    is_readable,
    nothing,
    on_thread,
    open_fds,
    run_until,
    signal_state,
)

pytestmark = pytest.mark.filterwarnings("ignore:This process.*multi-threaded:DeprecationWarning")


@pytest.fixture
def monitor(loop):
    with Monitor(loop) as monitor:
        yield monitor


@pytest.fixture
def inspect(monkeypatch, capsys):
    """Runs the command, and returns its status with what it printed."""

    def run(pid, *options):
        monkeypatch.setattr(sys, "argv", ["reactor", "inspect", str(pid), *options])
        return main(), "".join(capsys.readouterr())

    return run


@contextmanager
def service(source):
    """A monitored program, from when it has printed a line."""
    command, env = [sys.executable, "-uc", textwrap.dedent(source)], os.environ | {"REACTOR_MONITOR": "1"}
    with subprocess.Popen(command, cwd=ROOT, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline()
            yield child
        finally:
            child.kill()


def eventually(look):
    """For what nothing announces."""
    deadline = time.monotonic() + WAIT
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def client_of(pid):
    client = socket.socket(socket.AF_UNIX)
    client.connect(address_of(pid))
    client.settimeout(WAIT)
    return client


def compress(*_):
    time.sleep(0.02)


# The snapshot


def test_any_thread_gets_a_snapshot_that_json_can_write(loop, monitor):
    reactor.Timer(loop, nothing).start(float("inf")).name = "never"
    snapshot = json.loads(json.dumps(on_thread(monitor.snapshot), allow_nan=False))
    assert (snapshot["pid"], snapshot["strategy"]) == (os.getpid(), loop.signals)
    assert snapshot["stats"] == loop.stats._asdict()
    assert snapshot["watcher_counts"] == {"Timer": 1}
    assert [(row["name"], row["callback"]) for row in snapshot["watchers"]] == [("never", "nothing")]
    assert ask(os.getpid(), EVERYTHING)[0].keys() == snapshot.keys()


def test_lag_is_the_time_spent_behind_another_callback(loop, monitor):
    loop.call_later(0, compress)
    loop.call_later(0, nothing)
    loop.run()
    lag = monitor.snapshot()["lag"]
    assert lag["count"] == 2
    assert lag["sum"] >= lag["max"] >= 0.02
    assert [each["up_to"] for each in lag["buckets"]] == [*(0.000125 * 2**n for n in range(15)), None]
    assert any(each["count"] for each in lag["buckets"][8:])


def test_waiting_is_not_busy(loop, monitor):
    loop.call_soon(compress)
    loop.run()
    before = monitor.snapshot()
    loop.call_later(0.2, nothing)
    loop.run()
    after = monitor.snapshot()
    assert before["busy_time"] >= 0.02
    assert after["busy_time"] < after["uptime"] - 0.05
    assert after["busy_share"] == pytest.approx(after["busy_time"] / after["uptime"])


def test_every_long_callback_is_counted_among_many_short_ones(loop, monitor):
    for index in range(3000):
        loop.call_soon(nothing if index % 1000 else compress)
    loop.run()
    found = {each["name"]: each for each in monitor.snapshot()["callbacks"]}
    assert found["Call compress"]["calls"] == 3
    assert found["Call compress"]["time"] >= 0.06
    assert 1500 < found["Call nothing"]["calls"] < 4500


def test_finding_a_name_is_not_charged_to_the_callback(loop, monitor):
    class SlowToName:
        def __call__(self, timer):
            pass

        def __getattr__(self, name):
            time.sleep(0.05)
            raise AttributeError(name)

    reactor.Timer(loop, SlowToName()).start(0)
    loop.run()
    snapshot = monitor.snapshot()
    assert snapshot["callbacks"][0]["time"] < 0.05 <= snapshot["busy_time"]


def test_countless_names_take_bounded_memory_and_the_costliest_stays(loop, monitor):
    loop.call_soon(time.sleep, 0.2)
    for index in range(300):

        def callback():
            time.sleep(0.001)

        callback.__qualname__ = f"callback_{index}"
        loop.call_soon(callback)
    loop.run()
    names = [each["name"] for each in monitor.snapshot()["callbacks"]]
    assert len(names) == 20
    assert "Call sleep" in names
    assert len(monitor._meter.callbacks()) <= 256


def test_each_signal_says_whether_it_has_a_handler_and_why(any_loop):
    with Monitor(any_loop) as monitor:
        reactor.Signal(any_loop, signal.SIGHUP, nothing).start()
        (held,) = monitor.snapshot()["signals"]
        state = signal_state()
    assert held["signal"] == "SIGHUP"
    assert held["blocked"] == (signal.SIGHUP in state["SigBlk"])
    assert held["has_handler"] == (signal.SIGHUP in state["SigCgt"])
    assert held["reason"]


def test_prometheus_collects_it(loop, monitor):
    prometheus_client = pytest.importorskip("prometheus_client")
    registry = prometheus_client.CollectorRegistry(auto_describe=True)
    registry.register(monitor)
    loop.call_soon(compress)
    loop.run()
    reactor.Timer(loop, nothing).start(60)
    assert registry.get_sample_value("reactor_lag_seconds_bucket", {"le": "+Inf"}) == 1
    assert registry.get_sample_value("reactor_busy_seconds_total") >= 0.02
    assert registry.get_sample_value("reactor_callback_seconds_total", {"callback": "Call compress"}) >= 0.02
    assert registry.get_sample_value("reactor_watchers", {"kind": "Timer"}) == 1
    text = prometheus_client.generate_latest(registry).decode()
    assert all(f"reactor_{count}_total" in text for count in loop.stats._fields if count != "busy_time")


def test_a_second_monitor_stops_the_first_and_closing_stops_the_second(loop, monitor):
    second = Monitor(loop).start()
    assert (monitor.active, second.active) == (False, True)
    assert len(ask(os.getpid(), SUMMARY)) == 1
    loop.close()
    assert not second.active


# Who can ask


def test_a_process_with_no_monitor_is_told_how_to_get_one(loop, inspect):
    status, text = inspect(os.getpid())
    assert status == 1
    assert "REACTOR_MONITOR=1" in text


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_gets_nothing(monitor):
    def as_nobody():
        try:
            os.setuid(65534)
        except OSError:
            return 77
        with client_of(os.getppid()) as client:
            assert client.recv(1) == b""
        with pytest.raises(PermissionError, match="only to its own user"):
            ask(os.getppid(), EVERYTHING)

    if (code := exit_code(fork(as_nobody))) == 77:
        pytest.skip("this root has no other user to become")
    assert code == 0


def test_an_impostor_is_not_believed(inspect):
    with service("print(); input()") as child, socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(address_of(child.pid))
        impostor.listen()
        status, text = inspect(child.pid)
    assert status == 1
    assert "not believed" in text


def test_a_monitor_whose_name_is_taken_warns_and_measures(loop, caplog):
    with socket.socket(socket.AF_UNIX) as squatter:
        squatter.bind(address_of(os.getpid()))
        with Monitor(loop) as monitor:
            loop.call_soon(nothing)
            loop.run()
            assert monitor.snapshot()["lag"]["count"] == 1
    assert "cannot be inspected" in caplog.text


def test_clients_that_stall_hold_up_neither_the_loop_nor_the_next_client(loop, monitor):
    for _ in range(3000):  # More than a socket's buffer holds.
        loop.call_later(3600, nothing)
    with ExitStack() as stack:
        clients = [stack.enter_context(client_of(os.getpid())) for _ in range(20)]
        for client in clients[10:]:
            client.send(EVERYTHING)
        assert clients[0].recv(1) == b""
        seen = []
        loop.call_soon(seen.append, 1)
        run_until(loop, lambda: seen)
        assert len(ask(os.getpid(), EVERYTHING)[0]["watchers"]) == 3000


def test_a_flood_of_clients_neither_wakes_the_loop_nor_gets_a_fresh_list_each(loop, monitor, monkeypatch):
    for _ in range(3000):
        loop.call_later(3600, nothing)
    listings, list_watchers, done = [], monitor._watchers, []
    monkeypatch.setattr(monitor, "_watchers", lambda most: listings.append(most) or list_watchers(most))

    def flood():
        for _ in range(40):
            with client_of(os.getpid()) as client:
                client.send(EVERYTHING)
                client.recv(1)
        loop.call_soon_threadsafe(done.append, 1)

    thread = threading.Thread(target=flood)
    thread.start()
    run_until(loop, lambda: done)
    thread.join()
    assert len(listings) < 20
    assert loop.stats.turns < 5


# The commands


def test_control_characters_stay_text(loop, monitor, inspect):
    reactor.Timer(loop, type("\x1b[2J\x9b\n\u202e", (), {"__call__": nothing})()).start(60).name = "\x1b]0;\a"
    for options in [(), ("--json",)]:
        text = inspect(os.getpid(), *options)[1]
        assert "[2J" in text
        assert text.replace("\n", "").isprintable()


def test_each_loop_has_a_section(monitor, inspect):
    with reactor.Loop("pipe") as other, Monitor(other):
        assert re.findall(r"^pid \d+  (\S+)", inspect(os.getpid())[1], re.M) == [monitor.loop.signals, "pipe"]
    assert len(json.loads(inspect(os.getpid(), "--json")[1])) == 1


def test_a_crowd_of_one_kind_hides_no_other(loop, monitor, inspect):
    for _ in range(100):
        loop.call_later(60, nothing)
        reactor.Prepare(loop, nothing).start()
    reactor.Signal(loop, signal.SIGHUP, nothing).start()
    lines = [text for text, _ in inside.report(monitor.snapshot(), 24)]
    assert len(lines) == 24
    assert {"Signal", "Timer", "Prepare"} <= {line.partition(" ")[0] for line in lines}
    assert "and 100 more" in inspect(os.getpid())[1]


def test_a_stuck_callback_is_not_hidden_by_an_old_list_of_watchers(loop, monitor, monkeypatch):
    def costly(most):
        spent[0] += 3600
        return {"watcher_counts": {}, "watchers": []}

    spent, seen = [0], []
    monkeypatch.setattr(time, "thread_time", lambda: spent[0])
    monkeypatch.setattr(monitor, "_watchers", costly)
    assert ask(os.getpid(), EVERYTHING)[0]["running"] is None
    loop.call_soon(lambda: seen.append(eventually(lambda: ask(os.getpid(), EVERYTHING)[0]["running"])))
    loop.run()
    assert seen[0]["seconds"] >= 0.1


STUCK = """
    import reactor

    def await_database():
        print()
        input()

    loop = reactor.Loop()
    reactor.Timer(loop, lambda timer: await_database()).start(0).name = "backup"
    loop.run()
"""


def test_inspect_shows_a_stuck_callback_and_its_stack(inspect):
    with service(STUCK) as child:
        eventually(lambda: ask(child.pid, SUMMARY)[0]["running"])
        text = inspect(child.pid)[1]
    assert re.search("STUCK for .* in <Timer 'backup'", text)
    assert "in await_database" in text


@contextmanager
def top_of(child):
    """The command, and a function that waits for it to show some text."""
    pytest.importorskip("rich")
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    env, seen = os.environ | {"TERM": "xterm", "LINES": "24", "COLUMNS": "80"}, bytearray()

    def expect(text):
        while text not in seen:
            assert is_readable(screen, WAIT)
            seen.extend(os.read(screen, 4096))
        del seen[: seen.index(text) + len(text)]

    command = [sys.executable, "-m", "reactor", "top", str(child.pid)]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdin=terminal, stdout=terminal) as top:
        try:
            yield top, expect
        finally:
            top.kill()


def test_top_shows_it_on_a_terminal_and_gives_that_back():
    with service(STUCK) as child, top_of(child) as (top, expect):
        expect(b"STUCK")
        expect(b"in await_database")
        top.terminate()
        expect(b"\x1b[?1049l")  # It leaves the alternate screen.


def test_top_outlasts_a_process_that_does_not_answer_and_ends_with_it():
    with service(STUCK) as child, top_of(child) as (top, expect):
        expect(b"STUCK")
        child.send_signal(signal.SIGSTOP)
        expect(b"does not answer")
        child.kill()
        expect(b"has ended")
        assert top.wait(WAIT) == 0


def test_top_puts_a_stuck_loop_first_with_its_whole_stack(monitor):
    idle = monitor.snapshot() | {"thread": "idle"}
    stack = [f'  File "app.py", line 1, in level{depth}\n    call()\n' for depth in range(9)]
    stuck = idle | {"thread": "stuck", "running": {"callback": "it", "seconds": 1, "stack": stack}}
    lines = [text for text, _ in inside.fit([idle, idle, idle, stuck], 24)]
    assert "thread 'stuck'" in lines[0] and "level8" in "".join(lines) and len(lines) <= 24
    assert sum("thread 'idle'" in line for line in lines) == 3


def test_a_snapshot_names_the_thread_of_its_loop(loop, monitor):
    seen = []
    loop.call_soon(lambda: seen.append(monitor.snapshot()["thread"]))
    loop.run()
    assert seen == [threading.current_thread().name]


# Forks, and what it leaves alone


def test_each_worker_of_a_prefork_server_answers_for_itself(loop, monitor):
    def work():
        loop.reinit()
        loop.call_later(3600, nothing).name = f"worker {os.getpid()}"
        os.write(writer, b"x")
        loop.run()

    reader, writer = os.pipe()
    workers = [fork(work) for _ in range(2)]
    try:
        for _ in workers:
            assert is_readable(reader, WAIT)
            os.read(reader, 1)
        for pid in workers:
            (snapshot,) = ask(pid, SUMMARY)
            assert [row["name"] for row in snapshot["watchers"]] == [f"worker {pid}"]
        assert ask(os.getpid(), SUMMARY)[0]["watchers"] == []
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
            exit_code(pid)


def test_a_forked_child_does_not_keep_its_parents_socket(loop):
    before = open_fds()

    def child():
        assert open_fds() == before
        loop.close()

    with Monitor(loop):
        assert exit_code(fork(child)) == 0
        assert ask(os.getpid(), SUMMARY)


def test_it_makes_no_handler_necessary(loop):
    before = signal_state()["SigCgt"]
    with Monitor(loop):
        reactor.Signal(loop, signal.SIGTERM, nothing).start()
        ask(os.getpid(), SUMMARY)
        assert signal_state()["SigCgt"] == before


def test_an_idle_process_is_never_woken():
    def switches():
        statuses = Path(f"/proc/{child.pid}/task").glob("*/status")
        return [re.findall(r"State:\s+(\S)|ctxt_switches:\s+(\d+)", each.read_text()) for each in statuses]

    def is_undisturbed():
        before = switches()
        time.sleep(1.2)
        return switches() == before

    with service("import reactor; loop = reactor.Loop(); print(); loop.run(forever=True)") as child:
        ask(child.pid, SUMMARY)
        eventually(lambda: all(thread[0][0] == "S" for thread in switches()))
        time.sleep(0.05)
        eventually(is_undisturbed)


def test_stopping_leaves_no_descriptor_and_no_thread(loop):
    before = open_fds(), os.listdir("/proc/self/task")
    with Monitor(loop):
        stalled = client_of(os.getpid())
        ask(os.getpid(), SUMMARY)
    stalled.close()
    eventually(lambda: (open_fds(), os.listdir("/proc/self/task")) == before)
    with pytest.raises(ConnectionRefusedError):
        ask(os.getpid(), SUMMARY)
