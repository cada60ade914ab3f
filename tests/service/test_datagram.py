"""Whatever is not for loopback runs in a network of its own, which has nothing else."""

import ctypes
import fcntl
import socket
import struct

import pytest

from reactor.service import Datagram, Listener, connect
from tests import namespaces
from tests.helpers import WAIT, is_readable, nothing, run_until

_SET_FLAGS, _SET_ADDRESS, _ADD_ROUTE = 0x8914, 0x8916, 0x890B
_UP_WITH_MULTICAST = 0x1001


def client_for(host):
    try:
        client = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        with socket.socket(client.family, client.type) as probe:
            probe.bind(("::1" if ":" in host else "127.0.0.1", 0))
    except OSError:
        pytest.skip("this kernel has no IPv6")
    client.settimeout(WAIT)
    return client


def echo(datagram, data, sender):
    datagram.send(data, sender)


@pytest.fixture
def own_network():
    if not namespaces.enter(namespaces.NETWORK):
        pytest.skip("user namespaces are not allowed")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP_WITH_MULTICAST))


@pytest.fixture
def link_local(own_network, loop):
    def is_usable():
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("fe80::1", 0, 0, 1))
                probe.sendto(b"", probe.getsockname())
            except OSError:
                return False
            return is_readable(probe, 0.01)

    with client_for("::1") as control:
        address = socket.inet_pton(socket.AF_INET6, "fe80::1")
        fcntl.ioctl(control, _SET_ADDRESS, struct.pack("16sIi", address, 64, 1))
    while not is_usable():  # No event says when the kernel has finished with it.
        loop.run_once(0.005)


@pytest.mark.parametrize(
    ("bound", "asked"), [("", "127.0.0.1"), ("", "::1"), ("", "127.0.0.2"), ("0.0.0.0", "127.0.0.3")]
)
def test_it_answers_either_family_from_the_address_that_was_asked(own_network, loop, bound, asked):
    with client_for(asked) as client, Datagram(loop, (bound, 0), echo) as server:
        client.sendto(b"ping", (asked, server.address[1]))
        loop.run_once(WAIT)
        data, source = client.recvfrom(10)
        assert (data, source[:2]) == (b"ping", (asked, server.address[1]))


def test_late_replies_each_leave_from_their_own_address(own_network, loop):
    senders, hosts = [], ["127.0.0.2", "127.0.0.3"]
    with (
        client_for("127.0.0.1") as client,
        Datagram(loop, ("", 0), lambda *got: senders.append(got[2])) as server,
    ):
        for host in hosts:
            client.sendto(b"", (host, server.address[1]))
        run_until(loop, lambda: len(senders) == 2)
        for sender in senders:
            server.send(b"", sender)
        assert [client.recvfrom(1)[1][0] for _ in hosts] == hosts


def test_it_joins_the_group_that_it_is_given(own_network, loop):
    with socket.socket() as control:  # A default route through lo, as a struct rtentry.
        device = ctypes.create_string_buffer(b"lo")
        anywhere = struct.pack("H14x", socket.AF_INET)
        route = struct.pack(
            "L16s16s16sHhLPhPLLH6x", 0, *[anywhere] * 3, 1, 0, 0, 0, 0, ctypes.addressof(device), 0, 0, 0
        )
        fcntl.ioctl(control, _ADD_ROUTE, route)
    heard, group = [], ("239.7.7.7", 7000)
    with client_for(group[0]) as client, Datagram(loop, group, lambda *got: heard.append(got[1])):
        client.sendto(b"all", group)
        run_until(loop, lambda: heard)
    assert heard == [b"all"]


def test_a_group_that_cannot_be_joined_raises(own_network, loop):
    with pytest.raises(OSError, match=r"239\.7\.7\.7"):
        Datagram(loop, ("239.7.7.7", 7000), nothing)


def test_an_ipv6_group_is_joined_on_the_interface_of_its_scope(own_network, loop):
    with (
        client_for("::1"),
        Datagram(loop, ("ff02::77%lo", 0), nothing),
        open("/proc/self/net/igmp6") as groups,
    ):
        assert ["lo", "ff02" + "0" * 26 + "77"] in [line.split()[1:3] for line in groups]


@pytest.mark.parametrize("scoped", [lambda port: ("fe80::1%lo", port), lambda port: ("fe80::1", port, 0, 1)])
def test_a_scope_is_kept_everywhere(link_local, loop, scoped):
    heard = []
    with (
        Datagram(loop, scoped(0), echo) as server,
        Datagram(loop, ("", 0), lambda *got: heard.append(got[2])) as client,
    ):
        client.send(b"", scoped(server.address[1]))
        run_until(loop, lambda: heard)
        assert heard == [server.address]
        assert server.address[3] == 1
    with Listener(loop, scoped(0), lambda _, stream: stream.abort()) as listener:
        for address in (listener.address, scoped(listener.address[1])):
            connect(loop, address, lambda stream, error: heard.append(error or stream.abort()))
        run_until(loop, lambda: len(heard) == 3)
    assert heard[1:] == [None, None]


def test_a_pause_in_the_callback_holds_back_the_next_datagram(loop):
    heard = []
    with client_for("127.0.0.1") as client:
        server = Datagram(
            loop, ("127.0.0.1", 0), lambda server, data, _: (heard.append(data), server.pause())
        )
        for data in (b"1", b"2"):
            client.sendto(data, server.address)
    loop.run()
    assert heard == [b"1"]
    server.resume()
    loop.run()
    assert heard == [b"1", b"2"]
    server.close()
