"""What each host in this directory runs: a loop with a descriptor, a timer, a signal and a child."""

import os
import signal

import reactor


def start() -> reactor.Loop:
    """Returns a loop on which each event leads to the next, until no watcher is left."""
    loop = reactor.Loop()
    reader, writer = os.pipe()

    def on_timer(timer: reactor.Timer) -> None:
        print("timer")
        os.write(writer, b"x")

    def on_readable(io: reactor.Io, events: int) -> None:
        print("descriptor")
        io.stop()
        os.kill(os.getpid(), signal.SIGUSR1)

    def on_signal(watcher: reactor.Signal, info: reactor.SignalInfo) -> None:
        print("signal")
        watcher.stop()
        reactor.spawn(loop, ["sleep", "0.05"], on_exit)

    def on_exit(child: reactor.Child, returncode: int | None) -> None:
        print("child")
        print("turns:", loop.stats.turns, flush=True)

    reactor.Timer(loop, on_timer).start(0.05)
    reactor.Io(loop, reader, on_readable).start()
    reactor.Signal(loop, signal.SIGUSR1, on_signal).start()
    return loop


def serve(loop: reactor.Loop) -> bool:
    """For when `loop.fileno()` is readable. Returns whether there is more to wait for."""
    loop.run_once(0)
    return bool(loop.describe())
