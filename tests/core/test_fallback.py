import errno
import os
import socket
from signal import SIGTERM

import pytest

from reactor import Child, Loop
from reactor._core import descriptors
from tests.core.test_signals import send, watch
from tests.helpers import fork, open_fds, run_until
from tests.seccomp import refuse


def socket_families(fds):
    for fd in fds:
        if os.readlink(f"/proc/self/fd/{fd}").startswith("socket"):
            with socket.socket(fileno=os.dup(int(fd))) as sock:
                yield sock.family


@pytest.mark.parametrize("family", [socket.AF_UNIX, socket.AF_INET])
@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
@pytest.mark.parametrize("asked", ["signalfd", "signalfd-guarded"])
def test_a_socket_pair_takes_over_where_signalfd_is_refused(asked, code, family):
    refuse("signalfd", "signalfd4", code=code)
    if family == socket.AF_INET:
        if os.uname().machine == "i686":
            pytest.skip("seccomp cannot see the arguments of i386's socketcall")
        refuse("socket", "socketpair", first_argument=socket.AF_UNIX, code=errno.EAFNOSUPPORT)
    before, codes = open_fds(), []
    with Loop(asked) as loop:
        assert loop.signals == "socketpair"
        assert list(socket_families(open_fds() - before)) == [family, family]
        infos = watch(loop, SIGTERM)
        Child(loop, fork(lambda: 3), lambda _, code: codes.append(code)).start()
        send(SIGTERM)
        run_until(loop, lambda: infos and codes == [3])


def test_signalfd_only_does_not_fall_back():
    refuse("signalfd", "signalfd4")
    with pytest.raises(PermissionError, match="cannot create a signalfd"):
        Loop("signalfd-only")


def test_the_loopback_pair_refuses_a_stranger(monkeypatch):
    create_server = socket.create_server

    def with_a_stranger_first(*arguments, **options):
        listener = create_server(*arguments, **options)
        socket.create_connection(listener.getsockname()).close()
        return listener

    monkeypatch.setattr(socket, "create_server", with_a_stranger_first)
    before = open_fds()
    with pytest.raises(ConnectionAbortedError, match="in place of our own"):
        descriptors.loopback_pair()
    assert open_fds() == before
