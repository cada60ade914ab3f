"""What the process brings with it: REACTOR_SIGNALS, greenlets in place of threads, and no GIL."""

import os
import signal
from importlib.util import find_spec

import pytest

import reactor
from reactor import aio, event, uloop
from tests.helpers import STRATEGIES, nothing, python, signal_set


def watch_natively(**choice):
    return reactor.Signal(reactor.Loop(**choice), signal.SIGTERM, nothing).start().loop.close


def watch_with_asyncio(**choice):
    loop = aio.new_event_loop(**choice)
    loop.add_signal_handler(signal.SIGTERM, nothing)
    return loop.close


def watch_with_libevent(**choice):
    base = event.event_base_new(**choice)
    watcher = event.evsignal_new(base, signal.SIGTERM, nothing, None)
    event.event_add(watcher, None)
    return lambda: (event.event_free(watcher), event.event_base_free(base))


def watch_with_uloop(**choice):
    uloop.uloop_init(**choice)
    uloop.uloop_signal_add(uloop.UloopSignal(cb=nothing, signo=signal.SIGTERM))
    return uloop.uloop_done


every_face = pytest.mark.parametrize(
    "watch", [watch_natively, watch_with_asyncio, watch_with_libevent, watch_with_uloop]
)


@every_face
def test_the_environment_chooses_the_strategy(watch, strategy):
    os.environ["REACTOR_SIGNALS"] = strategy
    close = watch()
    assert (signal.SIGTERM in signal_set("SigBlk")) == (strategy in ("signalfd", "signalfd-only"))
    close()


@every_face
def test_the_programs_choice_beats_the_environments(watch):
    os.environ["REACTOR_SIGNALS"] = "pipe"
    close = watch(signals="signalfd")
    assert signal.SIGTERM in signal_set("SigBlk")
    close()


@every_face
def test_an_unknown_strategy_in_the_environment_lists_the_known_ones(watch):
    os.environ["REACTOR_SIGNALS"] = "SIGNALFD"
    with pytest.raises(ValueError, match=r"REACTOR_SIGNALS .* not 'SIGNALFD'") as raised:
        watch()
    assert all(repr(name) in str(raised.value) for name in STRATEGIES)


def test_an_empty_variable_means_the_default():
    os.environ["REACTOR_SIGNALS"] = ""
    with reactor.Loop() as loop:
        assert loop.signals == "signalfd"


PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all(thread={})",
    "eventlet": "import eventlet; eventlet.monkey_patch(socket=True, select=True, time=True, thread={})",
}
USES_THREADS = """
import asyncio, signal, socket
import reactor.aio

async def set_stall_timeout():
    reactor.aio.native_loop().stall_timeout = 60

async def main():
    look_up = lambda: asyncio.get_running_loop().getaddrinfo("localhost", 80)
    for action in (lambda: asyncio.to_thread(int), look_up, set_stall_timeout):
        try:
            await action()
            print("worked")
        except RuntimeError as error:
            print(error)
    print(open("/proc/thread-self/status").read().split("SigBlk:")[1].split()[0])

reactor.aio.run(main())
"""


@pytest.fixture(params=PATCHES)
def library(request):
    if not find_spec(request.param):
        pytest.skip(f"could not import {request.param!r}")
    return request.param


@pytest.mark.parametrize("first", ["", "import reactor.aio\n"], ids=["patched first", "imported first"])
def test_greenlets_in_place_of_threads_are_refused_by_name_and_block_nothing(library, first):
    *outcomes, mask = python(first + PATCHES[library].format(True) + USES_THREADS).splitlines()
    assert [f"{library} has replaced threads" in each for each in outcomes] == [True] * 3, outcomes
    assert int(mask, 16) == 0


def test_patching_without_threads_is_the_way_out(library):
    assert python(PATCHES[library].format(False) + USES_THREADS).splitlines()[:3] == ["worked"] * 3


WATCHED_FROM_THREADS = """
import logging, os, sys, threading
import reactor
from reactor.monitor import Monitor
from reactor.monitor._socket import SUMMARY, ask

class Log(logging.Handler):
    def emit(self, record):
        reported.set()

reported = threading.Event()
logging.getLogger("reactor").addHandler(Log())
with reactor.Loop() as loop, Monitor(loop):
    loop.stall_timeout = 0.02
    loop.call_later(0.1, lambda: print(reported.wait(10), ask(os.getpid(), SUMMARY)[0]["strategy"]))
    loop.run()
"""


def test_the_monitor_and_the_stall_watch_work_beside_greenlets(library):
    assert python(PATCHES[library].format(False) + WATCHED_FROM_THREADS).split() == ["True", "signalfd"]


@pytest.mark.parametrize("module", ["reactor", "reactor.aio"])
def test_importing_is_refused_while_the_gil_is_forced_off(module):
    program = f"""
        import sys
        sys._is_gil_enabled = lambda: False
        for attempt in range(2):
            try:
                import {module}
            except ImportError as error:
                print(error)
    """
    assert python(program).count("without PYTHON_GIL=0") == 2
