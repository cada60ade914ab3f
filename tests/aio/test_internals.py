"""What reactor/aio/_internals.py assumes about asyncio's private names. A new Python fails here first."""

import ast
import asyncio
import inspect
import socket
import ssl
import subprocess
import textwrap
from asyncio import base_events, format_helpers, selector_events
from pathlib import Path

import pytest

from tests.helpers import ROOT

LOOP = asyncio.SelectorEventLoop
TLS_TIMEOUTS = "ssl_handshake_timeout ssl_shutdown_timeout"

# The parameters that each has, before any optional ones that we do not pass on.
FUNCTIONS = [
    (LOOP, "_add_reader", "self fd callback args"),
    (LOOP, "_add_writer", "self fd callback args"),
    (LOOP, "_remove_reader", "self fd"),
    (LOOP, "_remove_writer", "self fd"),
    (LOOP, "_make_self_pipe", "self"),
    (LOOP, "_close_self_pipe", "self"),
    (LOOP, "_run_once", "self"),
    (LOOP, "_check_callback", "self callback method"),
    (LOOP, "_check_closed", "self"),
    (LOOP, "_check_signal", "self sig"),
    (LOOP, "_check_thread", "self"),
    (LOOP, "_ensure_fd_no_transport", "self fd"),
    (LOOP, "_make_socket_transport", "self sock protocol waiter"),
    (LOOP, "_make_ssl_transport", "self rawsock protocol sslcontext waiter server_side server_hostname"),
    (LOOP, "_make_datagram_transport", "self sock protocol address waiter"),
    (LOOP, "_make_subprocess_transport", "self protocol args shell stdin stdout stderr bufsize"),
    (LOOP, "_start_serving", f"self protocol_factory sock sslcontext server backlog {TLS_TIMEOUTS}"),
    (LOOP, "_stop_serving", "self sock"),
    (LOOP, "_sendfile_native", "self transp file offset count"),
    (LOOP, "_sendfile_fallback", "self transp file offset count"),
    (base_events.Server, "_attach", "self"),
    (base_events.Server, "_detach", "self"),
    (asyncio.Handle, "_run", "self"),
    (asyncio.Runner, "_on_sigint", "self signum frame main_task"),
    (LOOP, "_connect_sock", "self"),
    (LOOP, "_create_connection_transport", "self"),
    (asyncio.events, "_set_running_loop", "loop"),
    (base_events, "_format_handle", "handle"),
    (format_helpers, "_format_callback_source", "func args"),
    (subprocess.Popen, "_execute_child", "self"),
    (subprocess.Popen, "_get_handles", "self"),
]
FIELDS = {
    LOOP: "_closed _current_handle _debug _stopping _task_factory",
    asyncio.Task: "_source_traceback _callbacks",
    asyncio.Event: "_waiters",
    selector_events._SelectorSocketTransport: "_sendfile_compatible _start_tls_compatible",
    subprocess.Popen: "_child_created",
    asyncio.StreamReader: "_buffer",
    asyncio.StreamReaderProtocol: "_stream_reader",
}
CLASSES = {"_SendfileMode"}
OUR_OWN = {"_transport"}  # asyncio has something else of that name.


def private_names(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {name for name in names if name.startswith("_") and not name.endswith("_")}


def test_the_transport_classes_exist():
    assert asyncio.constants._SendfileMode, f"asyncio has lost one of {CLASSES}"


@pytest.mark.parametrize(("owner", "name", "parameters"), FUNCTIONS, ids=[row[1] for row in FUNCTIONS])
def test_a_private_function_is_as_assumed(owner, name, parameters):
    assert hasattr(owner, name), f"{owner.__name__} has lost {name}"
    expected, actual = parameters.split(), list(inspect.signature(getattr(owner, name)).parameters)
    assert actual[: len(expected)] == expected, f"the parameters of {owner.__name__}.{name} have changed"


def test_private_fields_are_as_assumed():
    async def instances():
        loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
        stream, _ = await loop.create_connection(asyncio.Protocol, sock=near)
        child, _ = await loop.subprocess_exec(asyncio.SubprocessProtocol, "true")
        reader = asyncio.StreamReader()
        others = asyncio.StreamReaderProtocol(reader), asyncio.current_task(), asyncio.Event()
        for instance in (loop, stream, child._proc, reader, *others):
            lost = [name for name in FIELDS[type(instance)].split() if not hasattr(instance, name)]
            assert not lost, f"{type(instance).__name__} has lost {lost}"
        stream.close()
        far.close()
        await child._wait()
        child.close()

    asyncio.run(instances())


def test_an_ssl_object_only_passes_reads_and_writes_on():
    """The wire calls `_sslobj` itself, which is right only while these methods do nothing else."""
    for method in (ssl.SSLObject.read, ssl.SSLObject.write):
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
        calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        assert calls == {f"self._sslobj.{method.__name__}"}


def test_the_lists_above_are_complete():
    theirs = set().union(*map(private_names, Path(asyncio.__file__).parent.glob("*.py")))
    listed = {name for _, name, _ in FUNCTIONS} | set(" ".join(FIELDS.values()).split()) | CLASSES | OUR_OWN
    assert private_names(ROOT / "reactor/aio/_internals.py") & theirs <= listed


def test_no_other_module_reaches_into_asyncio():
    """They import only the package, and so could name a private thing only through it."""
    for path in set((ROOT / "reactor").rglob("*.py")) - {ROOT / "reactor/aio/_internals.py"}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("asyncio"), path
            elif isinstance(node, ast.Attribute) and ast.unparse(node).startswith("asyncio."):
                assert "._" not in ast.unparse(node), path
