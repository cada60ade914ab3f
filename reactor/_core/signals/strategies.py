"""The five strategies, as what each one does."""

import os
from typing import Literal, NamedTuple

StrategyName = Literal["signalfd", "signalfd-only", "signalfd-guarded", "socketpair", "pipe"]


class Strategy(NamedTuple):
    name: StrategyName
    descriptor: Literal["signalfd", "socketpair", "pipe"]
    blocks: bool  # If not, its signals are unblocked, and the guard is on all the time.
    allows_guard: bool


STRATEGIES: dict[str, Strategy] = {
    strategy.name: strategy
    for strategy in [
        Strategy("signalfd", "signalfd", blocks=True, allows_guard=True),
        Strategy("signalfd-only", "signalfd", blocks=True, allows_guard=False),
        Strategy("signalfd-guarded", "signalfd", blocks=False, allows_guard=True),
        Strategy("socketpair", "socketpair", blocks=False, allows_guard=True),
        Strategy("pipe", "pipe", blocks=False, allows_guard=True),
    ]
}


def default_strategy_name() -> str:
    """What the environment chooses, unchecked."""
    return os.environ.get("REACTOR_SIGNALS") or "signalfd"


def strategy_named(name: str | None) -> Strategy:
    """With None, the environment chooses."""
    source = "signals"
    if name is None:
        source, name = "REACTOR_SIGNALS", default_strategy_name()
    if not isinstance(name, str) or name not in STRATEGIES:
        raise ValueError(f"{source} must be one of {', '.join(map(repr, STRATEGIES))}, not {name!r}")
    return STRATEGIES[name]
