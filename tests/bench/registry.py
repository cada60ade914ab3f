"""The workloads, who runs each, and the targets. Lower is better in every unit."""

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

    def __post_init__(self):
        WORKLOADS[self.name] = self

    def by(self, *names):
        """Registers a function that takes the contender's name, and returns one measurement."""

        def register(function):
            self.contenders.update(dict.fromkeys(names, function))
            return function

        return register


WORKLOADS: dict[str, Workload] = {}
