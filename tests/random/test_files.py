import sys

import pytest

from tests.helpers import ROOT, output_of


@pytest.mark.time_limit(60)
def test_what_the_file_watchers_report_agrees_with_the_disk():
    arguments = ["--seconds", "5", "--seed", "0", "--failures", "1"]
    output_of([sys.executable, "-m", "tests.random.files", *arguments], cwd=ROOT)
