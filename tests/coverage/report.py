"""Joins the counts of compiled and plain modules. It reads them from the current directory."""

import json
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import coverage

from tests.coverage.build import COUNTS


def compiled_lines():
    """For each source, whether each of its lines ran. A .pxd file's inline code is in many modules."""
    sources = defaultdict(lambda: defaultdict(bool))
    for lines in COUNTS.glob("*.lines"):
        hits = lines.with_suffix(".hits").read_bytes()
        for (source, line), hit in zip(json.loads(lines.read_text()), hits, strict=True):
            sources[Path(source)][line] |= bool(hit)
    return sources


def plain_lines():
    counts = coverage.Coverage()
    counts.load()
    counts.combine()
    counts.save()
    sources = {}
    for source in Path("reactor").rglob("*.py"):
        if not source.with_suffix(".pxd").exists():
            _, statements, _, missing, _ = counts.analysis2(str(source))
            sources[source] = {line: line not in missing for line in statements}
    return sources


def missing_ranges(lines):
    runs = [list(run) for ran, run in groupby(sorted(lines), lines.get) if not ran]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def row(name, ran, missing=""):
    print(f"{name:44}{len(ran):6}{ran.count(False):7}{sum(ran) / len(ran):8.1%}  {missing}".rstrip())


def show():
    packages = defaultdict(list)
    print(f"\n{'':44}{'Lines':>6}{'Missed':>7}{'Ran':>8}  Missing")
    for source, lines in sorted((compiled_lines() | plain_lines()).items()):
        if lines:
            row(str(source), list(lines.values()), missing_ranges(lines))
            packages["/".join(source.parent.parts[:2])] += lines.values()
    print()
    for package, ran in sorted(packages.items()):
        row(package, ran)
    row("All", [each for ran in packages.values() for each in ran])
