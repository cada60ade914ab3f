"""What the kernel and systemd limit on a Unix socket."""

import contextlib
import os
import resource
import socket

import pytest

from reactor.service import Stream, systemd
from tests.helpers import nothing, open_fds, run_until

_SO_PASSPIDFD = 76


def test_descriptors_wait_while_too_many_are_in_flight(loop, request):
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    if os.geteuid() == 0:  # Root has no such limit.
        os.seteuid(65534)
        request.addfinalizer(lambda: os.seteuid(0))
    got, (near, far) = [], socket.socketpair()
    with Stream(loop, near) as sender, Stream(loop, far) as receiver, open(os.devnull) as file:
        for _ in range(13):
            sender.send_fds(b"x", [file.fileno()] * 10)
        assert sender.unsent
        receiver.receive_fds(lambda _, fds: got.extend(map(os.close, fds))).read_chunks(nothing)
        run_until(loop, lambda: len(got) == 130)


def test_the_senders_pidfd_is_not_leaked(loop):
    got, (near, far) = [], socket.socketpair()
    with far, Stream(loop, near) as stream:
        with contextlib.suppress(OSError):  # Before Linux 6.5 there is none to leak.
            near.setsockopt(socket.SOL_SOCKET, _SO_PASSPIDFD, 1)
        stream.receive_fds(nothing).read_chunks(lambda _, data: got.append(data))
        before = open_fds()
        far.send(b"x")
        run_until(loop, lambda: got)
        assert open_fds() == before


def test_a_notification_fits_what_systemd_reads(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + manager.getsockname()[1:].decode())
        assert systemd.notify(STATUS="\N{EURO SIGN}" * 2000, READY=1)
        message = manager.recv(65536)
        assert 4090 < len(message) <= 4096
        assert message.decode().endswith("\N{EURO SIGN}\nREADY=1")
        with pytest.raises(ValueError, match="4096"):
            systemd.notify(X_MINE="x" * 5000)
