"""The socket on which a process's monitors answer, and the asking end of it.

It is abstract, so it has no file permissions, and both ends check the other's credentials. The client sends
one byte, and the answer is a JSON list with a snapshot of each loop.
"""

import json
import os
import socket
import struct
from typing import Any

EVERYTHING, SUMMARY = b"e", b"s"  # A summary has only a few watchers of each kind.

_CREDENTIALS = struct.Struct("iII")
_PATIENCE = 3.0


def address_of(pid: int) -> str:
    return f"\0reactor-monitor-{pid}"


def peer_of(sock: socket.socket) -> tuple[int, int]:
    """Its pid and its effective uid."""
    pid, uid, _ = _CREDENTIALS.unpack(
        sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return pid, uid


def ask(pid: int, question: bytes) -> list[dict[str, Any]]:
    """Raises an OSError that says why there is no answer."""
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(_PATIENCE)
        try:
            sock.connect(address_of(pid))
            if peer_of(sock)[0] != pid:
                raise PermissionError(
                    f"another process answers in the name of pid {pid}, and is not believed"
                )
            sock.sendall(question)
            with sock.makefile("rb") as file:
                answer = file.read()
        except ConnectionRefusedError:
            raise _no_monitor(pid) from None
        except (TimeoutError, BlockingIOError):
            raise TimeoutError(
                f"pid {pid} does not answer: it may be stopped, or in C code that holds the GIL"
            ) from None
        except ConnectionError:
            answer = b""
    if not answer.endswith(b"]"):
        raise PermissionError(f"pid {pid} gave no answer: it gives one only to its own user and to root")
    snapshots: list[dict[str, Any]] = json.loads(answer)
    return snapshots


def _no_monitor(pid: int) -> OSError:
    if not os.path.exists(f"/proc/{pid}"):
        return ProcessLookupError(f"there is no process {pid}")
    return ConnectionRefusedError(
        f"pid {pid} has no monitor: start it with REACTOR_MONITOR=1, or have it call "
        "reactor.monitor.Monitor(loop).start(). If it has only just started, ask again"
    )
