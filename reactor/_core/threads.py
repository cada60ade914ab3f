"""Finds a thread to which the kernel could deliver a signal instead of leaving it for the signalfd."""

import threading
import time
from pathlib import Path

_TASKS = Path("/proc/self/task")
_LIBC_SIGNAL = 32  # No program can block it. libc does, with all others, while a thread starts or ends.
_ATTEMPTS = 10


def exposed_thread(signo: int) -> str | None:
    """Describes a thread that leaves `signo` unblocked, if there is one."""
    for _ in range(_ATTEMPTS):
        try:
            exposed = [int(task.name) for task in _TASKS.iterdir() if _is_exposed(task, signo)]
        except InterruptedError:  # Python does not try opendir again by itself.
            return exposed_thread(signo)
        if not exposed:
            return None
        for thread in threading.enumerate():
            if thread.native_id in exposed:
                return f"thread {thread.name!r} (id {thread.native_id})"
        # One that Python does not know may be just starting, or just ending after a join.
        time.sleep(0.001)
    return f"thread {_status(_TASKS / str(exposed[0])).get('Name', '')!r} (id {exposed[0]})"


def _status(task: Path) -> dict[str, str]:
    try:
        lines = (task / "status").read_text(errors="replace").split("\n")
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _is_exposed(task: Path, signo: int) -> bool:
    status = _status(task)
    if not status or status["State"][0] in "ZX" or status["Threads"] == "0":
        return False
    blocked = int(status["SigBlk"], 16)
    in_transit = blocked >> _LIBC_SIGNAL - 1 & 1 and status["State"][0] != "S"
    return bool(in_transit) or not blocked >> signo - 1 & 1
