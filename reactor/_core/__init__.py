"""The engine, which faces use through `api` alone. A module with a `.pxd` file is compiled."""

import _thread
import sys
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec


def _is_main_interpreter() -> bool:
    if sys.version_info >= (3, 12):
        return bool(getattr(_thread, "_is_main_interpreter")())  # noqa: B009
    try:
        interpreters = import_module("_xxsubinterpreters")
    except ImportError:  # A frozen program leaves it out.
        return True
    return bool(interpreters.get_current() == interpreters.get_main())


# Before any compiled module is loaded, since each of those belongs to the first interpreter that loads it.
if not _is_main_interpreter():
    raise ImportError(
        "reactor works only in the main interpreter: signals and children are the whole process's"
    )
# By the file's name, since a tracer's import hook hides the class of the loader.
if not str(getattr(find_spec(f"{__name__}.loop"), "origin", None)).endswith(tuple(EXTENSION_SUFFIXES)):
    raise ImportError("reactor is not compiled for this Python: run `make build`, or `pip install .`")

import_module(f"{__name__}.atomic")  # Loading a compiled module turns the GIL on, unless it is forced off.
if not getattr(sys, "_is_gil_enabled", lambda: True)():
    raise ImportError(
        "reactor needs the GIL, which is forced off: loops share one read buffer and the tables of signals. "
        "Run Python without PYTHON_GIL=0 and -X gil=0"
    )
