import contextlib
import os
import socket
import ssl
import stat
import struct

import pytest

from reactor.service import Datagram, Listener, Stream
from tests.certificates import contexts
from tests.helpers import WAIT, run_until
from tests.service.test_network import LOOPBACK, attempt


def echo(listener, stream):
    stream.read_chunks(Stream.write)  # The compiled method is itself the callback.


@pytest.mark.parametrize("family", ["udp", "unix"])
def test_datagrams_keep_their_bounds_even_when_empty(loop, tmp_path, family):
    seen = []
    here, there = (LOOPBACK, LOOPBACK) if family == "udp" else (tmp_path / "a", tmp_path / "b")
    with (
        Datagram(loop, here, Datagram.send) as server,
        Datagram(loop, there, lambda _, *d: seen.append(d)) as us,
    ):
        for data in (b"", bytearray(b"two"), b"x" * 60_000):
            assert us.send(data, server.address)
        run_until(loop, lambda: len(seen) == 3)
    assert seen == [(data, server.address) for data in (b"", b"two", b"x" * 60_000)]
    assert not os.listdir(tmp_path)


def test_the_send_queue_is_bounded_and_keeps_its_order(loop):
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    seen, sent = [], 0
    with Datagram(loop, ours, print, send_limit=10_000) as sender:
        while sender.send(b"%1000d" % sent):
            sent += 1
        assert 9000 < sender.unsent < 10_100
        with Datagram(loop, theirs, lambda _, data, __: seen.append(int(data))):
            run_until(loop, lambda: len(seen) == sent)
    assert seen == list(range(sent))


@pytest.mark.parametrize("interruption", ["none", "stop", "close", "call_soon"])
def test_datagrams_from_many_senders_share_a_turn_until_a_callback_wants_it_over(loop, interruption):
    seen = []

    def on_datagram(server, data, sender):
        seen.append(data)
        actions = {"stop": loop.stop, "close": server.close, "call_soon": lambda: loop.call_soon(int)}
        actions.get(interruption, int)()

    with Datagram(loop, LOOPBACK, on_datagram) as server, contextlib.ExitStack() as senders:
        for _ in range(40):
            senders.enter_context(socket.socket(type=socket.SOCK_DGRAM)).sendto(b"x", server.address)
        loop.run_once(WAIT)
    assert len(seen) == (32 if interruption == "none" else 1)


def test_a_datagram_on_netlink(loop):
    get_links, request_a_dump, new_link, seen = 18, 0x301, 16, []
    with Datagram(
        loop, socket.socket(socket.AF_NETLINK, socket.SOCK_RAW), lambda _, d, __: seen.append(d)
    ) as link:
        link.send(struct.pack("IHHII16x", 32, get_links, request_a_dump, 1, 0), (0, 0))
        run_until(loop, lambda: seen)
    assert struct.unpack_from("IH", seen[0])[1] == new_link


def test_a_bad_datagram_is_named_and_the_next_goes_out(loop):
    seen = []
    with Datagram(
        loop, LOOPBACK, lambda _, d, __: seen.append(d), on_error=lambda _, e: seen.append(str(e))
    ) as us:
        for to, cause in [(None, "not connected"), (("localhost", 9), "numeric host")]:
            with pytest.raises(ValueError, match=cause):
                us.send(b"x", to)
        us.send(bytes(70_000), us.address)
        us.send(b"fine", us.address)
        run_until(loop, lambda: len(seen) == 2)
    assert b"fine" in seen and any("too" in str(each) for each in seen)


def test_tls_is_verified_as_the_context_says(loop):
    (server, client), seen = contexts(), []
    with Listener(loop, LOOPBACK, echo, ssl=server) as listener:
        stream, _ = attempt(loop, listener.address, ssl=client, server_hostname="localhost")
        stream.read_exactly(300_000, lambda _, data: seen.append(data)).write(b"x" * 300_000)
        run_until(loop, lambda: seen)
        assert seen == [b"x" * 300_000] and stream.ssl_object.getpeercert()
        stream.close()
        for options in (
            {"ssl": client, "server_hostname": "other.test"},
            {"ssl": ssl.create_default_context()},
        ):
            assert isinstance(attempt(loop, listener.address, **options)[1], ssl.SSLCertVerificationError)
        run_until(loop, lambda: not listener.connections)


def test_a_silent_peer_meets_the_handshake_limit(loop):
    server, client = contexts()
    with socket.create_server(LOOPBACK) as mute:
        assert isinstance(
            attempt(loop, mute.getsockname(), ssl=client, handshake_timeout=0.01)[1], TimeoutError
        )
        assert isinstance(attempt(loop, mute.getsockname(), ssl=client, timeout=0.01)[1], TimeoutError)
    with Listener(loop, LOOPBACK, echo, ssl=server, handshake_timeout=0.01) as listener:
        stream, _ = attempt(loop, listener.address)
        stream.read_chunks(print)
        run_until(loop, lambda: stream.closed)
        assert not listener.connections


@pytest.mark.parametrize("second", ["answers", "refuses"])
def test_addresses_race_and_a_slow_one_stays_in_the_race(loop, monkeypatch, second):
    def lookup(host, port, flags, **_):
        if flags & socket.AI_NUMERICHOST:
            raise socket.gaierror
        return [(socket.AF_INET, 0, 0, "", sock.getsockname()) for sock in (slow, other)]

    slow = socket.create_server(LOOPBACK, backlog=0)
    with slow, socket.create_connection(slow.getsockname()), socket.socket() as other:
        other.bind(LOOPBACK)
        other.listen() if second == "answers" else loop.call_later(0.4, lambda: slow.accept()[0].close())
        monkeypatch.setattr(socket, "getaddrinfo", lookup)
        stream, error = attempt(loop, ("twins", 1))
        winner = other if second == "answers" else slow
        with winner.accept()[0] as accepted:
            stream.write(b"x")
            assert error is None and accepted.recv(1) == b"x"
        stream.abort()


def test_a_listener_has_every_address_pauses_and_closes_its_connections(loop):
    closed = []
    with Listener(loop, ("", 0), echo) as listener:
        assert len({address[1] for address in listener.addresses}) == 1
        listener.pause()
        hosts = ["::1" if ":" in host else "127.0.0.1" for host, *_ in listener.addresses]
        clients = [socket.create_connection((host, listener.address[1])) for host in hosts]
        loop.run_once(0)
        assert not listener.connections
        listener.resume()
        run_until(loop, lambda: listener.connections == len(clients))
        listener.close_connections(5, closed.append)
        run_until(loop, lambda: closed)
    for client in clients:
        with client:
            assert client.recv(1) == b""


def test_a_unix_socket_has_a_mode_credentials_and_descriptors(loop, tmp_path, ready_pipe):
    seen = []

    def on_connection(listener, stream):
        seen.append(stream.peer_credentials)
        stream.receive_fds(lambda _, fds: seen.append(os.read(fds[0], 1))).read_chunks(
            lambda _, d: seen.append(d)
        )

    with Listener(loop, tmp_path / "s", on_connection, mode=0o640) as listener:
        assert stat.S_IMODE((tmp_path / "s").stat().st_mode) == 0o640
        stream, _ = attempt(loop, listener.address)
        stream.send_fds(b"here", [ready_pipe()])
        stream.close()
        loop.run_once()
        run_until(loop, lambda: len(seen) == 3 and not listener.connections)
    assert seen == [(os.getpid(), os.getuid(), os.getgid()), b"x", b"here"]


def test_a_unix_peer_that_does_not_read_holds_nobody_up_and_costs_no_spin(loop, tmp_path):
    seen, deaf = [], socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    deaf.bind(str(tmp_path / "deaf"))
    with deaf, Datagram(loop, tmp_path / "us", lambda _, data, __: seen.append(data), send_limit=100) as us:
        while not us.unsent:
            us.send(b"x", tmp_path / "deaf")
        assert us.send(bytes(200), us.address)
        loop.call_later(0.1, loop.stop)
        loop.run()
        assert seen == [bytes(200)] and loop.stats.turns < 50
        with Datagram(loop, deaf, lambda *_: None):
            run_until(loop, lambda: not us.unsent)
