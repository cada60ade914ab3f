"""A container's init: `python init.py COMMAND [ARGUMENT ...]`.

Forwards signals to the command, reaps whatever is orphaned, and exits with the command's status.
"""

import os
import signal
import sys

import reactor

FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}  # These cannot wait for a loop.
FORWARDED = signal.valid_signals() - FAULTS - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}
SUSPENDING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
SI_KERNEL = 0x80


def main(command: list[str]) -> int:
    with reactor.Loop("signalfd-only") as loop:

        def forward(watcher: reactor.Signal, info: reactor.SignalInfo) -> None:
            # A terminal sends Ctrl-C to the whole foreground group, so the command has it already.
            if info.code != SI_KERNEL or info.signo == signal.SIGHUP:
                child.send_signal(info.signo)
            elif info.signo in SUSPENDING:  # The shell waits for us to stop too.
                os.kill(os.getpid(), signal.SIGSTOP)

        def on_orphan(watcher: reactor.Orphans, pid: int, returncode: int) -> None:
            print(f"init: reaped orphan {pid}, which exited with {returncode}", file=sys.stderr)

        for signo in FORWARDED:
            reactor.Signal(loop, signo, forward).start()
        # PID 1 gets orphans anyway. Anywhere else, it takes a subreaper.
        reactor.Orphans(loop, on_orphan).start(subreaper=True)
        try:
            child = reactor.spawn(loop, command, lambda *_: loop.stop())
        except OSError as error:
            print(f"init: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        loop.run()
    returncode = child.returncode or 0
    return 128 - returncode if returncode < 0 else returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
