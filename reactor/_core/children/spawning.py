"""Starts programs with no window, and so with no handler even for an instant."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from reactor._core import descriptors
from reactor._core.children.launcher import launch
from reactor._core.children.table import table
from reactor._core.children.watcher import Child, prepare_for_child
from reactor._core.io.watcher import HasFileno
from reactor._core.loop import Loop
from reactor._core.watcher import checked_callback

Text = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Stdio = int | HasFileno | None


def spawn(
    loop: Loop,
    argv: Sequence[Text],
    on_exit: Callable[[Child, int | None], object],
    *,
    env: Mapping[str, str] | Mapping[bytes, bytes] | None = None,
    cwd: Text | None = None,
    stdin: Stdio = None,
    stdout: Stdio = None,
    stderr: Stdio = None,
    process_group: int | None = None,
    start_new_session: bool = False,
) -> Child:
    """Starts a program with no signal blocked or ignored, and returns its started `Child`.

    The options are those of `subprocess.Popen`. No shell is involved. A stream is a descriptor, an object
    with `fileno()`, `subprocess.DEVNULL` or, for stderr, `subprocess.STDOUT`.
    """
    if isinstance(argv, str | bytes | os.PathLike):
        raise TypeError(f"argv must be a list of arguments, such as ['ls', '-l'], not {argv!r}")
    arguments = [_encode(argument) for argument in argv]
    if not arguments:
        raise ValueError("argv is empty: it must name a program")
    if process_group is not None and (process_group < 0 or start_new_session):
        raise ValueError("process_group must be 0 or a group's id, and cannot go with start_new_session")
    variables = [_variable(name, value) for name, value in (os.environb if env is None else env).items()]
    directory = None if cwd is None else _encode(cwd)
    if directory is not None and not os.path.isdir(directory):
        raise descriptors.failure(errno.ENOENT, f"start a program in {cwd!r}", "no such directory")
    path = _find_program(arguments[0], env, directory)
    sys.audit("reactor.spawn", path, arguments, cwd, env)

    with ExitStack() as copies:
        streams = _streams([stdin, stdout, stderr], copies)
        checked_callback(on_exit)
        prepare_for_child(loop)
        group = -1 if process_group is None else process_group
        # The lock keeps another thread's loop from reaping the child as an orphan before it is watched.
        with table().lock:
            pid = launch(path, arguments, variables, directory, streams, group, start_new_session)
            if pid < 0:
                raise descriptors.failure(-pid, f"start {os.fsdecode(arguments[0])!r}")
            try:
                table().forget_reused(pid)
                return Child(loop, pid, on_exit).start()
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                raise


def _encode(text: Text) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"cannot pass {text!r} to a program: it contains a null byte")
    return encoded


def _variable(name: str | bytes, value: str | bytes) -> bytes:
    if not name or b"=" in _encode(name):
        raise ValueError(f"{name!r} cannot be the name of an environment variable")
    return _encode(name) + b"=" + _encode(value)


def _find_program(name: bytes, env: Any, directory: bytes | None) -> bytes:
    """Searches the child's PATH. posix_spawnp would search ours."""
    if b"/" in name:
        return name
    code = errno.ENOENT
    for folder in os.get_exec_path(env):
        path = os.path.join(os.fsencode(folder), name)
        seen_from_here = os.path.join(directory or b"", path)
        if os.path.isfile(seen_from_here):
            if os.access(seen_from_here, os.X_OK):
                return path
            code = errno.EACCES
    cause = "it is not on PATH" if code == errno.ENOENT else "it is not executable"
    raise descriptors.failure(code, f"start {os.fsdecode(name)!r}", cause)


def _streams(streams: list[Stdio], copies: ExitStack) -> list[int]:
    """Copies each stream to a number above 2, so that putting one in place cannot overwrite another."""
    fds: list[int] = []
    for name, stream in zip(("stdin", "stdout", "stderr"), streams, strict=True):
        if stream is None:
            fds.append(-1)
        elif stream == subprocess.STDOUT and name == "stderr":
            fds.append(1)
        else:
            with descriptors.explained(f"use {stream!r} as {name}"):
                if stream == subprocess.DEVNULL:
                    stream = copies.enter_context(open(os.devnull, "r+b", buffering=0))  # noqa: SIM115
                elif stream == subprocess.STDOUT:
                    raise ValueError(f"{name} cannot be STDOUT: only stderr can")
                elif isinstance(stream, int) and stream < 0:
                    raise ValueError(f"{name} must be a descriptor: for pipes, use reactor.service.Process")
                fds.append(fcntl.fcntl(stream, fcntl.F_DUPFD_CLOEXEC, 3))
            copies.callback(os.close, fds[-1])
    return fds
