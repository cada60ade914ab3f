"""A wrong argument gets an error that names it, and leaves no descriptor behind."""

import copy
import logging
import os
import socket

import pytest

from reactor.service import Datagram, Listener, Process, Stream, connect, systemd
from tests.certificates import contexts
from tests.helpers import nothing, open_fds, python, run_until

HERE = ("127.0.0.1", 0)
MISTAKES = {
    "negative or NaN": lambda loop: connect(loop, HERE, nothing, timeout=-1),
    "SSLContext": lambda loop: connect(loop, HERE, nothing, ssl=True),
    "a context for servers": lambda loop: connect(loop, HERE, nothing, ssl=contexts()[0]),
    "server_hostname needs ssl": lambda loop: connect(loop, HERE, nothing, server_hostname="localhost"),
    "needs server_hostname": lambda loop: connect(loop, "ours.sock", nothing, ssl=contexts()[1]),
    r"a tuple \(host, port\)": lambda loop: Listener(loop, (80,), nothing),
    "reuse_port is for TCP": lambda loop: Listener(loop, "ours.sock", nothing, reuse_port=True),
    "not for TCP": lambda loop: Listener(loop, HERE, nothing, mode=0o600),
    "from 0 to 0o777": lambda loop: Listener(loop, "ours.sock", nothing, mode=666),
    "the listener makes itself": lambda loop: Listener(loop, 0, nothing, mode=0o600),
    "the Datagram makes itself": lambda loop: Datagram(loop, HERE, nothing, mode=0o600),
    "it is closed": lambda loop: Stream(loop, -1),
    "name of a field": lambda loop: systemd.notify(ready=1),
    "text or an integer": lambda loop: systemd.notify(READY=True),
    "from 1 to 253": lambda loop: systemd.store_fds("none", []),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(loop, cause, tmp_path):
    os.chdir(tmp_path)
    before = open_fds()
    with pytest.raises((TypeError, ValueError), match=cause):
        MISTAKES[cause](loop)
    assert open_fds() == before and not os.listdir() and not loop.describe()


def test_a_socket_of_the_wrong_kind_is_left_open(loop):
    with socket.socket() as plain, pytest.raises(ValueError, match="is a stream socket"):
        try:
            Datagram(loop, plain.fileno(), nothing)
        finally:
            assert os.fstat(plain.fileno())
    with contexts()[1].wrap_socket(socket.socket(), server_hostname="localhost") as secure:
        with pytest.raises(ValueError, match="bypass the socket's TLS"):
            Stream(loop, secure)
        assert secure.fileno() >= 0


@pytest.mark.parametrize(
    ("data", "fds", "cause"),
    [(b"", [0], "at least one byte"), (b"x", [], "from 1 to"), (b"x", [0, 999], "cannot pass 999")],
)
def test_descriptors_that_cannot_be_sent_leave_the_stream_working(loop, data, fds, cause):
    near, far = socket.socketpair()
    with far, Stream(loop, near) as stream:
        before = open_fds()
        with pytest.raises((ValueError, OSError), match=cause):
            stream.send_fds(data, fds)
        stream.write(b"next")
        assert far.recv(9) == b"next" and open_fds() == before


def test_a_second_initialisation_is_refused(loop):
    near, far = socket.socketpair()
    with far, Stream(loop, near) as stream, Datagram(loop, HERE, nothing) as datagram:
        with pytest.raises(RuntimeError, match="only once"):
            stream.__init__(loop, far)
        with pytest.raises(RuntimeError, match="only once"):
            datagram.__init__(loop, HERE, nothing)
    assert datagram.closed


def test_only_a_terminal_can_be_resized(loop):
    exits = []
    process = Process(loop, ["true"], lambda *outcome: exits.append(outcome))
    with pytest.raises(ValueError, match="pty=True"):
        process.resize(24, 80)
    run_until(loop, lambda: exits)


def test_a_datagrams_error_is_logged_if_nothing_takes_it(loop, caplog):
    with Datagram(loop, HERE, nothing) as datagram, caplog.at_level(logging.WARNING, "reactor"):
        datagram.send(bytes(70_000), datagram.address)
        run_until(loop, lambda: caplog.text)
    assert "Message too long" in caplog.text


def test_a_senders_address_is_copied_as_a_plain_tuple(loop):
    senders = []
    with Datagram(loop, ("0.0.0.0", 0), lambda _, data, sender: senders.append(sender)) as datagram:
        datagram.send(b"x", address := ("127.0.0.1", datagram.address[1]))
        run_until(loop, lambda: senders)
    assert type(copy.deepcopy(senders[0])) is tuple and senders[0] == address


@pytest.mark.parametrize(("names", "cause"), [("a:b", "2 names for 1"), ("a", "fd 3, which is not open")])
def test_a_wrong_promise_of_systemds_is_named(names, cause):
    program = "import os; os.environ['LISTEN_PID'] = str(os.getpid())\n"
    program += "from reactor.service import systemd; systemd.listen_fds()"
    with pytest.raises(AssertionError, match=cause):
        python(program, env=os.environ | {"LISTEN_FDS": "1", "LISTEN_FDNAMES": names})
