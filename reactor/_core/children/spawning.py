"""Starts programs with no window, and so with no handler even for an instant.

This is compiled for atomicity: no KeyboardInterrupt can come between starting a child and watching it.
"""

from __future__ import annotations

import errno
import os
import signal
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from reactor._core import descriptors
from reactor._core.children.launcher import launch
from reactor._core.children.plan import Environment, Limits, Plan, Stdio, Text
from reactor._core.children.watcher import Child, UnobtrusiveChild, prepare_for_child
from reactor._core.loop import Loop

if TYPE_CHECKING:
    from reactor._core.children.table import table
    from reactor._core.watcher import checked_callback

OnExit = Callable[[Child, int | None], object]
Explain = Callable[[Plan, int, str], OSError]


def spawn(
    loop: Loop,
    argv: Sequence[Text],
    on_exit: OnExit,
    *,
    env: Environment | None = None,
    cwd: Text | None = None,
    stdin: Stdio = None,
    stdout: Stdio = None,
    stderr: Stdio = None,
    process_group: int | None = None,
    start_new_session: bool = False,
    pass_fds: Collection[int] = (),
    user: int | str | None = None,
    group: int | str | None = None,
    extra_groups: Iterable[int | str] | None = None,
    umask: int = -1,
    death_signal: int | None = None,
    rlimits: Limits | None = None,
) -> Child:
    """Starts a program with no signal blocked or ignored, and returns its started `Child`.

    The options are those of `subprocess.Popen`. No shell is involved. A stream is a descriptor, an object
    with `fileno()`, `subprocess.DEVNULL` or, for stderr, `subprocess.STDOUT`. The program gets `death_signal`
    when the calling thread ends, and `rlimits` maps `resource.RLIMIT_*` to `(soft, hard)`.
    """
    plan = Plan(
        argv,
        env=env,
        cwd=cwd,
        process_group=process_group,
        start_new_session=start_new_session,
        pass_fds=pass_fds,
        user=user,
        group=group,
        extra_groups=extra_groups,
        umask=umask,
    )
    plan.confine(death_signal, rlimits)
    return start_program(loop, plan, [stdin, stdout, stderr], on_exit)


def _explain(plan: Plan, code: int, step: str) -> OSError:
    cause = os.strerror(code)
    if step == "cwd":
        cause = "no such directory" if code in (errno.ENOENT, errno.ENOTDIR) else cause
        return descriptors.failure(code, f"start a program in {os.fsdecode(plan.cwd or b'')!r}", cause)
    if step == "program" and b"/" not in plan.program:
        if code == errno.EACCES and not any(map(os.path.exists, plan.paths)):
            code = errno.ENOENT  # What refused was a folder on PATH that we may not search.
        cause = {errno.ENOENT: "it is not on PATH", errno.EACCES: "it is not executable"}.get(code, cause)
    elif step not in ("program", "process"):
        cause = f"setting its {step} failed: {cause}"
    return descriptors.failure(code, f"start {os.fsdecode(plan.program)!r}", cause)


def start_program(
    loop: Loop,
    plan: Plan,
    streams: Sequence[Stdio],
    on_exit: OnExit,
    explain: Explain | None = None,
    kind: type[Child] = Child,
) -> Child:
    """Carries a plan out, and watches the child. A failure raises `explain(plan, errno, step)`."""
    checked_callback(on_exit)
    sys.audit("reactor.spawn", plan.program, plan.argv, plan.cwd, plan.env)
    try:
        plan.use_streams(streams)
        prepare_for_child(loop, kind is not UnobtrusiveChild)
        # The lock keeps another thread's loop from reaping the child as an orphan before it is watched.
        with table().lock:
            pid, step = launch(plan)
            if pid < 0:
                raise (explain or _explain)(plan, -pid, step)
            try:
                table().forget_reused(pid)
                return kind(loop, pid, on_exit).start()
            except BaseException:
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
                raise
    finally:
        plan.close_copies()
