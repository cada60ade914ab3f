"""What reports call the program's own callbacks."""

from functools import partial
from typing import Any


def name_of(callback: Any) -> str:
    """Its qualified name. A step of an asyncio task has the task's name and its coroutine's."""
    while isinstance(callback, partial):
        callback = callback.func
    owner = getattr(callback, "__self__", None)
    if hasattr(owner, "get_coro") and hasattr(owner, "get_name"):
        task: Any = owner
        return f"task {task.get_name()!r} in {name_of(task.get_coro())}"
    return "" if callback is None else str(getattr(callback, "__qualname__", type(callback).__qualname__))
