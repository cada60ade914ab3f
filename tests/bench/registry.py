"""The workloads, who runs each, and the targets. Lower is better in every unit."""

import statistics
from dataclasses import dataclass, field


class MissingPeerError(Exception):
    """A contender cannot run on this machine."""


@dataclass
class Workload:
    name: str
    title: str
    unit: str
    # (contender, peer, the most that their ratio may be). With no peer, the limit is in the unit.
    targets: list[tuple[str, str | None, float]]
    contenders: dict = field(default_factory=dict)
    sums: dict = field(default_factory=dict)  # Peers whose time is that of several contenders together.
    counted: bool = False  # Whether its instructions can be counted: see meter.py.

    def __post_init__(self):
        WORKLOADS[self.name] = self

    def by(self, *names):
        """Registers a function that takes the contender's name, and returns one measurement."""

        def register(function):
            self.contenders.update(dict.fromkeys(names, function))
            return function

        return register

    def ratios(self, samples):
        """For each target with a peer: the two names, their ratio in each round, and the limit."""
        samples = dict(samples)
        for name, parts in self.sums.items():
            if all(part in samples for part in parts):
                samples[name] = list(map(sum, zip(*[samples[part] for part in parts], strict=True)))
        for contender, peer, limit in self.targets:
            if contender in samples and peer in samples:
                rounds = zip(samples[contender], samples[peer], strict=True)
                yield f"{contender} / {peer}", [ours / theirs for ours, theirs in rounds], limit


def quartiles(values):
    return statistics.quantiles(values * 2, method="inclusive")  # Doubled, so that one round is enough.


WORKLOADS: dict[str, Workload] = {}
