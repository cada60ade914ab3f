import os

import pytest

import reactor
from tests.helpers import STRATEGIES
from tests.isolation import pytest_runtest_protocol, pytest_sessionstart  # noqa: F401
from tests.skips import pytest_collectreport, pytest_runtest_logreport  # noqa: F401


@pytest.fixture
def loop():
    with reactor.Loop() as loop:
        yield loop


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return request.param


@pytest.fixture
def any_loop(strategy):
    """A loop on each signal strategy in turn."""
    with reactor.Loop(strategy) as loop:
        yield loop


@pytest.fixture
def ready_pipe():
    """Makes the read end of a pipe that holds one byte."""

    def make():
        reader, writer = os.pipe()
        os.write(writer, b"x")
        return reader

    return make
