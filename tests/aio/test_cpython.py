"""CPython's own tests of an event loop, imported from the interpreter and run on ours."""

import asyncio
import importlib
import unittest
import warnings

import pytest

from reactor import aio

pytest.importorskip("test.test_asyncio.utils", reason="this Python ships without test.test_asyncio")

# Tests that only inspect the stock loop's internals.
SKIPPED = {
    "test_internal_fds": "it inspects the self-pipe, and the engine has an eventfd instead",
    "test_flush_before_shutdown": "it drives asyncio's own SSLProtocol",
    "test_remote_shutdown_receives_trailing_data": "it fills the private backlog of asyncio's SSLProtocol",
}

pytestmark = pytest.mark.time_limit(120)


def cpython(module, *names):
    """The named classes that this version has."""
    found = importlib.import_module(f"test.test_asyncio.{module}")
    return [getattr(found, name) for name in names if hasattr(found, name)]


@pytest.fixture(autouse=True)
def every_new_loop_is_ours(request, monkeypatch):
    if request.node.name in SKIPPED:
        pytest.skip(SKIPPED[request.node.name])
    warnings.simplefilter("default")  # As in CPython's own runs.
    for module in (asyncio, asyncio.events):
        monkeypatch.setattr(module, "new_event_loop", aio.new_event_loop)


(_Base,) = cpython("utils", "TestCase")


class OnOurLoop:
    def create_event_loop(self):
        return aio.new_event_loop()


class TestEvents(OnOurLoop, *cpython("test_events", "EventLoopTestsMixin", "SubprocessTestsMixin"), _Base):
    pass


class TestSubprocesses(*cpython("test_subprocess", "SubprocessMixin"), _Base):
    def setUp(self):
        super().setUp()
        self.loop = aio.new_event_loop()
        self.set_event_loop(self.loop)


class TestSockets(OnOurLoop, *cpython("test_sock_lowlevel", "BaseSockTestsMixin"), _Base):
    pass


class TestSendfile(OnOurLoop, *cpython("test_sendfile", "SendfileTestsBase"), _Base):
    pass


class TestStreams(*cpython("test_streams", "StreamTests")):
    pass


class TestTls(*cpython("test_ssl", "TestSSL")):
    pass


class TestStartTls(*cpython("test_sslproto", "SelectorStartTLSTests")):
    new_loop = OnOurLoop.create_event_loop


class TestBufferedProtocols(*cpython("test_buffered_proto", "BufferedProtocolSelectorTests")):
    new_loop = OnOurLoop.create_event_loop


class TestStartServer(*cpython("test_server", "SelectorStartServerTests")):
    new_loop = OnOurLoop.create_event_loop


class TestServers(
    *cpython("test_server", "TestServer2", "UnixServerCleanupTests"), unittest.IsolatedAsyncioTestCase
):
    pass


class TestContexts(*cpython("test_context", "DecimalContextTest")):
    pass
