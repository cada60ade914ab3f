"""Checks that name the argument."""

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ssl import SSLContext


def positive(name: str, number: int) -> int:
    if operator.index(number) < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return number


def duration(name: str, seconds: float) -> float:
    if not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {seconds!r}")
    if not seconds >= 0:
        raise ValueError(f"{name} cannot be negative or NaN: {seconds}")
    return seconds


def time_limit(name: str, seconds: float | None) -> float:
    return math.inf if seconds is None else duration(name, seconds)


def known_options(function: str, options: Iterable[str], declared: type) -> None:
    """For options that are used only later. `declared` is their TypedDict."""
    if unknown := set(options) - declared.__annotations__.keys():
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")


def tls_context(context: "SSLContext | None", server_side: bool) -> "SSLContext | None":
    if context is None:
        return None
    import ssl  # Only now, so that a program without TLS does not load OpenSSL.

    if not isinstance(context, ssl.SSLContext):
        raise TypeError(
            f"ssl must be an ssl.SSLContext, such as ssl.create_default_context(), not {context!r}"
        )
    if context.protocol == (ssl.PROTOCOL_TLS_CLIENT if server_side else ssl.PROTOCOL_TLS_SERVER):
        raise ValueError(f"ssl is a context for {'clients' if server_side else 'servers'}, which this is not")
    return context
