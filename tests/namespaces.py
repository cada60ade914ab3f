"""Mounts and a network of the process's own. Each test has a process of its own, so nothing is undone."""

import ctypes
import os
from pathlib import Path

from tests.helpers import libc

MOUNTS, NETWORK = 0x20000, 0x40000000
_USERS, _ALL_PRIVATE, _DETACH = 0x10000000, 0x44000, 2


def enter(kind):
    """Returns whether that is allowed."""
    uid, gid = os.geteuid(), os.getegid()
    if libc.unshare(kind | (_USERS if uid else 0)):
        return False
    if uid:
        try:
            for name, text in (("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1")):
                Path("/proc/self", name).write_text(text)
        except OSError:
            return False
    return kind != MOUNTS or not libc.mount(None, b"/", None, ctypes.c_ulong(_ALL_PRIVATE), None)


def mount(folder):
    assert not libc.mount(b"none", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(0), None), ctypes.get_errno()


def unmount(folder):
    assert not libc.umount2(os.fsencode(folder), _DETACH), ctypes.get_errno()


def punch(fd, length):
    """Frees the first bytes of a file, and moves none. Returns whether its file system can."""
    return not libc.fallocate(fd, 3, ctypes.c_int64(0), ctypes.c_int64(length))
