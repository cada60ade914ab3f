"""A short run of the scripts for transports. A failure's output has its seed."""

import sys

import pytest

from tests.helpers import ROOT, output_of
from tests.random.transports import Row


@pytest.mark.time_limit(60)
def test_transports_differ_from_asyncios_only_as_the_docs_say():
    arguments = ["--seconds", "5", "--seed", "0", "--failures", "1"]
    output_of([sys.executable, "-m", "tests.random.transports", *arguments], cwd=ROOT)


def test_each_tolerated_difference_is_a_row_of_the_docs():
    page = (ROOT / "docs" / "asyncio.md").read_text()
    assert not [row for row in Row if f"\n| {row.value} |" not in page]
