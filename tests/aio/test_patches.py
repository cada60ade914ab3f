"""Tracers and tests patch the standard library. No shortcut of ours may go around a patch."""

import asyncio
import functools
import inspect
import os
import socket
import subprocess
import sys
import types
from unittest import mock

import pytest

from reactor import aio
from reactor.aio._patches import Skipped
from tests.helpers import python


def by_replacing(owner, name, heard):
    """As Sentry does."""
    plain = getattr(owner, name)

    @functools.wraps(plain, updated=())
    def wrapper(*arguments, **options):
        heard.append(name)
        return plain(*arguments, **options)

    setattr(owner, name, wrapper)


def by_proxy(owner, name, heard):
    """As wrapt does, for OpenTelemetry: the proxy even claims to be a function."""
    plain = getattr(owner, name)

    class Proxy:
        __class__ = property(lambda _: type(plain))

        def __getattr__(self, attribute):
            return getattr(plain, attribute)

        def __get__(self, instance, _):
            return self if instance is None else functools.partial(self, instance)

        def __call__(self, *arguments, **options):
            heard.append(name)
            return plain(*arguments, **options)

    setattr(owner, name, Proxy())


def by_new_code(owner, name, heard):
    """As ddtrace does: the function stays, and its code calls a wrapper that is one of its constants."""
    function = getattr(owner, name)
    if type(function) is not types.FunctionType:
        return by_replacing(owner, name, heard)
    plain = types.FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    plain.__kwdefaults__ = function.__kwdefaults__

    def wrapper(*arguments, **options):
        heard.append(name)
        return plain(*arguments, **options)

    def calling(*arguments, **options):
        return "wrapper".__call__(*arguments, **options)

    async def awaiting(*arguments, **options):
        return await "wrapper".__call__(*arguments, **options)

    code = (awaiting if inspect.iscoroutinefunction(function) else calling).__code__
    constants = tuple(wrapper if each == "wrapper" else each for each in code.co_consts)
    function.__code__ = code.replace(
        co_consts=constants, co_name=name, co_filename=plain.__code__.co_filename
    )


async def connect():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        with listener.accept()[0] as far:
            writer.write(b"out")
            os.write(far.fileno(), os.read(far.fileno(), 9))
            assert await reader.read(9) == b"out"
        writer.close()


async def use_sockets():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as near:
        listener.setblocking(False), near.setblocking(False)
        await loop.sock_connect(near, listener.getsockname())
        with (await loop.sock_accept(listener))[0] as far:
            loop.call_soon(os.write, far.fileno(), b"late")
            assert await loop.sock_recv(near, 9) == b"late"
            await loop.sock_sendall(near, b"out")
            assert os.read(far.fileno(), 9) == b"out"


async def use_datagrams():
    loop, received = asyncio.get_running_loop(), asyncio.Queue()

    class Collecting(asyncio.DatagramProtocol):
        def datagram_received(self, data, _):
            received.put_nowait(data)

    server, _ = await loop.create_datagram_endpoint(Collecting, ("127.0.0.1", 0))
    address = server.get_extra_info("sockname")
    client, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, remote_addr=address)
    client.sendto(b"connected")
    server.sendto(b"addressed", address)
    assert {await received.get(), await received.get()} == {b"connected", b"addressed"}
    client.close(), server.close()


async def spawn():
    child = await asyncio.create_subprocess_shell("cat; exit 7", stdin=-1, stdout=-1)
    assert (await child.communicate(b"x"), child.returncode) == ((b"x", None), 7)


async def look_up():
    assert await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80)


async def make_task():
    assert await asyncio.create_task(asyncio.sleep(0.001, "result")) == "result"


BASE, SELECTOR = asyncio.BaseEventLoop, asyncio.selector_events.BaseSelectorEventLoop
CASES = [
    (BASE, "create_task", make_task),
    (BASE, "create_future", make_task),
    (asyncio.SelectorEventLoop, "create_future", make_task),
    (aio.EventLoop, "call_at", make_task),
    *[(socket.socket, name, use_datagrams) for name in ("recvfrom", "send", "sendto")],
    (BASE, "getaddrinfo", look_up),
    (BASE, "create_connection", connect),
    (BASE, "connect_read_pipe", spawn),
    (BASE, "connect_write_pipe", spawn),
    (SELECTOR, "sock_connect", connect),
    (aio.EventLoop, "sock_connect", connect),
    *[(SELECTOR, f"sock_{name}", use_sockets) for name in ("accept", "recv", "sendall")],
    *[(socket.socket, name, use) for name in ("connect", "recv", "send") for use in (connect, use_sockets)],
    (subprocess.Popen, "__init__", spawn),
    (subprocess.Popen, "_execute_child", spawn),
]


@pytest.mark.parametrize(
    ("owner", "name", "use"),
    CASES,
    ids=[f"{owner.__name__}.{name}-{use.__name__}" for owner, name, use in CASES],
)
def test_a_patch_is_called(owner, name, use):
    aio.run(use())  # The shortcut has been taken before.
    for patch in (by_new_code, by_replacing, by_proxy):
        plain, heard = getattr(owner, name), []
        code = getattr(plain, "__code__", None)
        patch(owner, name, heard)
        aio.run(use())
        assert heard, patch.__name__
        setattr(owner, name, plain)
        if type(plain) is types.FunctionType:
            plain.__code__ = code


def test_a_patch_of_one_loops_call_at_hears_of_a_sleep():
    async def main():
        loop = asyncio.get_running_loop()
        with mock.patch.object(loop, "call_at", wraps=loop.call_at) as call_at:
            await asyncio.sleep(0.001)
        return call_at.call_count

    assert aio.run(main()) == asyncio.run(main()) == 1


def test_looking_for_a_patch_is_no_audited_event():
    async def main():
        loop, events = asyncio.get_running_loop(), []
        loop.create_future()
        sys.addaudithook(lambda name, _: events.append(name))
        loop.create_future()
        return events.copy()

    assert aio.run(main()) == []


def test_the_shortcut_is_taken_before_a_patch_and_after_it():
    skipped = Skipped(subprocess.Popen, "__init__")
    with mock.patch.object(subprocess.Popen, "__init__"):
        assert not skipped.is_untouched()
    assert skipped.is_untouched()

    async def main():
        loop = asyncio.get_running_loop()
        ours = [getattr(loop, name).__func__.__module__ for name in ("create_connection", "sock_recv")]
        transport, _ = await loop.subprocess_exec(asyncio.SubprocessProtocol, "true")
        popen = transport.get_extra_info("subprocess")
        await transport._wait()
        transport.close()
        return [*ours, type(popen).__module__]

    assert aio.run(main()) == ["reactor.aio._network", "reactor.aio._sockets", "reactor.aio._internals"]


@pytest.mark.parametrize(
    "patch",
    [
        "mock.patch('subprocess.Popen', side_effect=PermissionError)",
        "mock.patch('subprocess.Popen', forbid)",
        "mock.patch('subprocess.Popen.__init__', forbid)",
        "mock.patch('socket.socket', forbid)",
        "mock.patch('socket.socket.connect', forbid)",
    ],
)
def test_a_patch_that_is_older_than_the_import_is_obeyed_and_can_be_undone(patch):
    program = f"""
        import asyncio, socket
        from unittest import mock
        def forbid(*arguments, **options):
            raise PermissionError
        listener = socket.create_server(("127.0.0.1", 0))
        async def main():
            try:
                await (await asyncio.create_subprocess_exec("true")).wait()
                (await asyncio.open_connection(*listener.getsockname()))[1].close()
                print("allowed")
            except PermissionError:
                print("forbidden")
        with {patch}:
            import reactor.aio, reactor.service.aio, reactor.event, reactor.uloop, reactor.monitor
            reactor.aio.run(main())
        reactor.aio.run(main())
    """
    assert python(program) == "forbidden\nallowed\n"


def test_it_imports_when_popen_has_been_replaced_for_good():
    program = """
        import asyncio, gc, subprocess
        subprocess.Popen = lambda *_, **__: 1 / 0
        gc.collect()
        import reactor.aio
        reactor.aio.run(asyncio.create_subprocess_exec("true"))
    """
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        python(program)
