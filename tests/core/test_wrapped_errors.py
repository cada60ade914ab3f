"""A wrapped built-in answers a bad call exactly as it did before it was wrapped."""

import json

import pytest

from tests.helpers import python

# It needs a new interpreter, in which nothing has been wrapped yet.
COMPARISON = """
import _posixsubprocess, _signal, _thread, faulthandler, json, os, signal, sys, warnings
from signal import SIG_BLOCK, SIGKILL, SIGTERM
import reactor

class Index:
    def __init__(self, value): self.value = value
    def __index__(self): return self.value

class Unhashable(Index):
    __hash__ = None

def failing():
    yield SIGTERM
    raise KeyError("from the iterator")

def then_failing(first):
    yield first
    raise KeyError("from the iterator")

def outcome(call):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = repr(eval(call))
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
    return [result, *[str(each.message) for each in warned]]

ME = _thread.get_ident()
calls = json.loads(sys.argv[2])
before = {call: outcome(call) for call in calls}
with reactor.Loop(sys.argv[1]) as loop:
    reactor.Signal(loop, SIGTERM, print).start()
    warnings.simplefilter("ignore")
    during = {call: outcome(call) for call in calls}
    assert loop.run_once(0) == 0, "a bad call sent the signal"
print(json.dumps([before, during, {call: outcome(call) for call in calls}]))
"""

FUNCTIONS = """
    _posixsubprocess.fork_exec os.posix_spawn os.posix_spawnp os.system os.execv os.execve _signal.signal
    _signal.getsignal _signal.pthread_sigmask signal.raise_signal signal.pthread_kill signal.set_wakeup_fd
    faulthandler.register faulthandler.unregister _thread.start_new_thread _thread.start_new
"""
WRONG_SHAPES = ["", "None", "None, None", "None, None, None", "*[None] * 30", "plain=1", "self=1", "15, x=1"]
NO_SIGNALS = ["-1", "65", "2**31", "2**70", "15.0", "'15'", "[]", "Index('15')", "Unhashable(99)"]
TAKING_A_SIGNAL = [
    "_signal.signal({}, print)",
    "_signal.getsignal({})",
    "_signal.pthread_sigmask(SIG_BLOCK, [{}])",
    "_signal.pthread_sigmask({}, [])",
    "_signal.pthread_sigmask({}, None)",
    "_signal.pthread_sigmask(SIG_BLOCK, then_failing({}))",
    "signal.raise_signal({})",
    "signal.pthread_kill(ME, {})",
    "signal.pthread_kill('me', {})",
    "_thread.interrupt_main({})",
    "faulthandler.register({})",
    "faulthandler.register(signum={})",
    "faulthandler.unregister({})",
]
BAD_CALLS = [
    *[f"{function}({shape})" for function in FUNCTIONS.split() for shape in WRONG_SHAPES],
    *[call.format(signo) for call in TAKING_A_SIGNAL for signo in NO_SIGNALS],
    "_signal.signal(SIGTERM, None)",
    "_signal.signal(SIGTERM, 'ignore')",
    "_signal.signal(SIGKILL, print)",
    "_signal.signal(signalnum=SIGTERM, handler=print)",
    "_signal.getsignal(signalnum=SIGTERM)",
    "_signal.pthread_sigmask(SIG_BLOCK, SIGTERM)",
    "_signal.pthread_sigmask(SIG_BLOCK, failing())",
    "_signal.pthread_sigmask(SIG_BLOCK, [0])",
    "_signal.pthread_sigmask(SIG_BLOCK, [32])",
    "_signal.pthread_sigmask(SIG_BLOCK, mask=[])",
    "_signal.pthread_sigmask(signal.SIG_UNBLOCK, [Unhashable(15)])",
    "signal.raise_signal(SIGTERM, SIGTERM)",
    "signal.pthread_kill(1.5, SIGTERM)",
    "signal.pthread_kill(ME, signalnum=SIGTERM)",
    "signal.set_wakeup_fd(999)",
    "signal.set_wakeup_fd(1)",
    "signal.set_wakeup_fd(fd=-1)",
    "_thread.interrupt_main(SIGTERM, SIGTERM)",
    "_thread.interrupt_main(signum=SIGTERM)",
    "_thread.start_new_thread(print)",
    "_thread.start_new_thread(print, [])",
    "_thread.start_new_thread(print, (), [])",
    "faulthandler.register(signal.SIGSEGV)",
    "faulthandler.register(SIGTERM, file=-1)",
    "os.forkpty(1)",
    "os.forkpty(x=1)",
    "os.system('\\0')",
    "os.execv('/nonexistent', ['x'])",
    "os.execv('/nonexistent', [])",
    "os.execve('/nonexistent', ['x'], {'=a=': ''})",
    "os.posix_spawn('/nonexistent', ['x'], {})",
    "os.posix_spawn('/nonexistent', ['x'], {}, setsigmask=[99])",
]


@pytest.mark.parametrize("strategy", ["signalfd", "signalfd-guarded", "pipe"])
def test_a_wrapped_function_raises_its_own_errors(strategy):
    before, during, after = json.loads(python(COMPARISON, strategy, json.dumps(BAD_CALLS)))
    assert {call: (before[call], got) for call, got in during.items() if got != before[call]} == {}
    assert after == before
