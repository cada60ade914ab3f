"""Checks that name the argument."""

import operator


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
