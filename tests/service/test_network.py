import errno
import os
import resource
import socket
import threading

import pytest

from reactor import event, uloop
from reactor.service import Listener, connect, run_in_thread
from tests.helpers import exit_code, fork, nothing, open_fds, run_until

LOOPBACK = ("127.0.0.1", 0)


def echo(listener, stream):
    stream.read_chunks(lambda stream, data: stream.write(data))


def attempt(loop, address, **options):
    results = []
    connect(loop, address, lambda *result: results.append(result), **options)
    run_until(loop, lambda: results)
    return results[0]


def round_trip(loop, listener, address=None):
    replies = []
    stream, error = attempt(loop, address or listener.address)
    assert error is None
    stream.read_lines(lambda _, line: replies.append(line)).write(b"hello\n")
    run_until(loop, lambda: replies)
    stream.close()
    run_until(loop, lambda: not listener.connections)
    return replies == [b"hello\n"]


@pytest.mark.parametrize("kind", ["v4", "v6", "unix", "abstract", "adopted"])
def test_every_kind_of_address(loop, tmp_path, kind):
    if kind == "v6" and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this kernel has no IPv6")
    before = open_fds()
    address = {"v6": ("::1", 0), "unix": tmp_path / "s", "abstract": f"\0reactor-{os.getpid()}"}.get(
        kind, LOOPBACK
    )
    with Listener(
        loop, socket.create_server(address).detach() if kind == "adopted" else address, echo
    ) as listener:
        assert round_trip(loop, listener)
    assert open_fds() == before and not any(tmp_path.iterdir())


def test_it_works_from_the_other_apis():
    base = event.event_base_new(uloop.default.loop)
    with Listener(base.loop, LOOPBACK, lambda _, stream: (stream.close(), uloop.uloop_end())) as listener:
        connect(base.loop, listener.address, lambda stream, _: stream.close())
        assert event.event_base_dispatch(base) == 0
    uloop.uloop_done()


def test_a_name_is_resolved_off_the_loop_and_each_address_is_tried(loop, monkeypatch):
    getaddrinfo, threads = socket.getaddrinfo, []
    with Listener(loop, LOOPBACK, echo) as listener, socket.socket() as closed, full_listener() as silent:
        closed.bind(LOOPBACK)

        def resolve(host, port, flags, **options):
            if flags & socket.AI_NUMERICHOST:
                return getaddrinfo(host, port, flags=flags, **options)
            threads.append(threading.current_thread())
            addresses = [closed.getsockname(), silent.getsockname(), listener.address]
            return [getaddrinfo(*address, **options)[0] for address in addresses]

        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        stream, _ = attempt(loop, ("localhost", 1), timeout=1)
        assert stream.file.getpeername() == listener.address and threads != [threading.current_thread()]
        stream.close()
        run_until(loop, lambda: loop.run_once(0) == 0 and not listener.connections)


def full_listener(address=LOOPBACK, family=socket.AF_INET):
    sock = socket.create_server(address, family=family, backlog=0)
    with socket.socket(family) as filler:
        filler.connect(sock.getsockname())
    return sock


def test_failures_name_the_address_and_leave_nothing(loop, tmp_path):
    with (
        socket.socket() as closed,
        full_listener() as tcp,
        full_listener(f"{tmp_path}/s", socket.AF_UNIX) as unix,
    ):
        closed.bind(LOOPBACK)
        before = open_fds()
        for address, kind in [
            (closed.getsockname(), ConnectionRefusedError),
            (tcp.getsockname(), TimeoutError),
            (unix.getsockname(), TimeoutError),
            (f"{tmp_path}/missing", FileNotFoundError),
        ]:
            stream, error = attempt(loop, address, timeout=0.05 if kind is TimeoutError else 10)
            assert stream is None and isinstance(error, kind) and repr(address) in str(error)
        cancelled = connect(loop, tcp.getsockname(), pytest.fail)
        loop.run_once()
        cancelled.cancel()
        with pytest.raises(ValueError, match="port"):
            connect(loop, ("127.0.0.1", 70000), nothing)
        with pytest.raises(OSError, match=r"cannot listen on \('127.0.0.1'.*in use"):
            Listener(loop, tcp.getsockname(), echo)
        with pytest.raises(ValueError, match="not a listening socket"):
            Listener(loop, closed.fileno(), echo)
        assert (open_fds(), loop.describe()) == (before, [])


def test_reuse_port(loop):
    with Listener(loop, LOOPBACK, echo, reuse_port=True) as first:
        second = Listener(loop, first.address, echo, reuse_port=True)
    with second:
        assert round_trip(loop, second)


def test_clients_beyond_the_cap_wait_their_turn(loop):
    streams = []
    with Listener(loop, LOOPBACK, lambda _, stream: streams.append(stream), max_connections=2) as listener:
        for _ in range(3):
            socket.create_connection(listener.address).close()
        loop.run()
        assert len(streams) == listener.connections == 2
        streams[0].close()
        loop.run()
        assert (len(streams), listener.connections) == (3, 2)
    for stream in streams:
        stream.close()


def test_running_out_of_descriptors_gives_one_report_and_one_retry_timer(loop, caplog):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    streams = []
    with Listener(loop, LOOPBACK, lambda _, stream: streams.append(stream.close())) as listener:
        for _ in range(5):
            socket.create_connection(listener.address).close()
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        for _ in range(5):
            loop.run_once()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert [row.kind for row in loop.describe()] == ["Listener"]
        assert len(caplog.messages) == 1 and "Too many open files" in caplog.text
        run_until(loop, lambda: len(streams) == 5)


def test_only_a_stale_socket_file_is_replaced_and_only_its_own_is_removed(loop, tmp_path):
    path = tmp_path / "s"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="not a socket"):
        Listener(loop, path, echo)
    assert path.read_text() == "precious"
    path.unlink()
    socket.create_server(str(path), family=socket.AF_UNIX).close()
    with Listener(loop, path, echo) as first:
        assert pytest.raises(OSError, Listener, loop, path, echo).value.errno == errno.EADDRINUSE
        assert exit_code(fork(lambda: loop.close() or first.close())) == 0
        assert round_trip(loop, first)
        path.unlink()
        second = Listener(loop, path, echo)
    with second:
        assert round_trip(loop, second)
    assert not path.exists()


def test_a_blocking_function_reports_on_the_loop_which_waits_for_it(loop):
    results, release = [], threading.Event()

    def note(result, error):
        results.append((result, type(error), threading.current_thread()))

    run_in_thread(loop, release.wait, note)
    run_in_thread(loop, lambda: 1 / 0, lambda *outcome: (note(*outcome), release.set()))
    run_in_thread(loop, release.wait, note).cancel()
    loop.run()
    here = threading.current_thread()
    assert results == [(None, ZeroDivisionError, here), (True, type(None), here)]


def test_a_connection_whose_callback_raised_gives_up_its_place(loop):
    errors = []
    loop.error_handler = lambda _, error: errors.append(error)
    with Listener(loop, LOOPBACK, lambda _, stream: stream.write("text"), max_connections=1) as listener:
        for _ in range(3):
            socket.create_connection(listener.address).close()
        run_until(loop, lambda: len(errors) == 3 and not listener.connections)
    assert all("encode" in str(error) for error in errors)


def test_mistaken_addresses_and_timeouts_are_named(loop):
    pytest.raises(OSError, Listener, loop, 8080, echo).match(r"fd 8080.*\(host, port\)")
    pytest.raises(ValueError, Listener, loop, "127.0.0.1:80", echo).match(r"\(host, port\)")
    pytest.raises(TypeError, connect, loop, ["127.0.0.1", 80], nothing).match("a tuple")
    pytest.raises(TypeError, connect, loop, LOOPBACK, nothing, timeout="3").match("timeout must be")
    assert not loop.describe()
