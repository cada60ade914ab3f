"""Starting a program from Python: the child's mask is the program's own, and no handler stays."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
from signal import SIGCHLD, SIGHUP, SIGRTMIN, SIGTERM, SIGUSR1, SIGWINCH

import pytest

import reactor
from tests.core.test_guard import copy_status
from tests.core.test_signals import send, watch
from tests.helpers import (
    exit_code,
    fork,
    nothing,
    on_thread,
    output_of,
    python,
    run_until,
    signal_set,
    sigqueue,
)

EVERY_WAY = """
import asyncio, multiprocessing, os, pty, shutil, signal, subprocess, sys, threading, warnings
from os import execv, execve, posix_spawn, posix_spawnp, system
from subprocess import Popen

ARGV = [shutil.which("cp"), "/proc/self/status", "status"]
LINE = "exec " + " ".join(ARGV)

def wait(pid):
    assert os.waitpid(pid, 0)[1] == 0

def in_process(method):
    child = multiprocessing.get_context(method).Process(target=shutil.copyfile, args=ARGV[1:])
    child.start()
    child.join()

async def with_asyncio():
    await (await asyncio.create_subprocess_exec(*ARGV)).wait()

WAYS = {
    "vfork": lambda: Popen(ARGV).wait(),
    "Popen's posix_spawn": lambda: subprocess.run(ARGV, close_fds=False),
    "preexec_fn": lambda: subprocess.run(ARGV, preexec_fn=int),
    "session": lambda: subprocess.run(ARGV, start_new_session=True, cwd="."),
    "posix_spawn": lambda: wait(posix_spawn(ARGV[0], ARGV, os.environ)),
    "posix_spawnp": lambda: wait(posix_spawnp("cp", ARGV, os.environ)),
    "system": lambda: system(LINE),
    "popen": lambda: os.popen(LINE).close(),
    "spawnv": lambda: os.spawnv(os.P_WAIT, ARGV[0], ARGV),
    "spawnlpe": lambda: os.spawnlpe(os.P_WAIT, "cp", *ARGV, os.environ),
    "execv": lambda: wait(os.fork() or execv(ARGV[0], ARGV)),
    "execve": lambda: wait(os.fork() or execve(ARGV[0], ARGV, {})),
    "pty": lambda: wait(pty.fork()[0] or execv(ARGV[0], ARGV)),
    "fork": lambda: in_process("fork"),
    "spawn": lambda: in_process("spawn"),
    "forkserver": lambda: in_process("forkserver"),
    "asyncio": lambda: asyncio.run(with_asyncio()),
    "reactor.aio": lambda: reactor.aio.run(with_asyncio()),
}

def bits(field, path):
    with open(path) as status:
        return int(status.read().split(field)[1].split()[0], 16) & ~(3 << 31)

def try_all():
    for name, start in WAYS.items():
        start()
        # A shell may clear its mask.
        assert bits("SigBlk:", "status") in ((OWN, 0) if name in ("system", "popen") else (OWN,)), name
        os.remove("status")
        assert not bits("SigCgt:", "/proc/self/status") & WATCHED, name
    print(len(WAYS))

if __name__ == "__main__":
    import reactor, reactor.aio
    warnings.simplefilter("ignore", DeprecationWarning)
    OWN = 1 << signal.SIGUSR1 - 1 | 1 << signal.SIGHUP - 1
    WATCHED = 1 << signal.SIGHUP - 1 | 1 << signal.SIGTERM - 1 | 1 << signal.SIGCHLD - 1
    with reactor.Loop() as loop:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        for signo in (signal.SIGHUP, signal.SIGTERM, signal.SIGCHLD):
            reactor.Signal(loop, signo, print).start()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        if sys.argv[1] == "main":
            try_all()
        else:
            (thread := threading.Thread(target=try_all)).start()
            thread.join()
"""


@pytest.mark.parametrize("thread", ["main", "another"])
def test_every_way_to_start_a_program_is_clean_and_leaves_no_handler(thread, tmp_path):
    (tmp_path / "program.py").write_text(EVERY_WAY)
    assert output_of([sys.executable, "program.py", thread], cwd=tmp_path) == "18\n"


@pytest.mark.parametrize("execute", [os.execv, lambda *arguments: os.execve(*arguments, {}), os.execvp])
def test_a_program_that_replaces_itself_keeps_its_own_mask_and_what_that_holds_back(execute, tmp_path):
    def replace():
        loop = reactor.Loop()
        watch(loop, SIGTERM), watch(loop, SIGHUP)
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGHUP])
        send(SIGHUP)
        execute("/bin/cp", copy_status(tmp_path / "status"))

    assert exit_code(fork(replace)) == 0
    status = (tmp_path / "status").read_text()
    assert signal_set("SigBlk", status) == signal_set("ShdPnd", status) == {SIGHUP}


def test_a_start_that_fails_closes_its_window(loop):
    watch(loop, SIGTERM)
    pytest.raises(FileNotFoundError, os.execv, "/no/such", ["x"])
    pytest.raises(TypeError, os.system)
    assert signal_set("SigBlk") == {SIGTERM} and SIGTERM not in signal_set("SigCgt")


def test_wrapped_functions_look_the_same_even_to_code_that_is_hot(loop, tmp_path):
    def looks():
        functions = [os.system, os.execve, signal.raise_signal]
        described = [(f.__name__, f.__doc__, f.__text_signature__, repr(f), hash(f)) for f in functions]
        return described, pickle.dumps(functions), os.execve in os.supports_fd

    def hot(path, argv):
        try:
            os.execv(path, argv)
        except OSError:
            return None

    for _ in range(2000):
        hot("/no/such", ["x"])
    before = looks()

    def replace():
        watch(reactor.Loop(), SIGTERM)
        assert looks() == before
        hot("/bin/cp", copy_status(tmp_path / "status"))

    assert exit_code(fork(replace)) == 0
    assert signal_set("SigBlk", (tmp_path / "status").read_text()) == set()


def test_nothing_is_wrapped_until_a_signal_is_held_and_no_audit_hook_is_ever_added():
    assert python("""
        import ctypes, os, sys, reactor
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and print("hook"))
        is_wrapped = lambda: not ctypes.pythonapi.PyCFunction_GetFlags(ctypes.py_object(os.system))
        with reactor.Loop() as loop:
            loop.run()
            print(is_wrapped())
            reactor.Signal(loop, 10, print).start()
            print(is_wrapped())
    """).split() == ["False", "True"]


def test_a_function_that_cannot_be_wrapped_keeps_the_net_on_and_says_so():
    reason, mask = python("""
        import posix, os
        real = posix.system
        os.system = posix.system = lambda command: real(command)
        import reactor
        with reactor.Loop() as loop:
            reactor.Signal(loop, 15, print).start()
            print(loop.signals, loop.guard_reason, flush=True)
            os.system("exec grep SigBlk /proc/self/status")
    """).splitlines()
    assert reason.startswith("signalfd-guarded SIGTERM") and "built-in system" in reason
    assert signal_set("SigBlk", mask) == set()


SPAWNS = {
    "subprocess": lambda: subprocess.run(["true"]),
    "posix_spawn": lambda: exit_code(os.posix_spawn("/bin/true", ["true"], os.environ)),
    "system": lambda: os.system("true"),
}


@pytest.fixture(params=SPAWNS)
def start_spawning(request):
    """Starts a thread that spawns without pause. Returns a function that ends it and counts its spawns."""
    ended, spawns = threading.Event(), []

    def spawn():
        while not ended.is_set():
            spawns.append(SPAWNS[request.param]())

    thread = threading.Thread(target=spawn, daemon=True)
    return lambda: thread.start() or (lambda: (ended.set(), thread.join(), len(spawns))[-1])


def test_queued_signals_are_not_lost_doubled_or_reordered_by_windows(loop, start_spawning):
    infos, total = watch(loop, SIGRTMIN), 50_000

    def queue():
        for value in range(total):
            sigqueue(os.getppid(), SIGRTMIN, value)
            sum(range(value % 500))

    sender, stop = fork(queue), start_spawning()
    run_until(loop, lambda: len(infos) >= total)
    assert stop() and exit_code(sender) == loop.run_once(0) == 0
    assert [info.value for info in infos] == list(range(total))
    assert SIGRTMIN not in signal_set("SigCgt")


@pytest.mark.parametrize("signo", [SIGWINCH, signal.SIGURG, SIGTERM])
def test_a_standard_signal_is_not_lost_or_doubled_by_windows(loop, start_spawning, signo):
    (reader, writer), infos, total = os.pipe(), [], 3000
    reactor.Signal(loop, signo, lambda _, info: (infos.append(info), os.write(writer, b"x"))).start()
    sender = fork(lambda: [(os.kill(os.getppid(), signo), os.read(reader, 1)) for _ in range(total)] and 0)
    stop = start_spawning()
    run_until(loop, lambda: len(infos) >= total)
    assert stop() and exit_code(sender) == loop.run_once(0) == 0
    assert {info.pid for info in infos} == {sender}
    if signo == SIGTERM:
        assert loop.guard_reason is None
    else:
        assert "could discard" in loop.guard_reason and loop.signals == "signalfd-guarded"


def test_no_exit_is_lost_to_windows(loop, start_spawning):
    codes = []
    reactor.spawn(loop, ["true"], nothing)
    stop = start_spawning()
    for number in range(300):
        reactor.spawn(loop, ["sh", "-c", f"exit {number % 200}"], lambda _, code: codes.append(code))
        loop.run()
    assert stop() and codes == [number % 200 for number in range(300)]
    assert SIGCHLD not in signal_set("SigCgt")


@pytest.mark.parametrize("earlier", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize("signo", [SIGHUP, SIGWINCH, SIGCHLD, signal.SIGINT])
@pytest.mark.parametrize("way", SPAWNS)
def test_a_pending_signal_outlasts_a_window(loop, way, signo, earlier):
    signal.signal(signo, earlier)
    infos = watch(loop, signo)
    send(signo)
    SPAWNS[way]()
    run_until(loop, lambda: infos)
    assert infos[0].pid == os.getpid()


def test_a_backlog_longer_than_the_ring_outlasts_a_window(loop):
    infos, sigqueue = watch(loop, SIGRTMIN), ctypes.CDLL(None).sigqueue
    sent = [value for value in range(70_000) if not sigqueue(os.getpid(), SIGRTMIN, ctypes.c_void_p(value))]
    on_thread(SPAWNS["subprocess"])
    run_until(loop, lambda: len(infos) >= len(sent))
    assert [info.value for info in infos] == sent


def test_a_handler_that_c_code_installs_is_back_when_the_watcher_stops(loop):
    watcher = reactor.Signal(loop, SIGUSR1, nothing).start()
    libc = ctypes.CDLL(None)
    libc.signal(SIGUSR1, libc.getpid)
    subprocess.run(["true"])
    watcher.stop()
    assert SIGUSR1 in signal_set("SigCgt")
