"""The five strategies, as what each one does."""

from typing import Literal, NamedTuple

StrategyName = Literal["signalfd", "signalfd-only", "signalfd-guarded", "socketpair", "pipe"]


class Strategy(NamedTuple):
    name: StrategyName
    descriptor: Literal["signalfd", "socketpair", "pipe"]
    blocks: bool  # If not, its signals are unblocked, and the net is on all the time.
    allows_net: bool


STRATEGIES: dict[str, Strategy] = {
    strategy.name: strategy
    for strategy in [
        Strategy("signalfd", "signalfd", blocks=True, allows_net=True),
        Strategy("signalfd-only", "signalfd", blocks=True, allows_net=False),
        Strategy("signalfd-guarded", "signalfd", blocks=False, allows_net=True),
        Strategy("socketpair", "socketpair", blocks=False, allows_net=True),
        Strategy("pipe", "pipe", blocks=False, allows_net=True),
    ]
}


def strategy_named(name: str) -> Strategy:
    if not isinstance(name, str) or name not in STRATEGIES:
        raise ValueError(f"signals must be one of {', '.join(map(repr, STRATEGIES))}, not {name!r}")
    return STRATEGIES[name]
