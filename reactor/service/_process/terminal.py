"""A program's own terminal, which behaves as one of a terminal emulator does."""

import os
import signal
import termios
import weakref
from contextlib import suppress
from pathlib import Path

USUAL_SIZE = 24, 80

_IUTF8 = 0o40000  # Backspace then erases a whole character.


class Terminal:
    """It holds the program's end open too, until `let_go`.

    Otherwise a program that closes its streams before it exits, as `cat` does, would end our input. Our
    stream would then close, and that hangs the terminal up.
    """

    def __init__(self, size: tuple[int, int], uid: int) -> None:
        master, self.slave = os.openpty()
        self.master = open(master, "r+b", buffering=0)  # noqa: SIM115
        self.let_go = weakref.finalize(self, os.close, self.slave)
        try:
            os.set_blocking(master, False)
            self.resize(*size)
            settings = termios.tcgetattr(self.slave)
            settings[0] |= _IUTF8
            termios.tcsetattr(self.slave, termios.TCSANOW, settings)
            with suppress(PermissionError):  # Then changing to that user fails too, and says so.
                os.fchown(self.slave, uid, -1)
        except BaseException:
            self.close()
            raise

    def resize(self, rows: int, columns: int) -> None:
        if not (0 <= rows <= 0xFFFF and 0 <= columns <= 0xFFFF):
            raise ValueError(f"rows and columns are from 0 to 65535, not {rows} and {columns}")
        if not self.master.closed:
            termios.tcsetwinsize(self.master, (rows, columns))

    def close(self) -> None:
        self.let_go()
        self.master.close()


def ignores_termination(pid: int) -> bool:
    """Whether only a hang-up would end it. A shell with job control ignores SIGTTOU, whatever it does on
    SIGTERM.

    Any other program is spared the hang-up, which would kill it in the middle of its clean-up.
    """
    try:
        ignored = int(Path(f"/proc/{pid}/status").read_bytes().split(b"\nSigIgn:")[1].split()[0], 16)
    except (OSError, IndexError):
        return True
    return any(ignored >> signo - 1 & 1 for signo in (signal.SIGTERM, signal.SIGTTOU))


def jobs_of(session: int) -> set[int]:
    """The session's other process groups that have a living member."""
    groups = set()
    with suppress(OSError):
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getsid(pid) == session:
                    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                    state, group, its_session = fields[0], int(fields[2]), int(fields[3])
                    # Since getsid, it may have left the session, or been reaped, which shows as -1 for both.
                    if state != b"Z" and its_session == session:
                        groups.add(group)
    return groups - {session}
