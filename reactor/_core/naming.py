"""What reports call the program's own callbacks.

Our private callbacks mean nothing to the program, so they are named for what they serve, or not at all.
"""

from collections.abc import Callable
from contextvars import Context
from functools import partial
from types import BuiltinMethodType, FunctionType
from typing import Any


class _StandIn(partial[Any]):
    served: object


def stand_in(function: Callable[..., object], served: object) -> Callable[..., object]:
    """`function`, which reports name as they would `served`."""
    named = _StandIn(function)
    named.served = served
    return named


def is_ours(thing: object) -> bool:
    """Whether reactor defines this function, method or class."""
    if isinstance(thing, BuiltinMethodType) and thing.__module__ is None:  # A compiled method has none.
        return any(thing.__name__ in vars(kind) and is_ours(kind) for kind in type(thing.__self__).__mro__)
    return str(getattr(thing, "__module__", "")).startswith("reactor.")


def name_of(callback: Any) -> str:
    """Its qualified name. A step of an asyncio task has the task's name and its coroutine's.

    An asyncio future or event has the name of the first task that waits for it.
    """
    while isinstance(callback, partial):
        callback = _inside(callback)
    if callback is None:
        return ""
    if hasattr(type(callback), "add_done_callback"):
        return _first_name([each for each, _ in getattr(callback, "_callbacks", None) or ()])
    if type(callback).__module__ == "asyncio.locks":
        return _first_name(callback._waiters)
    owner: Any = getattr(callback, "__self__", None)
    if hasattr(type(owner), "get_coro") and hasattr(type(owner), "get_name"):
        return f"task {owner.get_name()!r} in {name_of(owner.get_coro())}"
    name = str(getattr(callback, "__qualname__", type(callback).__qualname__))
    if not is_ours(callback):
        return name
    if owner is None:
        owner = _enclosing_self(callback)
    if hasattr(owner, "_served"):  # It returns what waits for it.
        return _first_name(owner._served())
    return "" if any(part.startswith(("_", "<")) for part in name.split(".")) else name


def _inside(wrapper: partial[Any]) -> object:
    if isinstance(wrapper, _StandIn):
        return wrapper.served
    if wrapper.args and isinstance(getattr(wrapper.func, "__self__", None), Context):  # As in `to_thread`.
        return wrapper.args[0]
    return wrapper.func


def _enclosing_self(function: Any) -> Any:
    """The object in whose method a lambda was made, if the lambda uses it."""
    if isinstance(function, FunctionType) and "self" in (names := function.__code__.co_freevars):
        return (function.__closure__ or ())[names.index("self")].cell_contents
    return None


def _first_name(candidates: Any) -> str:
    """They are copied first, since a monitor asks from another thread."""
    return next(filter(None, map(name_of, list(candidates))), "")


def public_name(kind: type) -> str:
    """The name of a class or, if it is a private one of ours, of its nearest public base."""
    while kind.__name__.startswith("_") and is_ours(kind):
        kind = kind.__mro__[1]
    return kind.__name__
