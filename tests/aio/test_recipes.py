"""The manual's recipes for servers, and the ways to adopt the loop without editing a program."""

import asyncio
import http.client
import os
import py_compile
import re
import signal
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path
from unittest import mock

import pytest

from reactor import aio
from tests.helpers import ROOT, WAIT, output_of, signal_set

APP = """
import asyncio, os
import reactor.aio
from aiohttp import web

def whoami():
    return f"{os.getpid()} {reactor.aio.native_loop().signals}\\n".encode()

async def asgi_app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": whoami(), "more_body": True})
        await asyncio.sleep(0.3)
        await send({"type": "http.response.body", "body": b"finished"})

async def handle(request):
    await (response := web.StreamResponse()).prepare(request)
    await response.write(whoami())
    await asyncio.sleep(0.3)
    await response.write(b"finished")
    return response

web_app = web.Application()
web_app.router.add_get("/", handle)
"""
RECIPES = dict(
    re.findall(r"### (\w+)\n.*?```py\n(.*?)```", (ROOT / "docs/asyncio.md").read_text(), re.DOTALL)
)


def get(port):
    deadline = time.monotonic() + WAIT
    while True:
        try:
            (client := http.client.HTTPConnection("127.0.0.1", port)).request("GET", "/")
            return client, client.getresponse()
        except ConnectionRefusedError:  # No event says that another process has begun to listen.
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.mark.parametrize("server", ["aiohttp", "uvicorn", "hypercorn", "gunicorn"])
def test_a_recipe_serves_with_no_handler_and_ends_gracefully(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    file = "gunicorn.conf.py" if server == "gunicorn" else "serve.py"
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / file).write_text(RECIPES[server].replace("8000", str(port)))
    arguments = ["-m", "gunicorn", "app:web_app"] if server == "gunicorn" else [file]
    with subprocess.Popen([sys.executable, *arguments], cwd=tmp_path) as process:
        try:
            client, response = get(port)
            pid, strategy = response.readline().split()
            caught = signal_set("SigCgt", Path(f"/proc/{int(pid)}/status").read_text())
        finally:
            process.terminate()
        assert response.read() == b"finished"
        client.close()
    assert (process.returncode, strategy) == (0, b"signalfd")
    assert not caught & {signal.SIGTERM, signal.SIGINT}


UNCHANGED = """
import asyncio, sys, sibling
async def main():
    print(type(asyncio.get_running_loop()).__module__, __name__, *sys.argv[1:])
asyncio.run(main())
sys.exit(3)
"""


@pytest.mark.parametrize("how", [["folder/program.py"], ["-m", "program"]])
def test_an_unchanged_program_runs_on_this_loop(how, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (folder / "program.py").write_text(UNCHANGED)
    (folder / "sibling.py").touch()
    command = [sys.executable, "-W", "error", "-m", "reactor.aio", *how, "-x", "y"]
    done = subprocess.run(command, cwd=folder if "-m" in how else tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (3, "reactor.aio._internals __main__ -x y\n", "")


ABOUT_ITSELF = """
import atexit, concurrent.futures, multiprocessing, pickle, sys
class Result:
    pass
if __name__ == "__main__":
    print(__file__, __package__, __spec__ and __spec__.name, type(__builtins__), sys.argv, sys.path[0])
    atexit.register(lambda: print(len(pickle.dumps(Result()))))
    if sys.argv[1] == "worker":
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(type(pool.submit(Result).result()) is Result)
"""


@pytest.mark.parametrize(
    "how", ["program.py worker", "-m program worker", "-mprogram -x", "app -x", "-m app -x", "built.pyc -x"]
)
def test_the_runner_gives_a_program_the_main_module_that_python_does(how, tmp_path):
    os.chdir(tmp_path)
    os.mkdir("app")
    for name in ("program.py", "app/__main__.py"):
        (tmp_path / name).write_text(ABOUT_ITSELF)
    py_compile.compile("program.py", "built.pyc")
    plain = output_of([sys.executable, *how.split()])
    assert output_of([sys.executable, "-m", "reactor.aio", *how.split()]) == plain != ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "usage"),
        (["-m"], "usage"),
        (["no.py"], "'no.py'"),
        (["-m", "no"], "python.*: No module named no"),
    ],
)
def test_a_missing_program_is_named(arguments, cause):
    with pytest.raises(AssertionError, match=cause):
        output_of([sys.executable, "-m", "reactor.aio", *arguments])


def test_the_policy_makes_our_loops():
    warnings.simplefilter("ignore", DeprecationWarning)
    asyncio.set_event_loop_policy(aio.EventLoopPolicy())
    loop = asyncio.new_event_loop()
    assert asyncio.run(asyncio.sleep(0, True)) and isinstance(loop, aio.EventLoop)
    loop.close()


@pytest.mark.parametrize("name", ["create_connection", "sock_connect"])
def test_a_coroutine_of_the_loop_can_be_mocked(name):
    async def main():
        with mock.patch.object(asyncio.get_running_loop(), name, autospec=True, return_value=7) as mocked:
            return await mocked(None, None)

    assert aio.run(main()) == 7


WORKERS = """
import asyncio, multiprocessing, sys
async def kind():
    print(type(asyncio.get_running_loop()).__module__, flush=True)
def work(depth):
    asyncio.run(kind())
    if depth:
        (worker := multiprocessing.get_context(sys.argv[1]).Process(target=work, args=[depth - 1])).start()
        worker.join()
if __name__ == "__main__":
    work(2)
    for _ in range(2):
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop).run(kind())
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_the_runner_reaches_workers_and_tells_once_of_another_loop(method, tmp_path):
    (tmp_path / "program.py").write_text(WORKERS)
    command = [sys.executable, "-m", "reactor.aio", "program.py", method]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["reactor.aio._internals"] * 3 + ["asyncio.unix_events"] * 2
    assert done.stderr.count("_UnixSelectorEventLoop, which is not reactor's loop") == 1


@pytest.mark.parametrize("workers", ["1", "2"])
def test_the_runner_puts_uvicorn_on_this_loop(workers, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    (tmp_path / "app.py").write_text(APP)
    command = [sys.executable, "-m", "reactor.aio", "-m", "uvicorn", "app:asgi_app", "--port", str(port)]
    with subprocess.Popen([*command, "--workers", workers], cwd=tmp_path) as process:
        try:
            client, response = get(port)
            assert response.read().endswith(b" signalfd\nfinished")
            client.close()
        finally:
            process.terminate()
