import ctypes
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path as FilePath

import pytest

from reactor.service import Directory, Path, Tail
from tests.helpers import ROOT, run_until


def settle(loop):
    """The kernel queues an event before the call that causes it returns, so nothing is in flight."""
    for _ in range(400):
        loop.run_once(0)


def follow_tree(loop, root, recursive=True):
    """The set of paths that the reports add up to."""
    known = {str(each.relative_to(root)) for each in root.rglob("*")}

    def on_changes(watcher, changes):
        for change, name in changes:
            if name != "." and change != "changed":
                assert (name in known) == (change == "removed"), (change, name)
                known.symmetric_difference_update([name])

    Directory(loop, root, on_changes, recursive=recursive).start()
    return known


def test_a_directory_names_its_changes(loop, tmp_path):
    seen, name = [], os.fsdecode(b"caf\xe9")
    Directory(loop, tmp_path, lambda _, changes: seen.extend(changes)).start()
    (tmp_path / name).write_text("x")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/unseen").touch()
    (tmp_path / name).rename(tmp_path / "b")
    run_until(loop, lambda: seen)
    assert seen == [
        ("created", name),
        ("changed", name),
        ("created", "sub"),
        ("removed", name),
        ("created", "b"),
    ]


@pytest.mark.parametrize("how", ["rename", "link"])
def test_files_of_the_same_names_in_a_folder_that_is_swapped_in_are_reported(loop, tmp_path, how):
    seen, root = [], tmp_path / "root"
    for version in "12":
        (tmp_path / version / "sub").mkdir(parents=True)
        for name in ("a", "sub/b"):
            (tmp_path / version / name).write_text(version)

    def put_in(version):
        if how == "rename":
            return (tmp_path / version).rename(root)
        root.symlink_to(version)

    put_in("1")
    Directory(loop, root, lambda _, changes: seen.extend(changes), recursive=True, completed=True).start()
    root.rename(tmp_path / "old")
    put_in("2")
    settle(loop)
    assert sorted(seen) == [
        *(("changed", name) for name in (".", "a", "sub/b")),
        *(("completed", name) for name in ("a", "sub/b")),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_the_reports_add_up_to_the_tree_however_fast_it_changes(loop, tmp_path, seed):
    chance, known = random.Random(seed), follow_tree(loop, tmp_path)
    for _ in range(300):
        everything = sorted(tmp_path.rglob("*"))
        place = chance.choice([tmp_path, *filter(FilePath.is_dir, everything)]) / chance.choice("abc\udcff")
        victim = chance.choice(everything or [place])
        making = [place.mkdir, place.mkdir, place.touch, partial(victim.rename, place)]
        with suppress(OSError):
            chance.choice([*making, *making, victim.unlink, partial(shutil.rmtree, victim)])()
        if chance.random() < 0.2:
            loop.run_once(0)
    settle(loop)
    assert known == {str(each.relative_to(tmp_path)) for each in tmp_path.rglob("*")}


def test_after_an_overflow_the_missed_entries_are_reported(loop, tmp_path):
    known = follow_tree(loop, tmp_path)
    count = int(FilePath("/proc/sys/fs/inotify/max_queued_events").read_text()) + 50
    for number in range(count):
        os.mknod(tmp_path / str(number))
    run_until(loop, lambda: len(known) == count)
    assert known == set(os.listdir(tmp_path))


def test_a_directory_that_is_replaced_is_followed(loop, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "old").touch()
    known = follow_tree(loop, root)
    root.rename(tmp_path / "gone")
    (root / "new").mkdir(parents=True)
    settle(loop)
    assert known == {"new"}


def test_all_watchers_share_one_descriptor_and_bad_input_leaks_none(loop, tmp_path):
    (file := tmp_path / "f").touch()
    before = len(os.listdir("/proc/self/fd"))
    watchers = [Path(loop, tmp_path / str(n), print).start() for n in range(300)]
    watchers.append(Directory(loop, tmp_path, print).start())
    assert len(os.listdir("/proc/self/fd")) == before + 2  # The other is the mount table.
    for watcher in watchers:
        watcher.stop()
    with pytest.raises(FileNotFoundError, match="missing"):
        Directory(loop, tmp_path / "missing", print).start()
    with pytest.raises(NotADirectoryError):
        Directory(loop, file, print).start()
    with pytest.raises(ValueError, match="not a regular file"):
        Tail(loop, tmp_path, print).start()
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_deleted_working_directory_matters_only_to_a_relative_path(loop, tmp_path):
    os.chdir(tmp_path)
    tmp_path.rmdir()
    assert Path(loop, tmp_path, print).start().active
    with pytest.raises(FileNotFoundError, match="working directory was deleted"):
        Tail(loop, "log", print)


def test_files_are_followed_once_they_become_readable(loop, request):
    if os.geteuid() == 0:
        os.seteuid(65534)
        request.addfinalizer(partial(os.seteuid, 0))
    seen, tmp_path = [], FilePath(tempfile.mkdtemp(dir="/tmp"))
    request.addfinalizer(partial(shutil.rmtree, tmp_path))
    (tmp_path / "dir").mkdir(0o300)
    (tmp_path / "log").touch(0o200)
    known = follow_tree(loop, tmp_path)
    Tail(loop, tmp_path / "log", lambda _, line: seen.append(line)).start()
    Path(loop, tmp_path / "log", lambda _, change: seen.append(change), settle=0).start()
    (tmp_path / "log").write_text("secret\n")
    (tmp_path / "dir/f").touch()
    settle(loop)
    assert seen == ["changed"] and "dir/f" not in known
    (tmp_path / "log").chmod(0o600)
    (tmp_path / "dir").chmod(0o700)
    settle(loop)
    assert b"secret\n" in seen and "dir/f" in known


IN_A_NAMESPACE = """
import os, subprocess, sys, pytest, reactor
from reactor.service import Directory, Path
loop, seen, root = reactor.Loop(), [], sys.argv[1]
def expect(*command, report):
    seen.clear()
    subprocess.run(command, check=True)
    while not report <= set(seen):
        loop.run_once()
os.mkdir(f"{root}/a b")
Directory(loop, root, lambda _, changes: seen.extend(changes), recursive=True).start()
Path(loop, f"{root}/a b/f", lambda _, change: seen.append(change)).start()
subprocess.run(["mount", "-t", "tmpfs", "none", f"{root}/a b"], check=True)
expect("touch", f"{root}/a b/f", report={"changed", ("created", "a b/f")})
expect("umount", f"{root}/a b", report={"removed", ("removed", "a b/f")})
open("/proc/sys/user/max_inotify_watches", "wb", 0).write(b"1")
os.mkdir(f"{root}/one too many")
with pytest.raises(OSError, match="max_user_watches"):
    loop.run()
"""


def test_mounts_are_followed_and_the_watch_limit_is_named(tmp_path):
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("user namespaces are not allowed here")
    command = ["unshare", "-Urm", sys.executable, "-c", IN_A_NAMESPACE, tmp_path]
    assert subprocess.run(command, cwd=ROOT, timeout=15, check=False).returncode == 0


@pytest.mark.parametrize("seed", range(6))
def test_a_tail_delivers_each_line_once_through_rotations(loop, tmp_path, seed):
    chance, path, seen, written = random.Random(seed), tmp_path / "log", [], []
    path.write_bytes(b"history\n")
    writer = path.open("ab", buffering=0)
    Tail(loop, path, lambda _, line: seen.append(line)).start()
    for number in range(60):
        written.append(b"%d %s\n" % (number, b"x" * chance.choice([1, 50, 90_000])))
        writer.write(written[-1][:2])
        action = chance.choice(["rename", "truncate", "nothing"])
        if action == "rename":
            path.rename(tmp_path / "log.1")
            path.touch()
        loop.run_once(0)
        writer.write(written[-1][2:])
        run_until(loop, lambda: len(seen) >= len(written))
        if action == "rename":
            writer.close()
            writer = path.open("ab", buffering=0)
        elif action == "truncate":
            os.truncate(path, 0)
    writer.close()
    assert seen == written


def test_a_tail_bounds_a_line_and_loses_none_to_an_exception(loop, tmp_path):
    seen = []

    def on_line(tail, line):
        seen.append(line)
        if len(seen) == 1:
            raise KeyError

    (tmp_path / "log").write_bytes(b"a\n0123456789\nunfin")
    Tail(loop, tmp_path / "log", on_line, from_start=True, limit=8).start()
    with pytest.raises(KeyError):
        settle(loop)
    settle(loop)
    assert seen == [b"a\n", b"01234567", b"89\n"]


def test_folders_that_are_exchanged_stay_watched(loop, tmp_path):
    for name in ("a/x", "b/y"):
        (tmp_path / name).mkdir(parents=True)
    known, exchange = follow_tree(loop, tmp_path), getattr(ctypes.CDLL(None), "renameat2", None)
    if exchange is None or exchange(0, bytes(tmp_path / "a"), 0, bytes(tmp_path / "b"), 2):
        pytest.skip("this file system cannot exchange entries")
    settle(loop)
    (tmp_path / "b/new").touch()
    settle(loop)
    assert known == {"a", "a/y", "b", "b/x", "b/new"}


def test_a_tail_does_not_repeat_a_file_that_comes_back(loop, tmp_path):
    seen = []
    Tail(loop, tmp_path / "log", lambda _, line: seen.append(line)).start()
    for name in "abca":
        with (tmp_path / name).open("a") as file:
            print(len(seen), file=file)
        (tmp_path / "next").symlink_to(name)
        (tmp_path / "next").rename(tmp_path / "log")
        settle(loop)
    assert seen == [b"0\n", b"1\n", b"2\n", b"3\n"]
