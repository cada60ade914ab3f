"""The time that an import takes in a new interpreter, with its bytecode cached as it is once installed."""

import os
import subprocess
import sys
from importlib.util import find_spec

from tests.bench.registry import MissingPeerError, Workload
from tests.helpers import ROOT

PROGRAMS = {name: f"import {name}" for name in ("reactor", "asyncio", "reactor.aio", "uvloop")}
PROGRAMS["reactor, with a Loop"] = "import reactor; reactor.Loop().close()"
TARGETS = [
    ("reactor", "asyncio", 0.6),
    ("reactor, with a Loop", "asyncio", 1),
    ("reactor.aio", "uvloop", 1.2),
]


@Workload("import", "Importing", "µs", TARGETS).by(*PROGRAMS)
def _(contender):
    if contender == "uvloop" and not find_spec("uvloop"):
        raise MissingPeerError("uvloop is not installed")
    # -S leaves out the finder of an editable install, which would import much of the same beforehand.
    program = f"import os, time\nbegan = time.perf_counter()\n{PROGRAMS[contender]}\n"
    program += "print(time.perf_counter() - began)"
    environment = {
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
        "PYTHONPYCACHEPREFIX": str(ROOT / "build/bytecode"),
    }
    times = [
        subprocess.check_output([sys.executable, "-S", "-c", program], env=environment) for _ in range(3)
    ]
    return min(map(float, times)) * 1e6
