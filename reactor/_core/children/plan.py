"""Checks the options of a program's start, and turns them into what the launcher takes."""

from __future__ import annotations

import fcntl
import grp
import operator
import os
import pwd
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from reactor._core import descriptors
from reactor._core.io.watcher import HasFileno
from reactor._core.signals.info import VALID

if TYPE_CHECKING:
    from reactor._core import native as c

Text = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Stdio = int | HasFileno | None
Environment = Mapping[str, str] | Mapping[bytes, bytes]
Limits = Mapping[int, tuple[int, int]]

_RESOURCES, _UNLIMITED = 16, 0xFFFFFFFFFFFFFFFF
_DEVNULL, _STDOUT = -3, -2  # Those of `subprocess`, which is slow to import.
_ENCODING, _ERRORS = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_NAMES = ("stdin", "stdout", "stderr")


class Plan:
    """How to start a program. The options mean what they do to `subprocess.Popen`.

    `take_terminal`, `mask` and `defaulted` are not options of Popen's, and may be set afterwards.
    """

    def __init__(
        self,
        argv: Sequence[Text],
        *,
        executable: Text | None = None,
        env: Environment | None = None,
        cwd: Text | None = None,
        process_group: int | None = None,
        start_new_session: bool = False,
        close_fds: bool = False,
        pass_fds: Collection[int] = (),
        user: int | str | None = None,
        group: int | str | None = None,
        extra_groups: Iterable[int | str] | None = None,
        umask: int = -1,
    ) -> None:
        if type(argv) not in (list, tuple) and isinstance(argv, str | bytes | os.PathLike):
            raise TypeError(f"argv must be a list of arguments, such as ['ls', '-l'], not {argv!r}")
        self.argv = [_encode(argument) for argument in argv]
        if not self.argv:
            raise ValueError("argv is empty: it must name a program")
        if process_group is not None and (process_group < 0 or start_new_session):
            raise ValueError("process_group must be 0 or a group's id, and cannot go with start_new_session")
        if isinstance(extra_groups, str):
            raise ValueError(f"extra_groups must be a list of groups, not {extra_groups!r}")
        self.program = self.argv[0] if executable is None else _encode(executable)
        self.paths = [self.program] if b"/" in self.program else _candidates(self.program, env)
        self.env = None if env is None else [_variable(name, value) for name, value in env.items()]
        self.cwd = None if cwd is None else _encode(cwd)
        self.kept = sorted(set(map(_open_descriptor, pass_fds))) if pass_fds or close_fds else None
        self.process_group = -1 if process_group is None else process_group
        self.new_session = bool(start_new_session)
        self.uid = -1 if user is None else _id_of("user", user, pwd.getpwnam)
        self.gid = -1 if group is None else _id_of("group", group, grp.getgrnam)
        self.groups = None
        if extra_groups is not None:
            self.groups = [_id_of("group", each, grp.getgrnam) for each in extra_groups]
        self.umask = operator.index(umask)
        self.stdio = [-1, -1, -1]
        self.limits: list[tuple[int, list[int]]] = []
        self.death_signal = -1
        self._copies: list[int] = []
        self.take_terminal = False  # Makes its stdin its controlling terminal.
        self.mask: Iterable[int] = ()
        self.defaulted: Iterable[int] | None = None  # If given, other ignored signals stay ignored.

    def confine(self, death_signal: int | None, rlimits: Limits | None) -> None:
        """Takes the two options that Popen lacks."""
        if death_signal is not None and operator.index(death_signal) not in VALID:
            raise ValueError(f"death_signal must be a signal or None, not {death_signal!r}")
        if rlimits is not None and not isinstance(rlimits, Mapping):
            raise TypeError(f"rlimits must be a dict of resource.RLIMIT_* to (soft, hard), not {rlimits!r}")
        self.limits = [_limit(which, pair) for which, pair in (rlimits or {}).items()]
        self.death_signal = -1 if death_signal is None else death_signal

    def use_streams(self, streams: Sequence[Stdio]) -> None:
        """Call `close_copies` afterwards, even if this raises."""
        for number in range(3):
            stream = streams[number]
            if stream is not None:
                self.stdio[number] = (
                    1 if number == 2 and stream == _STDOUT else self._copy(_NAMES[number], stream)
                )

    def _copy(self, name: str, stream: int | HasFileno) -> int:
        """Gives it a number above 2, so that putting one stream in place cannot overwrite another."""
        if stream == _STDOUT:
            raise ValueError(f"{name} cannot be STDOUT: only stderr can")
        if stream != _DEVNULL and isinstance(stream, int) and stream < 0:
            raise ValueError(f"{name} must be a descriptor: for pipes, use reactor.service.Process")
        if type(stream) is int and stream > 2 and c.is_open(stream):
            return stream
        try:
            if stream == _DEVNULL:
                self._copies.append(stream := os.open(os.devnull, os.O_RDWR))
            self._copies.append(fcntl.fcntl(stream, fcntl.F_DUPFD_CLOEXEC, 3))
        except OSError as error:
            raise descriptors.failure(error.errno, f"use {stream!r} as {name}") from None
        return self._copies[-1]

    def close_copies(self) -> None:
        while self._copies:
            os.close(self._copies.pop())


def _encode(text: Text) -> bytes:
    encoded = text.encode(_ENCODING, _ERRORS) if type(text) is str else bytes(os.fsencode(text))
    if b"\0" in encoded:
        raise ValueError(f"cannot pass {text!r} to a program: it contains an embedded null byte")
    return encoded


def _limit(which: int, pair: tuple[int, int]) -> tuple[int, list[int]]:
    if not isinstance(which, int) or not 0 <= which < _RESOURCES:
        raise ValueError(f"a key of rlimits must be one of resource.RLIMIT_*, not {which!r}")
    if (
        not isinstance(pair, tuple | list)
        or len(pair) != 2
        or not all(isinstance(each, int) for each in pair)
    ):
        raise TypeError(f"a value of rlimits must be two integers, (soft, hard), not {pair!r}")
    soft, hard = [_UNLIMITED if each == -1 else each for each in pair]
    if not 0 <= soft <= hard <= _UNLIMITED:
        raise ValueError(f"a limit needs 0 <= soft <= hard, or resource.RLIM_INFINITY, not {pair!r}")
    return which, [soft, hard]


def _variable(name: str | bytes, value: str | bytes) -> bytes:
    if not name or b"=" in _encode(name):
        raise ValueError(f"{name!r} cannot be the name of an environment variable")
    return _encode(name) + b"=" + _encode(value)


def _candidates(name: bytes, env: Any) -> list[bytes]:
    """The child's PATH is the one that counts."""
    folders = (
        os.environb.get(b"PATH", os.defpath.encode()).split(b":") if env is None else os.get_exec_path(env)
    )
    return [os.fsencode(folder) + b"/" + name if folder else name for folder in folders]


def _open_descriptor(fd: int) -> int:
    if operator.index(fd) < 0:
        raise ValueError(f"pass_fds must hold descriptors, not {fd}")
    with descriptors.explained(f"pass fd {fd} to a program"):
        os.get_inheritable(fd)
    return operator.index(fd)


def _id_of(kind: str, who: int | str, look_up: Callable[[str], Sequence[Any]]) -> int:
    if isinstance(who, str):
        try:
            return int(look_up(who)[2])
        except KeyError:
            raise KeyError(f"there is no {kind} called {who!r}") from None
    if not isinstance(who, int):
        raise TypeError(f"a {kind} is a name or a number, not {who!r}")
    if not 0 <= who < 0xFFFFFFFF:
        raise ValueError(f"{who} cannot be the id of a {kind}")
    return who
