import ctypes
import os
import select
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from pathlib import Path

import pytest

from tests.isolation import PATIENCE

ROOT = Path(__file__).parent.parent
STRATEGIES = ["signalfd", "signalfd-only", "signalfd-guarded", "socketpair", "pipe"]
SIGNALFD_STRATEGIES = STRATEGIES[:3]
WAIT = 10 * PATIENCE

libc = ctypes.CDLL(None, use_errno=True)


def nothing(*_):
    pass


def run_until(loop, done):
    deadline = time.monotonic() + WAIT
    while not done():
        assert time.monotonic() < deadline, "the awaited event never came"
        loop.run_once(deadline - time.monotonic())


def is_readable(fd, timeout=0):
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(timeout * 1000))


def open_fds():
    """Without the listing's own descriptor, which is closed again by the time it is looked at."""
    return {fd for fd in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{fd}")}


def signal_set(field, status=None):
    """The signals in a field of /proc's status, such as SigBlk or SigCgt, for this thread by default."""
    status = Path("/proc/thread-self/status").read_text() if status is None else status
    bits = int(status.split(f"{field}:")[1].split()[0], 16)
    return {signo for signo in range(1, 65) if bits >> signo - 1 & 1 and signo not in (32, 33)}


def signal_state():
    return {field: signal_set(field) for field in ("SigBlk", "SigIgn", "SigCgt")}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def sigqueue(pid, signo, value):
    while libc.sigqueue(pid, signo, ctypes.c_void_p(value)):
        assert ctypes.get_errno() == 11  # EAGAIN: the queue is full for now.


def fork(action):
    """Runs `action` in a child, whose exit code is what it returns, or 99 if it raises."""
    pid = os.fork()
    if pid == 0:
        try:
            os._exit(action() or 0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(99)
    return pid


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def await_zombie(pid):
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


def held_child(code=0):
    """Forks a child that exits with `code` when the returned function is called."""
    reader, writer = os.pipe()
    pid = fork(lambda: os.read(reader, 1) and code)
    os.close(reader)
    return pid, lambda: (os.write(writer, b"x"), os.close(writer))


def on_thread(action):
    """Returns what `action` returns on a new thread, or raises what it raises."""
    outcome = []

    def run():
        try:
            outcome.append((action(), None))
        except BaseException as error:
            outcome.append((None, error))

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    result, error = outcome.pop()
    if error:
        raise error
    return result


def idle_thread():
    thread = threading.Thread(target=threading.Event().wait, name="bystander", daemon=True)
    thread.start()
    return thread


def python(source, *arguments, **options):
    """Runs a program in a new interpreter, and returns its output."""
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    return output_of(command, cwd=ROOT, **options)


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=12 * WAIT, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load_or_skip(library):
    try:
        return ctypes.CDLL(library)
    except OSError:
        pytest.skip(f"{library} is not installed")
