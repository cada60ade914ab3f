"""Jupyter's kernel, among others, adds readers to a loop that runs on another thread."""

import asyncio
import queue
import random
import socket
import tempfile
import threading

import pytest

from reactor import aio
from tests.helpers import WAIT, nothing


@pytest.fixture
def running():
    loop, reports = aio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: reports.append(context))
    (thread := threading.Thread(target=loop.run_forever)).start()
    catch_up(loop)
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    assert not reports


def catch_up(loop):
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(WAIT)


def test_a_sleeping_loop_serves_new_readers_and_writers(running):
    heard, pairs = queue.SimpleQueue(), [socket.socketpair() for _ in range(200)]
    for near, far in pairs:
        running.add_reader(near, lambda near=near: heard.put(near.recv(1)))
        far.send(b"x")
        assert heard.get(timeout=WAIT) == b"x"
    running.add_writer(near, lambda: heard.put(running.remove_writer(near)))
    assert heard.get(timeout=WAIT) is True
    for near, far in pairs:
        assert running.remove_reader(near)
        near.close(), far.close()


def test_the_caller_gets_the_error(running):
    with tempfile.TemporaryFile() as file, pytest.raises(PermissionError):
        running.add_reader(file, nothing)
    with pytest.raises(OSError, match="Bad file"):
        running.add_reader(999, nothing)
    assert not running.remove_reader(999)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_added_and_removed_the_last_word_holds(running, seed):
    rng, heard, wanted = random.Random(seed), queue.SimpleQueue(), {}
    pairs = [socket.socketpair() for _ in range(8)]
    for step in range(2000):
        near = rng.choice(pairs)[0]
        if rng.random() < 0.6:
            running.add_reader(near, lambda near=near, step=step: (near.recv(1), heard.put(step)))
            wanted[near] = step
        else:
            assert running.remove_reader(near) == (wanted.pop(near, None) is not None)
        if rng.random() < 0.05:
            catch_up(running)
    for _, far in pairs:
        far.send(b"x")
    assert {heard.get(timeout=WAIT) for _ in wanted} == set(wanted.values())
    catch_up(running)
    assert heard.empty()
    for near, far in pairs:
        running.remove_reader(near)
        near.close(), far.close()
