"""Lets C code that was written for OpenWrt's uloop run on this process's loop."""

import _ctypes
import ctypes
import os
from functools import cache
from pathlib import Path

from reactor._core.api import spawns_go_unseen
from reactor.embed import _abi
from reactor.embed._elf import binds_to_itself, imports
from reactor.embed._guests import GlibGuest, LibeventGuest

__all__ = ["GlibGuest", "LibeventGuest", "export_uloop", "include_dir", "load"]

_USERS_OF_ULOOP = ("ustream_", "runqueue_", "udebug_")  # The parts of libubox that call it.


def include_dir() -> str:
    """The directory that holds `uloop.h` and `libubox/uloop.h`."""
    return str(Path(__file__).with_name("include"))


def export_uloop() -> None:
    """Makes libraries that are loaded from now on drive `reactor.uloop`'s default instance."""
    _export_once()


def load(path: str | os.PathLike[str]) -> ctypes.CDLL:
    """Exports uloop and loads a library. Raises a RuntimeError if any library would run its own uloop."""
    export_uloop()
    library = ctypes.CDLL(os.fspath(path))
    if cause := _way_around_us(os.fspath(path)):
        _ctypes.dlclose(library._handle)
        raise RuntimeError(
            f"cannot load {os.fspath(path)!r}: {cause} calls its own copy of uloop, which nothing would "
            "run. It was linked statically or with -Bsymbolic-functions: link libubox without uloop.c"
        )
    return library


def _way_around_us(asked: str) -> str | None:
    """A libubox that keeps its own uloop does no harm while nobody uses the parts that call it."""
    loaded = [
        each for each in _loaded_code() if os.path.isfile(each) and not os.path.samefile(each, _abi.__file__)
    ]
    for closed in [each for each in loaded if binds_to_itself(each, b"uloop_fd_add")]:
        if not _is_libubox(closed) or _is_libubox(asked):
            return closed
        for user in loaded:
            for name in imports(user):
                if name.startswith(_USERS_OF_ULOOP):
                    return f"{user} uses {name}, for which {closed}"
    return None


def _is_libubox(path: str) -> bool:
    return os.path.basename(path).startswith("libubox.so")


def _loaded_code() -> set[str]:
    rows = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines()]
    return {os.fsdecode(row[-1]) for row in rows if b"x" in row[1] and row[-1].startswith(b"/")}


@cache
def _export_once() -> None:
    ours = ctypes.CDLL(_abi.__file__)
    _refuse_another_uloop(ours)
    spawns_go_unseen("uloop is exported to C code, which may start programs unseen")
    _abi.bind()
    ctypes.CDLL(_abi.__file__, os.RTLD_GLOBAL)


def _refuse_another_uloop(ours: ctypes.CDLL) -> None:
    advice = "Call export_uloop() before loading anything that links to it"
    for path in _loaded_code():
        if _is_libubox(path):
            raise RuntimeError(f"cannot export uloop: libubox is already loaded ({path}). {advice}")
    found = getattr(ctypes.CDLL(None), "uloop_init", ours.uloop_init)
    if ctypes.cast(found, ctypes.c_void_p).value != ctypes.cast(ours.uloop_init, ctypes.c_void_p).value:
        raise RuntimeError(f"cannot export uloop: a copy of libubox's uloop is already loaded. {advice}")
