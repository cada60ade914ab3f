"""Changes files under a Tail, a Directory or a Path, while system calls fail for a moment.

Once the failure is over, what was reported must agree with the disk. Time is virtual, and the kernel queues
an event before the call that causes it returns, so nothing is ever waited for.
"""

import ctypes
import errno
import functools
import logging
import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path as FilePath
from typing import ClassVar

import reactor
from reactor.service import Directory, Path, Tail
from reactor.service._files import inotify
from reactor.service._files.listing import file_time
from reactor.testing import virtual_time
from tests import namespaces
from tests.helpers import open_fds
from tests.random import driver

# The calls that each failure can come from.
CALLS = {
    errno.EMFILE: ["open", "scandir"],
    errno.ENOSPC: ["watch"],
    errno.EACCES: ["open", "scandir", "stat", "lstat", "readlink", "watch"],
    errno.ENOMEM: ["open", "scandir", "stat", "lstat", "readlink", "watch", "fstat", "pread", "lseek"],
}


@functools.cache
def can_mount():
    return namespaces.enter(namespaces.MOUNTS)


class World:
    """A subclass gives `begin`, `check`, and `ACTS` with the weight of each."""

    def __init__(self, chance, loop, clock, top, cleanup):
        self.chance, self.loop, self.clock, self.top, self.cleanup = chance, loop, clock, top, cleanup
        self.failure, self.rate, self.count, self.is_mounted = None, 0, 0, False
        self.fails, self.is_failing = chance.random() < 0.7, False
        self.folder = top / "watched"
        self.folder.mkdir()
        self.may_mount = chance.random() < 0.2 and can_mount()
        cleanup.callback(lambda: self.is_mounted and namespaces.unmount(self.folder))

    def play(self):
        self.begin()
        self.cleanup.callback(lambda: self.watcher.stop())
        acts = {"turn": 8, "settle": 1, "fail": 2, "recover": 1, "pause": 1, "resume": 2, **self.ACTS}
        for act in self.chance.choices(list(acts), list(acts.values()), k=self.chance.randint(5, 60)):
            print(act)
            getattr(self, act)()
        self.settle()

    def fail(self):
        if self.fails:
            self.failure, self.rate = self.chance.choice(list(CALLS)), self.chance.choice([0.05, 0.3, 1])
            print(" ", errno.errorcode[self.failure], self.rate)

    def recover(self):
        self.failure = None

    def pause(self):
        self.watcher.pause()

    def resume(self):
        self.watcher.resume()

    @contextmanager
    def failing(self):
        def wrap(name, real):
            def call(*arguments, **options):
                if not self.is_failing or self.chance.random() >= self.rate:
                    return real(*arguments, **options)
                print("  failed:", name, arguments[0] if name != "watch" else arguments[1])
                if name != "watch":
                    raise OSError(self.failure, os.strerror(self.failure))
                ctypes.set_errno(self.failure)
                return -1

            return call

        with ExitStack() as undo:
            for name in CALLS.get(self.failure, ()):
                place = (inotify, "_add_watch") if name == "watch" else (os, name)
                undo.callback(setattr, *place, getattr(*place))
                setattr(*place, wrap(name, getattr(*place)))
            undo.callback(setattr, self, "is_failing", False)
            self.is_failing = True
            yield

    @contextmanager
    def spared(self):
        """For the model's own look at the disk."""
        before, self.is_failing = self.is_failing, False
        yield
        self.is_failing = before

    def turn(self):
        self.clock.advance(self.chance.choice([0, 0, 0.06, 2.1]))
        for _ in range(self.chance.randint(1, 6)):
            with self.failing(), suppress(inotify.WatchLimitError):
                self.loop.run_once(0)

    def settle(self):
        self.recover()
        self.resume()
        for _ in range(3):
            self.clock.advance(2.1)
            turns = 0
            while self.loop.run_once(0) or self.loop.run_once(0) or self.loop.run_once(0):
                turns += 1
                assert turns < 5000, "it never comes to rest"
        self.check()

    def start(self, watcher):
        """A start may raise, and then it can be tried again."""
        self.watcher = watcher
        with suppress(OSError), self.failing():
            watcher.start()
        watcher.start()

    def remount(self):
        if self.may_mount:
            if self.is_mounted:
                namespaces.unmount(self.folder)
            self.is_mounted = not self.is_mounted or self.chance.random() < 0.7
            if self.is_mounted:
                namespaces.mount(self.folder)

    def text(self):
        self.count += 1
        return b"%d" % self.count


class Log(World):
    """It destroys only what has been delivered, so every line must come once, and in order."""

    ACTS: ClassVar = {
        "write": 10,
        "rename": 3,
        "copy": 2,
        "copy_over": 0.5,
        "back_up": 0.5,
        "truncate": 0.5,
        "punch": 0.5,
        "prune": 1,
        "restart": 2,
        "stop": 1,
        "remount": 0.5,
    }

    def begin(self):
        self.path, self.written, self.got, self.rest = self.folder / "app.log", [], [], b""
        self.is_dated, self.is_punched, self.stop_at = self.chance.random() < 0.3, False, None
        self.writer = self.path.open("ab", 0)
        self.cleanup.callback(lambda: self.writer.close())
        self.is_unseen = False
        self.header = self.chance.choice([b"", b"", b"# every log begins so\n"])
        self.writer.write(self.header)
        from_start = self.chance.random() < 0.5
        if self.chance.random() < 0.5:
            self.write()
            self.finish_line()
            self.got += [] if from_start else self.written
        if self.chance.random() < 0.2 and not self.got:  # What it may not see at the start counts as new.
            self.fail()
        self.start(Tail(self.loop, self.path, self.on_line, from_start))
        if self.failure:  # It cannot know a copy of what it has never been able to read.
            self.settle()

    def on_line(self, tail, line):
        if line == self.header:  # Two logs with nothing else cannot be told apart.
            return
        expected = self.written[len(self.got) :][:1]
        assert [line] == expected, f"got {line[:20]} for {[each[:20] for each in expected]}"
        self.got.append(line)
        if len(self.got) == self.stop_at:
            self.position = tail.position
            tail.stop()

    def write(self):
        self.finish_line()
        size = self.chance.choice([0, 0, 0, 30, 700, 30000])
        lines = [self.text() + b"." * size + b"\n" for _ in range(self.chance.randint(1, 4))]
        self.written += lines
        data = b"".join(lines)
        cut = len(data) - (self.chance.random() < 0.2)
        self.writer.write(data[:cut])
        self.rest = data[cut:]
        print("  up to", self.count, "of", size, self.rest)

    def finish_line(self):
        self.writer.write(self.rest)
        self.rest = b""

    def make_room(self):
        self.finish_line()
        if self.is_dated:
            return self.folder / f"app.log-{20300000 + int(self.text())}"
        for number in range(len(list(self.folder.glob("app.log.[0-9]*"))), 0, -1):
            (self.folder / f"app.log.{number}").rename(self.folder / f"app.log.{number + 1}")
        return self.folder / "app.log.1"

    def reopen(self):
        self.writer.close()
        self.writer, self.is_punched = self.path.open("ab", 0), False
        self.writer.write(self.header)
        self.is_unseen = True

    def rename(self):
        is_late = self.chance.random() < 0.3  # The writer has not heard of it yet.
        if is_late and self.is_unseen and not self.path.stat().st_size:
            self.settle()  # An empty file that came and went unseen looks like an old one.
        self.path.rename(self.make_room())
        if is_late:
            if self.chance.random() < 0.5:
                self.path.touch()
            self.turn()
            self.write()
            self.finish_line()
        self.reopen()

    def copy(self):
        if self.is_punched:  # A copy of it has neither the inode nor the first bytes to be known by.
            return self.rename()
        if self.is_unseen and self.watcher.active:  # A running Tail must have seen a file to look for copies.
            self.settle()
        shutil.copyfile(self.path, self.make_room())
        self.empty()

    def copy_over(self):
        if not self.is_punched:
            self.settle()
            self.write()
            self.finish_line()
            copy = self.copy_as("app.log.old")
            self.empty()
            self.settle()
            # Its name would not say that it came before a numbered file of the same tick.
            os.utime(copy, ns=(0, copy.stat().st_mtime_ns - 1))

    def back_up(self):
        self.copy_as("app.bak")

    def copy_as(self, name):
        """A name with no number would not say that it came after a numbered file of the same tick."""
        latest = max((each.stat().st_mtime_ns for each in self.folder.glob("app.log?[0-9]*")), default=0)
        while file_time() <= latest:
            pass
        return shutil.copyfile(self.path, self.folder / name)

    def empty(self):
        self.writer.truncate(0)
        self.writer.write(self.header)

    def truncate(self):
        self.settle()
        self.empty()

    def punch(self):
        self.settle()
        if (size := self.path.stat().st_size) > 8192:
            with self.path.open("r+b") as file:
                self.is_punched |= namespaces.punch(
                    file.fileno(), self.chance.randint(1, size // 4096) * 4096
                )

    def prune(self):
        """The next file may get the inode of one of these."""
        self.settle()
        if self.chance.random() < 0.5:
            self.stop_now()
        for each in self.folder.glob("app.log?*"):
            each.unlink()
        (self.folder / "app.bak").unlink(missing_ok=True)
        if self.chance.random() < 0.3:
            (self.folder / "app.pid").write_bytes(b"not a line of the log\n")
        if self.chance.random() < 0.5:
            self.path.unlink()
            self.writer.close()
            self.reopen()

    def remount(self):
        if self.may_mount:
            self.prune()
            self.path.unlink()
            super().remount()
            self.reopen()

    def stop_now(self):
        if self.watcher.active:
            self.watcher.stop()
            self.position = self.watcher.position

    def stop(self):
        if self.chance.random() < 0.5:
            self.stop_now()
        else:
            self.stop_at = len(self.got) + self.chance.randint(1, 4)

    def restart(self):
        self.stop_now()
        print(" ", self.position)
        self.start(Tail(self.loop, self.path, self.on_line, position=self.position))

    def settle(self):
        self.finish_line()
        self.stop_at, self.is_unseen = None, False
        if not self.watcher.active:
            self.restart()
        super().settle()

    def check(self):
        assert len(self.got) == len(self.written), f"line {self.written[len(self.got)][:20]} never came"


def content(path):
    try:
        return path.read_bytes()
    except IsADirectoryError:
        return "folder"
    except (FileNotFoundError, NotADirectoryError):
        return None


class Tree(World):
    """Keeps a mirror, in which it copies only what is reported."""

    ACTS: ClassVar = {
        "write": 8,
        "hold": 2,
        "release": 2,
        "mkdir": 4,
        "move": 5,
        "move_out": 1,
        "move_in": 2,
        "remove": 2,
        "swap": 0.7,
        "remount": 0.5,
    }

    def begin(self):
        self.held, self.outside = [], []
        self.cleanup.callback(lambda: [file.close() for file in self.held])
        for _ in range(self.chance.randint(0, 6)):
            self.chance.choice([self.write, self.mkdir])()
        self.recursive, self.completed, existing, self.excludes = (self.chance.random() < 0.7 for _ in "1234")
        print(f"{self.recursive=} {self.completed=} {existing=} {self.excludes=}")
        self.mirror = {} if existing else self.disk()
        self.complete = dict(self.mirror)
        options = {"completed": self.completed, "existing": existing, "exclude": self.is_excluded}
        if self.chance.random() < 0.2 and existing:
            self.fail()
        self.start(Directory(self.loop, self.folder, self.on_changes, self.recursive, **options))

    def is_excluded(self, name):
        return self.excludes and "x" in name

    def disk(self):
        found = self.folder.rglob("*") if self.recursive else self.folder.iterdir()
        names = {str(each.relative_to(self.folder)): each for each in found}
        return {name: content(each) for name, each in names.items() if not self.is_excluded(name)}

    def on_changes(self, watcher, changes):
        print(" ", changes)
        with self.spared():
            for change, name in changes:
                if change == "overflow":  # Anything may have been written.
                    self.mirror = {each: content(self.folder / each) for each in self.mirror}
                    self.complete = dict(self.mirror)
                if name == ".":
                    continue
                assert not self.is_excluded(name)
                assert (name in self.mirror) == (change != "created"), (change, name)
                self.mirror[name] = content(self.folder / name)
                if change == "completed":
                    self.complete[name] = self.mirror[name]
                elif change == "removed":
                    del self.mirror[name]
                    self.complete.pop(name, None)

    def place(self):
        folders = [self.folder, *filter(FilePath.is_dir, sorted(self.folder.rglob("*")))]
        place = self.chance.choice(folders) / self.chance.choice("abcx")
        print(" ", place.relative_to(self.folder))
        return place

    def write(self):
        with suppress(IsADirectoryError):
            self.place().write_bytes(self.text())

    def hold(self):
        with suppress(IsADirectoryError):
            self.held.append(self.place().open("ab", 0))
            self.held[-1].write(self.text())

    def release(self):
        if self.held:
            with self.held.pop(0) as file:
                file.write(self.text())

    def mkdir(self):
        with suppress(OSError):
            (self.place() / self.chance.choice(["", "a", "a/b"])).mkdir(parents=True)

    def move(self):
        with suppress(OSError):
            self.place().rename(self.place())

    def move_out(self):
        with suppress(OSError):
            self.outside.append(self.place().rename(self.top / self.text().decode()))

    def move_in(self):
        with suppress(OSError, IndexError):
            self.outside.pop().rename(self.place())

    def remove(self):
        place = self.place()
        shutil.rmtree(place) if place.is_dir() else place.unlink(missing_ok=True)

    def swap(self):
        """For a tree with the same names, and other text."""
        if not self.is_mounted:
            old = self.folder.rename(self.top / self.text().decode())
            shutil.copytree(
                old, self.folder, copy_function=lambda _, to: FilePath(to).write_bytes(self.text())
            )

    def check(self):
        disk = self.disk()
        if self.may_mount:  # A mount that came and went unseen may have hidden an entry from our own look.
            for name in [name for name, data in self.mirror.items() if data is None]:
                self.mirror[name] = self.complete[name] = disk.get(name)
        assert self.mirror == disk, f"reported {self.mirror}, but there is {disk}"
        open_files = {os.fstat(file.fileno())[1:3] for file in self.held}
        for name, data in disk.items() if self.completed else ():
            if data != "folder" and (self.folder / name).stat()[1:3] not in open_files:
                assert self.complete.get(name) == data, f"{name} was never completed"


class Settings(World):
    """Reads its file whenever it is told to, through a link that is swapped."""

    ACTS: ClassVar = {"write": 4, "replace": 4, "remove": 2, "swap": 2, "move": 1, "remount": 1}

    def begin(self):
        self.path = self.folder / "current/settings"
        for _ in range(self.chance.randint(0, 2)):
            self.swap()
        if self.chance.random() < 0.2:
            self.fail()
        self.start(Path(self.loop, self.path, self.on_change))
        self.known = content(self.path)

    def on_change(self, watcher, change):
        print(" ", change)
        with self.spared():
            self.known = content(self.path)
        assert self.failure or (change == "removed") == (self.known is None)

    def write(self):
        with suppress(FileNotFoundError):
            self.path.write_bytes(self.text())

    def replace(self):
        with suppress(FileNotFoundError):
            self.path.with_name("new").write_bytes(self.text())
            self.path.with_name("new").rename(self.path)

    def remove(self):
        self.path.unlink(missing_ok=True)

    def swap(self):
        name = self.chance.choice("abc")
        (self.folder / name).mkdir(exist_ok=True)
        if self.chance.random() < 0.7:
            (self.folder / name / "settings").write_bytes(self.text())
        (self.folder / "link").symlink_to(name)
        (self.folder / "link").rename(self.path.parent)

    def move(self):
        with suppress(OSError):
            (self.folder / self.chance.choice("abc")).rename(self.folder / self.chance.choice("abc"))

    def check(self):
        assert self.known == content(self.path), f"it has {self.known}, but there is {content(self.path)}"


def program(chance):
    logging.getLogger("reactor").setLevel(logging.ERROR)
    can_mount()  # Before the loop, whose view of the mounts is that of its namespace.
    before, kind = open_fds(), chance.choice([Log, Log, Tree, Tree, Settings])
    print(kind.__name__)
    with ExitStack() as cleanup:
        # Memory is quicker, but only a disk reuses inodes.
        place = "/dev/shm" if chance.random() < 0.85 and os.access("/dev/shm", os.W_OK) else None
        top = FilePath(cleanup.enter_context(tempfile.TemporaryDirectory(dir=place)))
        loop = cleanup.enter_context(reactor.Loop())
        kind(chance, loop, cleanup.enter_context(virtual_time(loop, autojump=False)), top, cleanup).play()
    assert open_fds() == before


if __name__ == "__main__":
    driver.main(program, __doc__, batch=100)
