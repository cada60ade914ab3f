"""Runs each contender in a process of its own, in turns, and prints figures, spreads and targets."""

import argparse
import fnmatch
import itertools
import json
import os
import resource
import statistics
from functools import partial
from operator import truediv
from pathlib import Path

from tests.bench import (  # noqa: F401  Each registers its workloads.
    asyncio_workloads,
    descriptors,
    growth,
    imports,
    meter,
    network,
    service,
    signals,
    timers,
)
from tests.bench.registry import WORKLOADS, MissingPeerError, quartiles
from tests.helpers import exit_code, fork


def sample(workload, contender):
    """One measurement, or why there is none. A fork is quick, which keeps a round's samples close in time."""
    reader, writer = os.pipe()

    def child():
        try:
            result = workload.contenders[contender](contender)
        except MissingPeerError as missing:
            result = str(missing)
        os.write(writer, json.dumps(result).encode())

    code = exit_code(fork(child))
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        if code:
            raise SystemExit(f"{workload.name}: {contender} ended with {code}")
        return json.loads(pipe.read(4096))


def measure(workload, rounds):
    samples = {contender: [] for contender in workload.contenders}
    for number in range(rounds):
        for contender in list(samples)[:: -1 if number % 2 else 1]:
            result = sample(workload, contender)
            if isinstance(result, str):
                print(f"  skipping {contender}: {result}")
                del samples[contender]
            else:
                samples[contender].append(result)
    return samples


def count_instructions(workload, profiles):
    """Prints and returns one count for each contender. Unlike times, counts repeat."""
    print(f"{workload.name}: {workload.title} (instructions)", flush=True)
    counts = {}
    for contender in workload.contenders:
        keep_as = profiles and profiles / f"{workload.name}.{contender}"
        result = meter.count(partial(sample, workload, contender), keep_as)
        if isinstance(result, str):
            print(f"  skipping {contender}: {result}")
        else:
            counts[contender] = result
    for contender, count in counts.items():
        ratio = f"{count / counts['uvloop']:8.3f} of uvloop" if "uvloop" in counts else ""
        print(f"  {contender:28}{count:12,.0f}{ratio}", flush=True)
    return counts


def count_all(options):
    if not meter.PROFILES:
        raise SystemExit(meter.rerun_under_valgrind())
    names = options.workloads or [name for name in WORKLOADS if WORKLOADS[name].counted]
    results = {}
    for name in names:
        if WORKLOADS[name].counted:
            results[name] = count_instructions(WORKLOADS[name], options.profiles)
        else:
            print(f"skipping {name}: it can only be timed")
    return results


def spread(values, digits):
    low, median, high = quartiles(values)
    return f"{median:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def report(workload, samples):
    for contender, values in samples.items():
        print(f"  {contender:28}{spread(values, 0 if min(values) >= 100 else 1):34}best {min(values):,.1f}")
    for contender, peer, limit in workload.targets:
        if contender in samples and peer is None:
            worst = max(samples[contender])
            print(f"  {contender}, worst: {worst:,.1f}", verdict(worst, limit))
    for pair, ratios, limit in workload.ratios(samples):
        print(f"  {pair}: {spread(ratios, 2)}", verdict(statistics.median(ratios), limit))


def verdict(figure, limit):
    return f"- target at most {limit:g}: {'met' if figure <= limit else 'MISSED'}"


def time_all(options):
    results = {}
    for name in options.workloads or WORKLOADS:
        print(f"{WORKLOADS[name].title} ({WORKLOADS[name].unit})", flush=True)
        results[name] = measure(WORKLOADS[name], options.rounds)
        report(WORKLOADS[name], results[name])
    if set(asyncio_workloads.NAMES) <= set(results):
        for peer in asyncio_workloads.LOOPS:
            found = [results[name] for name in asyncio_workloads.NAMES]
            if peer != "uvloop" and all(peer in each and "uvloop" in each for each in found):
                ratios = [statistics.median(map(truediv, each[peer], each["uvloop"])) for each in found]
                mean = statistics.geometric_mean(ratios)
                print(f"{peer} / uvloop, the twelve: geometric mean {mean:.2f}, worst {max(ratios):.2f}")
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--json", metavar="FILE", help="write every sample there")
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios there")
    parser.add_argument("--without", metavar="CONTENDER", action="append", default=[], help="leave one out")
    parser.add_argument("--instructions", action="store_true", help="count with valgrind, and take no times")
    parser.add_argument("--profiles", metavar="FOLDER", type=Path, help="keep each count's profile there")
    options = parser.parse_args()
    if options.instructions and options.chart:
        parser.error("the chart is of times, so it cannot be drawn with --instructions")
    if options.profiles and not options.instructions:
        parser.error("--profiles needs --instructions")
    for workload, contender in itertools.product(WORKLOADS.values(), options.without):
        workload.contenders.pop(contender, None)
    options.workloads = [
        name for word in options.workloads for name in fnmatch.filter(WORKLOADS, word) or [word]
    ]
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {', '.join(unknown)}")
    results = count_all(options) if options.instructions else time_all(options)
    if options.json:
        with open(options.json, "w") as file:
            json.dump(results, file, indent=1)
    if options.chart:
        from tests.bench import chart  # Only now: every fork would have inherited matplotlib.

        chart.draw(results, options.chart)


main()
