"""Wraps the built-in functions through which our blocking would show: to a child, or to the program."""

import _posixsubprocess
import _signal  # type: ignore[import-not-found]
import _thread
import operator
import os
import posix
import signal
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from reactor._core.atomic import atomically
from reactor._core.signals import kernel
from reactor._core.signals.claims import StandIn, behind, claims, spawns_go_unseen
from reactor._core.signals.info import VALID, signal_name

if TYPE_CHECKING:
    from reactor._core.signals.claims import Claim

Plain = Callable[..., Any]


def _start_program(plain: Plain, /, *arguments: Any, **options: Any) -> Any:
    """The window: for this one call, the net is on and the thread has the program's own mask."""
    opened = _open_window(plain)
    forks = kernel.forks()
    try:
        return plain(*arguments, **options)
    finally:
        if forks == kernel.forks():
            _close_window(opened)


def _open_window(plain: Plain) -> list[Claim]:
    own = kernel.own_mask()
    blocked = [claim for claim in claims().held if claim.state.blocked and claim.signo not in own]
    if kept := [signal_name(claim.signo) for claim in blocked if claim.forbids_net()]:
        warnings.warn(
            f"the program that {plain.__name__} is starting will have {', '.join(kept)} blocked, "
            "because of signals='signalfd-only': start it with reactor.spawn",
            RuntimeWarning,
            stacklevel=1,
        )
    with atomically:
        opened = [claim for claim in blocked if not claim.forbids_net()]
        for claim in opened:
            claim.count_window(1)
        # Unblocking would send the kernel's whole backlog through the net, whose ring could overflow.
        kernel.gather([claim.signo for claim in opened if claim.state.held])
        kernel.window([claim.signo for claim in opened], 1)
    return opened


def _close_window(opened: list[Claim]) -> None:
    with atomically:
        kernel.window([claim.signo for claim in opened], -1)
        for claim in opened:
            claim.count_window(-1)
        claims().review()


def _fork_with_terminal(plain: Plain, /) -> tuple[int, int]:
    """After the fork handlers have cleaned the child's mask, musl's forkpty puts the parent's back."""
    own = kernel.own_mask()
    pid, fd = plain()
    if not pid:
        kernel.set_own_mask(own)
    return pid, fd


class _Heir:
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
        return plain(_Heir(arguments[0]), *arguments[1:], **options)
    return plain(*arguments, **options)


def _pthread_sigmask(plain: Plain, how: int, mask: Iterable[int], /) -> set[int]:
    signals = set(map(operator.index, mask))
    if how not in (signal.SIG_BLOCK, signal.SIG_UNBLOCK, signal.SIG_SETMASK):
        plain(how, ())  # For its error.
    plain(signal.SIG_BLOCK, signals - VALID)  # Likewise.
    own = kernel.own_mask()
    kernel.set_own_mask(
        own | signals if how == signal.SIG_BLOCK else own - signals if how == signal.SIG_UNBLOCK else signals
    )
    plain(signal.SIG_BLOCK, ())  # Runs the handlers of what was unblocked.
    return own


def _set_handler(plain: Plain, signo: int, handler: Any, /) -> Any:
    claim = claims().by_signal.get(operator.index(signo))
    if claim is not None and claim.is_wanted():
        with atomically:
            return claim.set_handler(handler)
    is_stale = isinstance(handler, StandIn) and handler.signo == signo
    return behind(plain(signo, handler.earlier if is_stale else handler))


def _get_handler(plain: Plain, signo: int, /) -> Any:
    handler = plain(signo)
    claim = claims().by_signal[operator.index(signo)]
    return claim.stand_in if claim.state.held else behind(handler)


def _signal_thread(plain: Plain, /, *arguments: Any) -> Any:
    """A blocked signal that is sent to one thread stays there, unless that thread reads the signalfd."""
    claim = claims().by_signal.get(arguments[-1]) if arguments and isinstance(arguments[-1], int) else None
    if claim is None or not claim.state.held:
        return _trip_handler(plain, *arguments)
    plain(*arguments[:-1], 0)  # Checks the other arguments, and sends nothing.
    return os.kill(os.getpid(), claim.signo)


def _interrupt_main(plain: Plain, signo: int = signal.SIGINT, /) -> None:
    claim = claims().by_signal.get(operator.index(signo))
    if claim is not None and claim.state.held and claim.stand_in is not None:
        claim.stand_in(signo, None)
    else:
        _trip_handler(plain, signo)


def _trip_handler(plain: Plain, /, *arguments: Any) -> None:
    """Python's handlers run on the main thread, which may be asleep in a loop and hear nothing of this."""
    plain(*arguments)
    kernel.wake_all()


def _found(module: object, **wrappers: Plain) -> list[tuple[str, Plain, Plain]]:
    return [(name, getattr(module, name), wrappers[name]) for name in wrappers if hasattr(module, name)]


# They are looked up now, since a name may later be bound to something else.
_unwrapped = [
    *_found(_posixsubprocess, fork_exec=_start_program),
    *_found(
        posix, **dict.fromkeys(["posix_spawn", "posix_spawnp", "system", "execv", "execve"], _start_program)
    ),
    *_found(
        _thread, **dict.fromkeys(["start_new", "start_new_thread", "start_joinable_thread"], _start_thread)
    ),
    *_found(posix, forkpty=_fork_with_terminal),
    *_found(_signal, signal=_set_handler, getsignal=_get_handler, pthread_sigmask=_pthread_sigmask),
]
_unwrapped_senders = [
    *_found(_thread, interrupt_main=_interrupt_main),
    *_found(_signal, raise_signal=_signal_thread, pthread_kill=_signal_thread),
]


def install_for_senders() -> None:
    """Call when a loop is made."""
    while _unwrapped_senders:
        _, function, wrapper = _unwrapped_senders.pop()
        kernel.wrap(function, partial(wrapper, kernel.plain(function)))


def install() -> None:
    """Call before holding a signal. The wrappers stay, since a thread may keep our blocking for life."""
    with atomically:
        install_for_senders()
        if _unwrapped:
            kernel.note_existing_threads()
        while _unwrapped:
            name, function, wrapper = _unwrapped.pop()
            if not kernel.wrap(function, partial(wrapper, kernel.plain(function))):
                spawns_go_unseen(f"other code has replaced the built-in {name}, which cannot be wrapped")
