"""The file watchers where the kernel tells little, or refuses for a while."""

import contextlib
import ctypes
import errno
import mmap
import os
import pathlib
import resource
import tempfile

import pytest

import reactor
from reactor.service import Directory, Path, Tail
from reactor.service._files import inotify
from reactor.testing import virtual_time
from tests import namespaces
from tests.helpers import WAIT, is_readable, run_until


@pytest.fixture
def rest(loop):
    """Lets every retry and every settling time pass."""

    def rest():
        for _ in range(3):
            while loop.run_once(0) or loop.run_once(0):
                pass
            clock.advance(2.1)

    with virtual_time(loop, autojump=False) as clock:
        yield rest


@contextlib.contextmanager
def no_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def watch(kind, loop, path, **options):
    heard = []
    add = heard.extend if kind is Directory else heard.append
    return kind(loop, path, lambda _, news: add(news), **options).start(), heard


def test_a_tail_without_descriptors_warns_once_and_then_catches_up(loop, rest, tmp_path, caplog):
    _, lines = watch(Tail, loop, tmp_path / "log")
    (tmp_path / "log").write_text("one\n")
    with no_descriptors():
        rest()
    rest()
    assert lines == [b"one\n"]
    assert len(caplog.records) == 1


def test_a_directory_that_overflows_without_descriptors_reports_nothing_false(loop, rest, tmp_path):
    files = [tmp_path / name for name in "abc"]
    for each in files:
        each.touch()
    watcher, changes = watch(Directory, loop, tmp_path, completed=True)
    watcher.pause()
    (tmp_path / "new").touch()
    for count in range(16400):
        os.utime(files[count % 2])
    rest()
    with no_descriptors():
        watcher.resume()
        rest()
    rest()
    assert ("overflow", ".") in changes
    assert [each for each in changes if each[0] not in ("changed", "overflow")] == [
        ("created", "new"),
        ("completed", "new"),
    ]


def test_a_file_that_is_finished_while_its_folder_cannot_be_watched_is_completed(
    loop, rest, tmp_path, monkeypatch
):
    def add_watch(fd, path, mask, real=inotify._add_watch):
        ctypes.set_errno(errno.ENOMEM)
        return -1 if path.endswith(b"inner") else real(fd, path, mask)

    _, changes = watch(Directory, loop, tmp_path, recursive=True, completed=True)
    (tmp_path / "outer/inner").mkdir(parents=True)
    monkeypatch.setattr(inotify, "_add_watch", add_watch)
    with open(tmp_path / "outer/inner/file", "wb"):
        rest()
    monkeypatch.undo()
    rest()
    assert changes[-1] == ("completed", "outer/inner/file")


def test_a_file_is_not_completed_while_it_is_open_for_writing(loop, rest, tmp_path):
    (tmp_path / "done").touch()
    (tmp_path / "skipped").mkdir()
    with open(tmp_path / "busy", "wb"):
        options = {"completed": True, "existing": True, "exclude": lambda path: path == "skipped"}
        _, changes = watch(Directory, loop, tmp_path, recursive=True, **options)
        (tmp_path / "skipped/file").touch()
        rest()
        assert changes == [("created", "busy"), ("created", "done"), ("completed", "done")]
    rest()
    assert changes[3:] == [("changed", "busy"), ("completed", "busy")]


def test_what_exclude_raises_leaves_the_run_after_the_report(loop, rest, tmp_path):
    _, changes = watch(Directory, loop, tmp_path, exclude=int)
    (tmp_path / "word").mkdir()
    with pytest.raises(ValueError, match="word"):
        rest()
    assert changes == [("created", "word")]
    with pytest.raises(ValueError, match="word"):
        watch(Directory, loop, tmp_path, exclude=int)


def test_a_write_through_a_mapping_shows_at_the_close(loop, rest, tmp_path):
    (tmp_path / "data").write_bytes(b"0")
    heard = watch(Path, loop, tmp_path / "data")[1], watch(Directory, loop, tmp_path)[1]
    with open(tmp_path / "data", "r+b") as file, mmap.mmap(file.fileno(), 1) as memory:
        memory[0] = 1
    rest()
    assert heard == (["changed"], [("changed", "data")])


def test_replacements_are_followed_in_a_folder_that_cannot_be_listed(loop, rest, request):
    if os.geteuid() == 0:
        os.seteuid(65534)
        request.addfinalizer(lambda: os.seteuid(0))
    with tempfile.TemporaryDirectory() as name:
        file, new = pathlib.Path(name, "key"), pathlib.Path(name, "new")
        file.touch()
        os.chmod(name, 0o300)
        changes, lines = watch(Path, loop, file)[1], watch(Tail, loop, file)[1]
        for count in range(1, 4):
            new.write_text(f"{count}\n")
            new.replace(file)
            rest()
            assert changes == ["changed"] * count
        assert lines == [b"1\n", b"2\n", b"3\n"]
        os.chmod(name, 0o700)


@pytest.fixture
def own_mounts():
    if not namespaces.enter(namespaces.MOUNTS):
        pytest.skip("user namespaces are not allowed")


def test_a_file_system_that_is_mounted_again_is_followed(own_mounts, loop, rest, tmp_path):
    namespaces.mount(tmp_path)
    (tmp_path / "file").touch()
    changes, entries = watch(Path, loop, tmp_path / "file")[1], watch(Directory, loop, tmp_path)[1]
    namespaces.unmount(tmp_path)
    namespaces.mount(tmp_path)
    (tmp_path / "file").touch()
    rest()
    del changes[:], entries[:]
    (tmp_path / "file").write_text("later")
    rest()
    assert (changes, entries) == (["changed"], [("changed", "file")])


@pytest.mark.parametrize("name", ["plain", "a\rb\rc", "a b\n\\"])
def test_a_mount_of_any_name_is_seen_by_a_host_that_polls_the_loop(own_mounts, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "file").touch()
    with reactor.Loop() as loop:
        _, changes = watch(Path, loop, tmp_path / name / "file", settle=0)
        _, entries = watch(Directory, loop, tmp_path, recursive=True)
        while is_readable(loop.fileno()):
            loop.run_once(0)
        namespaces.mount(tmp_path / name)
        while not changes:
            assert is_readable(loop.fileno(), WAIT)
            loop.run_once(0)
        run_until(loop, lambda: entries)
    assert (changes, entries) == (["removed"], [("removed", f"{name}/file")])
