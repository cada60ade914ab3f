"""Runs pytest with these arguments on an instrumented copy of the tree, and prints which lines never ran.

coverage.py counts the plain modules, and build.py explains the compiled ones. Hand-written C is not counted.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.coverage import report
from tests.coverage.build import COUNTS

ROOT = Path(__file__).parents[2]
COPY = ROOT / "build/coverage"
SETTINGS = f"""
[run]
data_file = {COPY}/plain/data
include = {COPY}/reactor/*
patch = subprocess
disable_warnings = no-data-collected, trace-changed
"""


def copy_tree():
    """Files keep their times, so that the build is incremental."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    current = {COPY / name for name in names if (ROOT / name).is_file()}
    for pattern in ("reactor/**/*.py", "reactor/**/*.pyx", "reactor/**/*.pxd", "tests/**/*.py"):
        for removed in set(COPY.glob(pattern)) - current:
            removed.unlink()
    for copy in current:
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / copy.relative_to(COPY), copy)


def build():
    environment = os.environ | {"CFLAGS": "-O0 -g0", "PYTHONPATH": str(COPY)}
    subprocess.run([sys.executable, "-m", "tests.coverage.build"], env=environment, check=True)


def forget_earlier_runs():
    shutil.rmtree("plain", ignore_errors=True)
    for hits in COUNTS.glob("*.hits"):
        hits.write_bytes(bytes(hits.stat().st_size))


def run_tests(arguments):
    Path(".coveragerc").write_text(SETTINGS)
    environment = {"TEST_PATIENCE": "3"} | os.environ | {"PYTHONPATH": str(COPY)}
    command = [sys.executable, "-m", "coverage", "run", "-m", "pytest", "-q", "-p", "tests.coverage.plugin"]
    # coverage.py imports multiprocessing into every new interpreter, which that test would blame on us.
    command.append("--deselect=tests/core/test_loop.py::test_importing_reactor_loads_neither")
    return subprocess.run([*command, *arguments], env=environment).returncode


def main():
    copy_tree()
    os.chdir(COPY)
    build()
    forget_earlier_runs()
    status = run_tests(sys.argv[1:])
    report.show()
    return status


if __name__ == "__main__":
    sys.exit(main())
