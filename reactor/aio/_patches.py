"""Notices when a tracer or a test has patched something that a shortcut of ours would go around."""

from __future__ import annotations

import _socket
import marshal
import socket  # noqa: F401  It defines the class that is looked for.
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reactor.aio._context import code_of


class Skipped:
    """An attribute of a standard class or module. It may be patched before or after we are imported."""

    _is_untouched: bool

    def __init__(self, owner: object, name: str) -> None:
        self._owner, self._name = owner, name
        self._seen: Any = self
        self._code: Any = None

    def is_untouched(self) -> bool:
        found = getattr(self._owner, self._name, None)
        code = code_of(found)  # ddtrace replaces only that.
        if found is not self._seen or code is not self._code:
            self._is_untouched = _is_standard(found, self._owner, self._name)
            self._seen, self._code = found, code
        return self._is_untouched


def all_untouched(skipped: tuple[Skipped, ...]) -> bool:
    for each in skipped:  # noqa: SIM110  Compiled, a loop costs less than a generator.
        if not each.is_untouched():
            return False
    return True


def _is_standard(found: Any, owner: Any, name: str) -> bool:
    """`functools.wraps` and proxies copy every name, but not a function's type or its globals."""
    if type(found) in (BuiltinFunctionType, MethodDescriptorType):
        return bool(found.__name__ == name.lstrip("_"))
    homes = [each.__module__ for each in owner.__mro__] if isinstance(owner, type) else [owner.__name__]
    if type(found) is type:
        return found.__module__ in homes and found.__qualname__ == name
    if type(found) is not FunctionType or found.__globals__.get("__name__") not in homes:
        return False
    try:
        marshal.dumps(found.__code__)
    except ValueError:  # Code that was rewritten to call a wrapper has that among its constants.
        return False
    return found.__code__.co_name == name


def standard_class(base: type, module: str, name: str) -> Any:
    """The module's own class, even while a mock has its name. If it is gone for good, a blank one."""
    classes: list[type] = type.__subclasses__(base)
    found = [each for each in classes if each.__name__ == name and each.__module__ == module]
    return found[0] if found else type(name, (base,), {})


Socket = standard_class(_socket.socket, "socket", "socket")


class UnlessPatched:
    """A method of the loop that is ours while all that it skips is untouched, and otherwise `stock`'s."""

    def __init__(self, ours: Any, stock: type, *skipped: Skipped) -> None:
        self._ours, self._stock, self._name = ours, stock, ours.__name__
        self._skipped = (Skipped(stock, self._name), *skipped)

    def __get__(self, loop: object, owner: type | None) -> Any:
        if all_untouched(self._skipped):
            return self._ours if loop is None else MethodType(self._ours, loop)  # `__get__` is slower.
        for base in self._stock.__mro__:
            if self._name in vars(base):
                found = vars(base)[self._name]
                return found.__get__(loop, owner) if hasattr(type(found), "__get__") else found
        raise AttributeError(self._name)
