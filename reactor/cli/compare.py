"""`reactor compare`: runs every experiment on every subject."""

import argparse
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from reactor.cli import subjects
from reactor.cli.experiments import EXPERIMENTS, Cells

Results = dict[str, Cells]  # By subject.
_TIME_LIMIT = 10


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.description = "Runs the same experiments on each signal strategy and on other loops."
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--plot", metavar="FILE", type=Path, help="also draw a chart: .png, .svg or .pdf")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    if options.plot:
        _require("matplotlib", "--plot")
        if options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            sys.exit(f"reactor: cannot write {options.plot}: the name must end in .png, .svg or .pdf")
        if not options.plot.parent.is_dir():
            sys.exit(f"reactor: cannot write {options.plot}: there is no directory {options.plot.parent}")
    jobs = [(experiment, subject) for experiment in EXPERIMENTS for subject in subjects.available()]
    if options.json:
        results = _measure(jobs)
        print(json.dumps(results, indent=2))
    else:
        _require("rich", "the table (unlike --json)")
        from reactor.cli import table

        results = _measure(table.with_progress(jobs))
        table.show(results)
    if options.plot:
        from reactor.cli import plot

        plot.draw(results, options.plot)


def _require(module: str, feature: str) -> None:
    if importlib.util.find_spec(module) is None:
        sys.exit(
            f"reactor: {feature} needs {module}. "
            "In reactor's checkout, run: pip install '.[compare]'   (or: make compare)"
        )


def _measure(jobs: Iterable[tuple[str, str]]) -> Results:
    results: Results = {}
    for experiment, subject in jobs:
        results.setdefault(subject, {}).update(_measure_one(experiment, subject))
    return results


def _measure_one(experiment: str, subject: str) -> Cells:
    command = [sys.executable, "-m", "reactor.cli.experiments", experiment, subject]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as process:
        try:
            output, errors = process.communicate(timeout=_TIME_LIMIT)
        except subprocess.TimeoutExpired:
            return dict.fromkeys(EXPERIMENTS[experiment].rows, "hung")
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode == 0:
        cells: Cells = json.loads(output)
        return {key: cells[key] for key in EXPERIMENTS[experiment].rows}
    if process.returncode > 0:
        cause = os.fsdecode(errors).strip().rpartition("\n")[2]
        print(f"reactor: {experiment} failed on {subject}: {cause}", file=sys.stderr)
    return dict.fromkeys(EXPERIMENTS[experiment].rows, "killed" if process.returncode < 0 else "failed")
