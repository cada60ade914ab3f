"""A short run of each generator. A failure's output has its seed."""

import sys

import pytest

from tests.helpers import ROOT, output_of


@pytest.mark.time_limit(60)
@pytest.mark.parametrize("generator", ["lifetimes", "signals"])
def test_random_programs_break_no_promise(generator):
    arguments = ["--seconds", "5", "--seed", "0", "--failures", "1"]
    output_of([sys.executable, "-m", f"tests.random.{generator}", *arguments], cwd=ROOT)
