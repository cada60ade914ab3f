"""Wraps the built-in functions through which our blocking would show: to a child, or to the program.

Each wrapper gets the plain function first. It hands any call that it does not recognise to that, so errors
are the built-in's own. This is compiled for atomicity: no KeyboardInterrupt can come between opening a window
and closing it.
"""

from __future__ import annotations

import _posixsubprocess
import _signal  # type: ignore[import-not-found]
import _thread
import faulthandler
import operator
import os
import posix
import signal
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from reactor._core.signals import kernel
from reactor._core.signals.claims import StandIn, claims, programs_handler, spawns_go_unseen
from reactor._core.signals.info import VALID
from reactor._core.signals.wakeup import set_wakeup_fd

if TYPE_CHECKING:
    from reactor._core.atomic import atomically
    from reactor._core.signals.claims import Claim
    from reactor._core.signals.kernel import lagging

Plain = Callable[..., Any]


def _claim_of(signo: Any) -> Claim | None:
    return claims().by_signal.get(operator.index(signo)) if hasattr(signo, "__index__") else None


# Starting programs and threads


def _start_program(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    """The window: for this one call, the guard is on and the thread has the program's own mask."""
    opened = _open_window(plain)
    forks = kernel.forks()
    try:
        return plain(*arguments, **options)
    finally:
        if forks == kernel.forks():
            _close_window(opened)


def _open_window(plain: Plain) -> list[Claim]:
    own = kernel.own_mask()
    if kept := [claim.name for claim in claims().held if claim.forbids_guard() and claim.signo not in own]:
        warnings.warn(
            f"the program that {plain.__name__} is starting will have {', '.join(kept)} blocked, "
            "because of signals='signalfd-only': start it with reactor.spawn",
            RuntimeWarning,
            stacklevel=1,
        )
    with atomically:
        opened = [
            claim
            for claim in claims().held
            if claim.state.blocked and claim.signo not in own and not claim.forbids_guard()
        ]
        for claim in opened:
            claim.count_window(1)
        # Unblocking would send the kernel's whole backlog through the guard, whose ring could overflow.
        kernel.gather([claim.signo for claim in opened])
        kernel.window([claim.signo for claim in opened], 1)
    return opened


def _close_window(opened: list[Claim]) -> None:
    with atomically:
        kernel.window([claim.signo for claim in opened], -1)  # Before the guard can come off.
        for claim in opened:
            claim.count_window(-1)
        claims().review()


def _run_shell(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    """`system` ends by putting back the dispositions of SIGINT and SIGQUIT, which may be stale by then."""
    kernel.in_system(1)
    try:
        return _start_program(plain, *arguments, **options)
    finally:
        with atomically:
            kernel.in_system(-1)
            claims().by_signal[signal.SIGINT].settle()
            claims().by_signal[signal.SIGQUIT].settle()


def _fork_with_terminal(plain: Plain, /, *arguments: Any, **options: Any) -> tuple[int, int]:
    """After the fork handlers have cleaned the child's mask, musl's forkpty puts the parent's back."""
    own = kernel.own_mask()
    pid, fd = plain(*arguments, **options)
    if not pid:
        kernel.set_own_mask(own)
    return pid, fd


class _WithOwnMask:
    """A new thread's function. The kernel passes on only the real mask, so this brings the program's own."""

    def __init__(self, function: Plain) -> None:
        self._function, self._mask = function, kernel.own_mask()

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        kernel.set_own_mask(self._mask)
        return self._function(*arguments, **options)

    def __repr__(self) -> str:
        return repr(self._function)


def _start_thread(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    if arguments and callable(arguments[0]):
        return plain(_WithOwnMask(arguments[0]), *arguments[1:], **options)
    return plain(*arguments, **options)


# The signal module


def _pthread_sigmask(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    if len(arguments) != 2 or options:
        return plain(*arguments, **options)
    how = operator.index(arguments[0])
    if how not in (signal.SIG_BLOCK, signal.SIG_UNBLOCK, signal.SIG_SETMASK):
        return plain(*arguments)
    signals = set()
    for signo in map(operator.index, arguments[1]):
        if signo in VALID:
            signals.add(signo)
        else:
            plain(signal.SIG_BLOCK, [signo])  # For its error, or its warning.
    own = kernel.own_mask()
    if how == signal.SIG_BLOCK:
        signals = own | signals
    elif how == signal.SIG_UNBLOCK:
        signals = own - signals
    kernel.set_own_mask(signals)
    plain(signal.SIG_BLOCK, ())  # Runs the handlers of what was unblocked.
    return own


def _set_handler(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    claim = _claim_of(arguments[0]) if len(arguments) == 2 and not options else None
    if claim is None:
        return plain(*arguments, **options)
    handler = arguments[1]
    if claim.is_wanted():
        return claim.set_handler(handler)
    is_stale = isinstance(handler, StandIn) and handler.signo == claim.signo
    replaced = plain(claim.signo, handler.earlier if is_stale else handler)
    return programs_handler(replaced)


def _get_handler(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    handler = plain(*arguments, **options)
    claim = _claim_of(arguments[0])
    return claim.stand_in if claim is not None and claim.state.held else programs_handler(handler)


def _raise_signal(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    if len(arguments) != 1 or options:
        return plain(*arguments, **options)
    return _signal_thread(plain, kernel.thread_ident(), arguments[0])


def _pthread_kill(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    if len(arguments) != 2 or options or not isinstance(arguments[0], int) or not 0 <= arguments[0] < 2**64:
        return plain(*arguments, **options)
    return _signal_thread(partial(plain, arguments[0]), arguments[0], arguments[1])


def _signal_thread(send: Plain, ident: int, signo: Any) -> None:
    """A signal that is sent to one thread would stay there for as long as our block does."""
    claim = _claim_of(signo)
    if lagging():
        kernel.catch_up()
    if claim is not None and (claim.state.held or kernel.blocks_for_us(ident, claim.signo)):
        send(0)  # Checks the thread, and sends nothing.
        os.kill(os.getpid(), claim.signo)
    else:
        send(signo)
    kernel.wake_all()  # The program may have a wakeup descriptor of its own, which no loop watches.


def _interrupt_main(plain: Plain, /, *arguments: Any, **options: Any) -> None:
    claim = None if len(arguments) > 1 or options else _claim_of(arguments[0] if arguments else signal.SIGINT)
    if claim is not None and claim.state.held and claim.stand_in is not None:
        claim.stand_in(claim.signo, None)
    else:
        plain(*arguments, **options)
        kernel.wake_all()


def _change_dumping(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    """faulthandler sets dispositions from C, and its handler never sees a signal that is blocked."""
    claim = _claim_of(arguments[0] if arguments else options.get("signum"))
    if claim is None or not claim.state.held:
        return plain(*arguments, **options)
    result = plain(*arguments, **options)
    with atomically:
        claim.settle()
    if plain.__name__ == "register":
        warnings.warn(
            f"faulthandler will not dump on {claim.name}, which reactor holds: "
            "call faulthandler.dump_traceback() from its callback, or register another signal",
            RuntimeWarning,
            stacklevel=1,
        )
    return result


# Installing them


def _found(module: object, **wrappers: Plain) -> list[tuple[str, Plain, Plain]]:
    return [(name, getattr(module, name), wrappers[name]) for name in wrappers if hasattr(module, name)]


def _wrap(function: Plain, wrapper: Plain) -> bool:
    starts_program = wrapper is _start_program or wrapper is _run_shell
    return bool(kernel.wrap(function, partial(wrapper, kernel.plain(function)), starts_program))


# They are looked up now, since a name may later be bound to something else.
_for_holding = [
    *_found(_posixsubprocess, fork_exec=_start_program),
    *_found(posix, **dict.fromkeys(["posix_spawn", "posix_spawnp", "execv", "execve"], _start_program)),
    *_found(posix, system=_run_shell, forkpty=_fork_with_terminal),
    *_found(
        _thread, **dict.fromkeys(["start_new", "start_new_thread", "start_joinable_thread"], _start_thread)
    ),
    *_found(_signal, signal=_set_handler, getsignal=_get_handler, pthread_sigmask=_pthread_sigmask),
]
_for_dumping = _found(faulthandler, register=_change_dumping, unregister=_change_dumping)
_for_loops = [
    *_found(_thread, interrupt_main=_interrupt_main),
    *_found(_signal, raise_signal=_raise_signal, pthread_kill=_pthread_kill, set_wakeup_fd=set_wakeup_fd),
]


def install_for_loops() -> None:
    """Call when a loop is made."""
    with atomically:
        while _for_loops:
            _wrap(*_for_loops.pop()[1:])


def install() -> None:
    """Call before holding a signal. The wrappers stay, since a thread may keep our blocking for life."""
    with atomically:
        install_for_loops()
        if _for_holding:
            kernel.note_existing_threads()
        while _for_dumping:
            _wrap(*_for_dumping.pop()[1:])
        while _for_holding:
            name, function, wrapper = _for_holding.pop()
            if not _wrap(function, wrapper):
                spawns_go_unseen(f"other code has replaced the built-in {name}, which cannot be wrapped")
