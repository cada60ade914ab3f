"""Runs each contender in a fresh process, alternating, and prints medians, spreads and targets."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys

from tests.bench import descriptors, network, signals, timers  # noqa: F401
from tests.bench.registry import WORKLOADS, MissingPeerError


def measure_here(workload, contender):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    try:
        print(json.dumps(WORKLOADS[workload].contenders[contender](contender)), flush=True)
    except MissingPeerError as missing:
        print(json.dumps(str(missing)), flush=True)
    os._exit(0)  # Tearing down a million timers would only add to the wait.


def measure(workload, rounds):
    samples = {contender: [] for contender in workload.contenders}
    for _ in range(rounds):
        for contender in list(samples):
            command = [sys.executable, "-m", "tests.bench", "--one", workload.name, contender]
            result = json.loads(subprocess.check_output(command, timeout=300))
            if isinstance(result, str):
                print(f"  skipping {contender}: {result}")
                del samples[contender]
            else:
                samples[contender].append(result)
    return samples


def report(workload, samples):
    medians = {contender: statistics.median(values) for contender, values in samples.items()}
    for contender, values in samples.items():
        print(f"  {contender:26}{medians[contender]:10,.1f}   ({min(values):,.1f} to {max(values):,.1f})")
    for contender, peer, limit in workload.targets:
        if contender in medians and (peer is None or peer in medians):
            figure = medians[contender] / (1 if peer is None else medians[peer])
            what = f"{contender}: {figure:,.1f}" if peer is None else f"{contender} / {peer}: {figure:.2f}"
            print(f"  {what}, target at most {limit:g}: {'met' if figure <= limit else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", metavar="FILE", help="write every sample there")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        measure_here(*options.one)
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {', '.join(unknown)}")
    results = {}
    for name in options.workloads or WORKLOADS:
        print(f"{WORKLOADS[name].title} ({WORKLOADS[name].unit})", flush=True)
        results[name] = measure(WORKLOADS[name], options.rounds)
        report(WORKLOADS[name], results[name])
    if options.json:
        with open(options.json, "w") as file:
            json.dump(results, file, indent=1)


main()
