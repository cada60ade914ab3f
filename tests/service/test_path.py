import os
import pathlib

import pytest

from reactor.service import Path
from tests.helpers import open_fds, run_until


@pytest.fixture
def watch(loop):
    """Returns a function that waits for the next report."""
    before, watchers = open_fds(), []

    def start(path):
        changes = []
        watchers.append(Path(loop, path, lambda _, change: changes.append(change), settle=0.005).start())

        def next_change():
            run_until(loop, lambda: changes)
            return changes.pop()

        return next_change

    yield start
    for watcher in watchers:
        watcher.stop()
    assert open_fds() == before


def test_it_follows_a_file_through_every_way_of_saving(watch, tmp_path):
    path = tmp_path / "config"
    next_change = watch(path)
    for _ in range(2):
        path.write_text("in place")
        assert next_change() == "changed"
        (tmp_path / "new").write_text("by rename")
        (tmp_path / "new").replace(path)
        assert next_change() == "changed"
        path.rename(tmp_path / "backup")
        path.write_text("after a backup")
        assert next_change() == "changed"
        path.unlink()
        assert next_change() == "removed"


def test_neighbours_and_former_selves_are_ignored(loop, watch, tmp_path):
    (tmp_path / "config").touch()
    next_change = watch(tmp_path / "config")
    (tmp_path / "config").rename(tmp_path / "old")
    assert next_change() == "removed"
    (tmp_path / "old").write_text("x")
    (tmp_path / os.fsdecode(b"\xff")).touch()
    loop.run_once()
    assert [row.kind for row in loop.describe()] == ["Path"]


def test_it_follows_swapped_symlinks_and_directories_that_come_later(watch, tmp_path):
    (tmp_path / "config").symlink_to("current/etc/../etc/config")
    next_change = watch(tmp_path / "config")
    for version in ("one", "two"):
        (tmp_path / version / "etc").mkdir(parents=True)
        (tmp_path / version / "etc" / "config").touch()
        (tmp_path / "next").symlink_to(tmp_path / version)
        (tmp_path / "next").replace(tmp_path / "current")
        assert next_change() == "changed"
        (tmp_path / version / "etc" / "config").write_text("edited")
        assert next_change() == "changed"


def test_an_overflow_is_reported_and_watching_goes_on(watch, tmp_path):
    next_change = watch(tmp_path)
    files = [tmp_path / "a", tmp_path / "b"]  # Repeats of one event would merge.
    for number in range(int(pathlib.Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 2):
        files[number % 2].touch()
    while next_change() != "overflow":
        pass
    files[0].unlink()
    assert next_change() == "changed"
