"""Stand-ins for libubox and libubus, which do what the real ones do."""

import asyncio
import ctypes
import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

import reactor
from reactor import aio, embed
from tests.embed.compiler import compile_library, config
from tests.helpers import output_of

OWN_ULOOP = """
int uloop_fd_add(void *fd, unsigned flags) { return 7; }
int ustream_init(void) { return uloop_fd_add(0, 0); }
"""
CLIENT = """
#include <libubox/uloop.h>
static struct uloop_timeout timeout;
static void end(struct uloop_timeout *t) { uloop_end(); }
void begin(uloop_timeout_handler cb) { uloop_init(); timeout.cb = cb; uloop_timeout_set(&timeout, 1); }
void call(void) { begin(end); uloop_run(); }
void finish(void) { uloop_done(); }
"""


@pytest.fixture
def build(tmp_path):
    def build(name, text, *flags):
        (source := tmp_path / f"{name}.c").write_text(text)
        return compile_library(source, tmp_path / f"lib{name}.so", *flags)

    return build


@pytest.mark.parametrize("flag", ["-Wl,-Bsymbolic-functions", "-fvisibility=hidden"])
def test_a_library_that_would_bypass_us_is_refused_each_time(build, flag):
    box = build("box", OWN_ULOOP, flag)
    user = build("user", "int nothing;", "-Wl,--no-as-needed", box)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"libbox\.so calls its own copy of uloop"):
            embed.load(user)


def test_a_library_whose_uloop_can_be_replaced_is_loaded(build, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)  # We refuse its null pointer.
    assert embed.load(build("box", OWN_ULOOP)).ustream_init() == -1


def test_c_joins_the_running_asyncio_loop_and_ends_only_its_own_run(build):
    client = embed.load(build("client", CLIENT, *config("--cflags")))
    callbacks = []  # C may call one after `main` has returned, while the loop shuts down.

    async def main():
        fired = asyncio.Event()
        callbacks.append(callback := ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: fired.set()))
        for _ in range(2):
            client.call()
            client.begin(callback)
            await fired.wait()
            fired.clear()
            client.finish()
        client.begin(callback)
        return "ran to the end"

    assert [aio.run(main()), aio.run(main())] == ["ran to the end"] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_our_header_gives_way_to_libuboxs(build, tmp_path, order):
    (theirs := tmp_path / "include/libubox").mkdir(parents=True)
    (theirs / "uloop.h").write_text("#pragma once\nstruct uloop_fd { int theirs; };\n")
    (theirs / "ustream.h").write_text('#include "uloop.h"\n')
    includes = ["#include <libubox/uloop.h>\n#include <uloop.h>\n", "#include <libubox/ustream.h>\n"][::order]
    text = "".join(includes) + "struct uloop_fd fd = {.theirs = 1};"
    assert build("both", text, *config("--cflags"), f"-I{theirs.parent}").exists()


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_pkg_config(build):
    os.environ["PKG_CONFIG_PATH"] = output_of(
        [sys.executable, "-m", "reactor", "config", "--pkgconfigdir"]
    ).strip()
    assert output_of(["pkg-config", "--modversion", "reactor"]).strip() == reactor.__version__
    assert build(
        "client", CLIENT, *shlex.split(output_of(["pkg-config", "--cflags", "--libs", "reactor"]))
    ).exists()


def test_a_sub_interpreter_is_refused_and_the_main_one_still_works():
    pytest.importorskip("_testcapi")
    inner = "try: import reactor\nexcept ImportError as error: print(error, flush=True)"
    program = f"""import _testcapi, signal
_testcapi.run_in_subinterp({inner!r})
import reactor
reactor.Loop().close()
print(signal.pthread_sigmask(signal.SIG_BLOCK, []))"""
    refusal, mask = output_of([sys.executable, "-c", program]).splitlines()
    assert "only in the main interpreter" in refusal and mask == "set()"


UBOX = OWN_ULOOP + "int blob_len(void) { return 3; }\nint runqueue_init(void) { return ustream_init(); }\n"


@pytest.mark.parametrize("used", ["blob_len", "ustream_init", "runqueue_init"])
def test_a_libubox_with_its_own_uloop_is_refused_only_if_that_would_be_used(build, used):
    box = build("ubox", UBOX, "-Wl,-Bsymbolic-functions")
    bus = build("ubus", f"int {used}(void); int ubus_call(void) {{ return {used}(); }}", box)
    user = build("user", "int ubus_call(void); int start(void) { return ubus_call(); }", bus)
    if used == "blob_len":
        assert embed.load(user).start() == 3
    else:
        with pytest.raises(RuntimeError, match=rf"libubus\.so uses {used}, for which .*libubox\.so calls"):
            embed.load(user)


@pytest.mark.parametrize(
    ("run", "signo", "ending"),
    [
        ("aio.run(main())", signal.SIGTERM, -signal.SIGTERM),
        ("aio.run(main())", signal.SIGINT, "interrupted"),
        ("aio.new_event_loop().run_until_complete(main())", signal.SIGINT, "interrupted"),
        (
            "loop = aio.new_event_loop(); task = loop.create_task(main()); loop.run_forever()",
            signal.SIGTERM,
            0,
        ),
    ],
)
@pytest.mark.parametrize("init", ["client.begin(None)", "uloop.uloop_init(loop=aio.native_loop())"])
def test_a_signal_beside_uloop_ends_an_asyncio_program_without_an_error(build, init, run, signo, ending):
    program = f"""
import asyncio, os, signal
from reactor import aio, embed, uloop
signal.signal(signal.SIGINT, signal.default_int_handler)
client = embed.load({str(build("client", CLIENT, *config("--cflags")))!r})
async def main():
    {init}
    os.kill(os.getpid(), {signo})
    await asyncio.Event().wait()
try:
    {run}
except KeyboardInterrupt:
    print("interrupted", end="", flush=True)
os._exit(0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout or done.returncode, done.stderr) == (ending, "")
