"""Lets C code that was written for OpenWrt's uloop run on this process's loop."""

import ctypes
import os
from functools import cache
from pathlib import Path

from reactor._core.api import spawns_go_unseen
from reactor.embed import _abi

__all__ = ["export_uloop", "include_dir"]


def include_dir() -> str:
    """The directory that holds `uloop.h` and `libubox/uloop.h`."""
    return str(Path(__file__).with_name("include"))


def export_uloop() -> None:
    """Makes libraries that are loaded from now on drive `reactor.uloop`'s default instance."""
    _export_once()


@cache
def _export_once() -> None:
    ours = ctypes.CDLL(_abi.__file__)
    _refuse_another_uloop(ours)
    spawns_go_unseen("uloop is exported to C code, which may start programs unseen")
    _abi.bind()
    ctypes.CDLL(_abi.__file__, os.RTLD_GLOBAL)


def _refuse_another_uloop(ours: ctypes.CDLL) -> None:
    advice = "Call export_uloop() before loading anything that links to it"
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        path = os.fsdecode(line.split(maxsplit=5)[-1])
        if os.path.basename(path).startswith("libubox.so"):
            raise RuntimeError(f"cannot export uloop: libubox is already loaded ({path}). {advice}")
    found = getattr(ctypes.CDLL(None), "uloop_init", ours.uloop_init)
    if ctypes.cast(found, ctypes.c_void_p).value != ctypes.cast(ours.uloop_init, ctypes.c_void_p).value:
        raise RuntimeError(f"cannot export uloop: a copy of libubox's uloop is already loaded. {advice}")
