"""Signal numbers, and what is known of one delivery."""

import operator
import signal
from typing import NamedTuple

_UNCATCHABLE = {signal.SIGKILL, signal.SIGSTOP}
FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
VALID = frozenset(signal.valid_signals())


class SignalInfo(NamedTuple):
    """One delivery of a signal. A field that the strategy cannot know is None."""

    signo: int
    pid: int | None
    uid: int | None
    code: int | None
    value: int | None  # sigqueue's sival_int
    pointer: int | None  # sigqueue's sival_ptr: the whole payload


def signal_name(signo: int) -> str:
    """Such as "SIGHUP" or "SIGRTMIN+3"."""
    try:
        return signal.Signals(signo).name
    except ValueError:
        return f"SIGRTMIN+{signo - signal.SIGRTMIN}" if signo in VALID else f"signal {signo}"


def watchable(signo: int) -> int:
    """Returns `signo` as a plain int, or says why no loop can watch it."""
    signo = int(operator.index(signo))
    if signo not in VALID:
        cause = "no such signal is open to programs"
    elif signo in _UNCATCHABLE:
        cause = "the kernel lets no process catch or block it"
    elif signo in FAULTS:
        cause = "a fault cannot wait for the loop's next turn; use faulthandler"
    else:
        return signo
    raise ValueError(f"cannot watch {signal_name(signo)}: {cause}")
