"""The manual's fragments run as they are printed. Each test supplies the names that one leaves open."""

import asyncio
import ctypes
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import tomllib
from datetime import UTC, datetime

import prometheus_client
import pytest
from packaging.requirements import Requirement

import reactor
from reactor import aio, embed, service, testing
from reactor.monitor import Monitor
from tests.certificates import contexts, issued
from tests.embed.compiler import compile_library, config
from tests.helpers import ROOT, load_or_skip, nothing, output_of, run_until

RUN_ELSEWHERE = {"asyncio.md", "testing.md", "tutorial.md"}
SNIPPETS = {
    f"{page.stem}-{number}": text
    for page in (ROOT / "docs").glob("*.md")
    if page.name not in RUN_ELSEWHERE
    for number, text in enumerate(re.findall(r"```py\n(.*?)```", page.read_text(), re.DOTALL), 1)
}
MODULES = {each.__name__: each for each in (asyncio, ctypes, prometheus_client, reactor, signal, ssl)}


@pytest.fixture
def run(request, loop, tmp_path):
    """Runs the fragment that the test is named for, after replacing what would reach beyond the test."""
    os.chdir(tmp_path)

    def run(replacements=(), **names):
        text = SNIPPETS["-".join(request.node.name.split("_")[1:3])]
        for old, new in dict(replacements).items():
            assert old in text
            text = text.replace(old, str(new))
        scope = MODULES | vars(service) | {"loop": loop, "datetime": datetime} | names
        exec(text, scope)
        return scope

    return run


def test_every_fragment_has_a_test():
    assert set(SNIPPETS) == {
        "-".join(name.split("_")[1:3]) for name in globals() if re.match(r"test_[a-z]+_\d", name)
    }


def test_adopting_1_falls_back_to_asyncio(run):
    assert run()["run"] is aio.run
    sys.platform = "darwin"
    assert run()["run"] is asyncio.run
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/adopting.md").read_text(), re.DOTALL)
    marker = Requirement(*tomllib.loads(text)["dependencies"]).marker
    assert [marker.evaluate({"sys_platform": each}) for each in ("linux", "darwin")] == [True, False]


# Like the real module, it adds its socket without calling uloop_init.
UBUS_IN_C = """
#include <libubox/uloop.h>
static struct uloop_fd bus;
int add(int fd, uloop_fd_handler handler)
{ bus.fd = fd; bus.cb = handler; return uloop_fd_add(&bus, ULOOP_READ); }
"""
UBUS = """
import ctypes, types
BLOBMSG_TYPE_STRING, library, methods = 3, ctypes.CDLL("./libbus.so"), {}
@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint)
def on_call(*_):
    request = types.SimpleNamespace(reply=lambda it: print(it, flush=True))
    methods["hello"]["method"](request, {"name": input()})
def connect(path):
    assert library.add(0, on_call) == 0
def add(name, new):
    methods.update(new)
"""


def test_embedding_1_answers_a_stand_in_for_ubus(tmp_path):
    (tmp_path / "ubus.py").write_text(UBUS)
    (tmp_path / "bus.c").write_text(UBUS_IN_C)
    compile_library(tmp_path / "bus.c", tmp_path / "libbus.so", *config("--cflags"))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", SNIPPETS["embedding-1"]], cwd=tmp_path, bufsize=0, **pipes
    ) as program:
        program.stdin.write(b"you\n")
        answer = program.stdout.readline()
        program.terminate()
        assert (program.stderr.read(), answer) == (b"", b"{'greeting': 'hello, you'}\n")
    assert program.returncode == -signal.SIGTERM


def test_embedding_2_serves_the_loop_from_asyncios(run, loop):
    async def main():
        run()
        loop.call_later(0.001, (fired := asyncio.Event()).set)
        return await fired.wait()

    assert asyncio.run(main())


def test_embedding_3_starts_both_guests(run, loop):
    load_or_skip("libevent_pthreads-2.1.so.7"), load_or_skip("libglib-2.0.so.0")
    run()
    loop.run_once(0)
    assert {row.name for row in loop.describe()} == {embed.LibeventGuest.__name__, embed.GlibGuest.__name__}


def test_files_1_reloads(run, loop, tmp_path):
    run({"/etc/": ""}, reload=lambda: reloads.append(1))
    reloads = []
    (tmp_path / "mine.toml").touch()
    run_until(loop, lambda: reloads)
    assert reloads == [1]


def test_files_2_reports_what_is_there(run, loop, tmp_path):
    (tmp_path / "spool").mkdir()
    (tmp_path / "spool/old").touch()
    run(print=(changes := []).extend)
    run_until(loop, lambda: changes)
    assert changes[0] == ("created", "old")


def test_monitor_1_is_scraped(run):
    run(Monitor=Monitor)
    assert b"reactor_" in prometheus_client.generate_latest()


def test_reference_1_names_and_stops_a_watcher(run):
    with socket.socket() as sock:
        reader = run(sock=sock)["reader"]
    assert (reader.name, reader.active) == ("control socket", False)


def test_reference_2_runs_make(run, loop, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/Makefile").write_text("all:\n")
    said = []
    run({'"build"': os.getuid()}, print=lambda *words: said.extend(words))
    loop.run()
    assert said[0] == 0 and said[1].ru_maxrss > 0


def test_service_1_connects_over_tls(run, loop):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = placeholder.getsockname()
    issued()[0].cert_pem.write_to_path("authority.pem")
    os.environ["SSL_CERT_FILE"], outcomes = "authority.pem", []
    callbacks = {"on_connection": nothing, "on_connect": lambda *outcome: outcomes.extend(outcome)}
    run({'("", 8443)': address, '("example.org", 443)': address}, server_context=contexts()[0], **callbacks)
    run_until(loop, lambda: outcomes)
    assert outcomes[1] is None and outcomes[0].ssl_object.version()


def test_service_2_echoes(run, loop):
    with run({", 7)": ", 0)"})["echo"] as echo, socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(b"ping", echo.address)
        loop.run_once()
        assert client.recv(9) == b"ping"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change the user")
def test_service_3_has_a_shell_on_a_terminal(run, loop):
    output = bytearray()
    shell = run(on_exit=nothing, on_output=lambda _, data: output.extend(data))["shell"]
    run_until(loop, lambda: b"24 80" in output)
    shell.terminate()
    loop.run()
    assert shell.returncode is not None


def test_service_4_runs_three_builds(run, loop, tmp_path):
    (tmp_path / "Makefile").write_text("docs test lint:\n")
    run(print=(said := []).append)
    loop.run()
    assert said == [False] * 3


def test_service_5_waits_for_the_new_year(run, loop):
    with testing.virtual_time(loop, start=datetime(2029, 12, 1, tzinfo=UTC)) as clock:
        run(print=(said := []).append)
        loop.run()
    assert said == ["Happy new year"] and 30 < clock.elapsed / 86400 < 32


def test_service_6_tells_systemd(run):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("manager")
        os.environ["NOTIFY_SOCKET"] = os.path.abspath("manager")
        assert run(on_connection=nothing)["listeners"] == []
        assert manager.recv(99) == b"READY=1"


def test_uloop_1_retries_three_times():
    counting = SNIPPETS["uloop-1"].replace(
        "retry.attempts += 1", "retry.attempts += 1; print(retry.attempts)"
    )
    assert output_of([sys.executable, "-W", "error", "-c", counting]) == "1\n2\n3\n"


def test_uloop_2_shares_a_loop():
    assert output_of([sys.executable, "-W", "error", "-c", SNIPPETS["uloop-2"]]) == "uloop's timeout\n"
