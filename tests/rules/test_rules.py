import gc
import signal
import subprocess
import sys
import threading

import pytest

import reactor
from reactor._core import atomic
from tests.helpers import ROOT, exit_code, fork, nothing
from tests.rules import borrowed_calls, members
from tests.test_sealed import FACES, PACKAGE

COMPILED_FACES = [
    path
    for path in FACES
    if path.suffix == ".pyx" or (path.suffix == ".py" and path.with_suffix(".pxd").exists())
]

GENERATED = """
  struct __pyx_obj_4wire_Receiver *receiver;
  /* "wire.py":7
  %s;
"""


@pytest.mark.parametrize(
    ("call", "is_borrowed"),
    [
        ("((struct t *)__pyx_v_self->receiver->__pyx_vtab)->on_sent(__pyx_v_self->receiver)", True),
        ("__pyx_f_4wire_on_data(((struct t *)__pyx_v_self->__pyx_base.receiver), __pyx_v_data)", True),
        ("((struct t *)__pyx_v_receiver->__pyx_vtab)->on_sent(__pyx_v_receiver)", False),
        ("__pyx_f_4wire_is_open(__pyx_v_self->fd)", False),
    ],
)
def test_a_call_on_a_field_is_found_in_generated_c(call, is_borrowed):
    assert (
        list(borrowed_calls.calls_on_fields(GENERATED % call)) == [("wire.py", 7, "receiver")] * is_borrowed
    )


def test_only_a_store_after_construction_makes_a_field_unsafe():
    source = """
def __init__(self): self.first = 1
def drop(self): self.later = None
def make():
    wire = Wire.__new__(Wire)
    wire.fresh = other.shared = 1
"""
    assert set(borrowed_calls.reassigned_fields(source)) == {"later", "shared"}


@pytest.mark.parametrize("path", COMPILED_FACES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_face_uses_only_the_listed_members_of_a_watcher(path):
    assert list(members.forbidden_members(path.read_text())) == []


@pytest.mark.parametrize(
    "source",
    [
        "x = event._next",
        "class Event(Alarm):\n    def f(self): self._active",
        "class Uloop:\n    x = w._loop",
    ],
)
def test_a_forbidden_member_is_found(source):
    assert len(list(members.forbidden_members(source))) == 1


def test_the_api_offers_nothing_that_no_face_uses():
    assert {name for name in members.offered_names() if name[0] != "_"} - set(members.used_names()) == set()


def test_no_other_thread_runs_while_the_collector_is_held_back(strategy):
    def look():
        while gc.isenabled() and not done.is_set():
            pass
        seen.append(gc.isenabled())

    done, seen = threading.Event(), []
    reactor.reserve(signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN)
    sys.setswitchinterval(1e-5)
    (thread := threading.Thread(target=look)).start()
    for _ in range(40):
        with reactor.Loop(strategy) as loop, reactor.reserve(signal.SIGUSR2):
            if strategy != "signalfd-only":
                reactor.Signal(loop, signal.SIGHUP, nothing).start()
            for signo in (signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN):
                reactor.Signal(loop, signo, nothing).start()
                signal.signal(signo, signal.signal(signo, nothing))
            reactor.spawn(loop, ["true"], lambda *_, loop=loop: loop.stop())
            loop.run()
            if strategy != "signalfd-only":
                subprocess.run(["true"], cwd=ROOT)
    done.set()
    thread.join()
    assert seen == [True]


@pytest.mark.skipif(not atomic.IS_CHECKED, reason="only the sanitized build has the assertion")
def test_python_code_inside_atomically_is_fatal_in_the_sanitized_build():
    def trespass():
        with atomic.Atomically():
            nothing()

    assert exit_code(fork(trespass)) == -signal.SIGABRT
