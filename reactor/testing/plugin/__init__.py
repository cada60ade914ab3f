"""pytest's fixtures.

This is installed as the top-level package `pytest_reactor`, so that pytest can load it without the engine.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from reactor import Loop
    from reactor.testing import VirtualClock


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "reactor_clock(**options): the options of the fixture's virtual_time")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """With the marker and without the fixture, a test would wait in real time."""
    if (
        metafunc.definition.get_closest_marker("reactor_clock")
        and "reactor_clock" not in metafunc.fixturenames
    ):
        metafunc.fixturenames.append("reactor_clock")


def _children() -> dict[int, str]:
    """The names of this process's children, zombies included."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, _, rest = (path / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
            if rest.split()[1:2] == [str(os.getpid())]:
                found[int(path.name)] = name
    return found


@pytest.fixture
def reactor_loop() -> Iterator[Loop]:
    """A new Loop. The test fails if it leaves a watcher active, a stream open or a child unreaped."""
    import reactor
    from reactor._core.api import report_on, visible_watchers
    from reactor.service._base import opened_streams

    earlier = _children()
    with reactor.Loop() as loop:
        opened_streams[loop] = []
        yield loop
        left = [] if loop.closed else list(map(report_on, visible_watchers(loop)))
        for stream in opened_streams.pop(loop):
            # A Process that could not start has closed the files beneath its streams.
            if not stream.closed and not getattr(stream.file, "closed", False):
                left.append(f"an open stream {stream!r} ({stream._about()})")
                stream.abort()
    left += [
        f"an unreaped child {name!r}, pid {pid}" for pid, name in _children().items() if pid not in earlier
    ]
    if left:
        pytest.fail(f"the test left {'; '.join(left)}", pytrace=False)


@pytest.fixture
def reactor_clock(reactor_loop: Loop, request: pytest.FixtureRequest) -> Iterator[VirtualClock]:
    """Puts `reactor_loop` on virtual time, which jumps whenever the loop is idle.

    A marker of the same name gives it the options of `virtual_time`.
    """
    from reactor.testing import virtual_time

    marker = request.node.get_closest_marker("reactor_clock") or pytest.mark.reactor_clock
    with virtual_time(reactor_loop, *marker.args, **marker.kwargs) as clock:
        yield clock
