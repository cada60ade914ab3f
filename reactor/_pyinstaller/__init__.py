"""Tells PyInstaller, through an entry point, what it cannot find by itself."""

import re
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import \(?([\w, ]*)|import ([\w.]+))", re.MULTILINE)
_FOR_CYTHON = ["inspect", "asyncio.coroutines"]  # Its coroutines import these.


def hook_dirs() -> list[str]:
    """Where the hook is."""
    return [str(Path(__file__).parent)]


def hidden_imports() -> list[str]:
    """The compiled modules, and what they import: PyInstaller cannot read that from machine code."""
    found = set(_FOR_CYTHON)
    for source in [*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.pyx")]:
        if any(source.with_suffix(suffix).exists() for suffix in EXTENSION_SUFFIXES):
            found.add(".".join(source.relative_to(_PACKAGE.parent).with_suffix("").parts))
            for origin, names, module in _IMPORT.findall(source.read_text()):
                found |= {origin or module, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))}
    # An imported name need not be a module, and some of our modules exist only for Cython and mypy.
    modules = [name for name in found if _is_ours(name) or "." not in name or name in _FOR_CYTHON]
    return sorted([*modules, "reactor.monitor"])  # REACTOR_MONITOR imports that by its name.


def _is_ours(name: str) -> bool:
    path = _PACKAGE.parent.joinpath(*name.split("."))
    return name.startswith("reactor.") and any(path.with_suffix(each).exists() for each in (".py", ".pyx"))
