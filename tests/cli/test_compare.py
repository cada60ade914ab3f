import json
import subprocess
import sys

import pytest

from reactor.cli import advice, compare
from tests.helpers import SIGNALFD_STRATEGIES, STRATEGIES, output_of

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(rich=None, matplotlib=None)
runpy.run_module("reactor", run_name="__main__")
"""


@pytest.mark.time_limit(120)
def test_every_cell_is_measured_without_any_extra_and_can_be_shown(tmp_path, capsys):
    results = json.loads(output_of([sys.executable, "-c", WITHOUT_EXTRAS, "compare", "--json"]))
    assert list(results)[:6] == [*STRATEGIES, "asyncio"]

    def those_with(key, value=True):
        return [name for name in STRATEGIES if results[name][key] == value]

    assert those_with("sender_known") == those_with("burst_payloads", 10_000) == SIGNALFD_STRATEGIES
    assert those_with("handler_installed") == those_with("blocking_call_interrupted") == STRATEGIES[2:]
    assert those_with("handler_after_subprocess") == those_with("handler_after_lookup") == STRATEGIES[2:]
    assert those_with("burst_arrived", 10_000) == STRATEGIES[:4]
    assert those_with("c_child_blocked") == those_with("busy_handler_percent", 0) == STRATEGIES[:2]
    assert (
        those_with("subprocess_child_blocked")
        == those_with("older_thread_fatal", "refused")
        == ["signalfd-only"]
    )
    assert those_with("sigterm_survives_flood") == those_with("foreign_status_survives") == STRATEGIES
    for name in STRATEGIES:
        assert 0 < results[name]["idle_median_us"] <= results[name]["idle_p99_us"]
        assert results[name]["signals_per_second"] > 0

    for_python, for_c = advice.recommend(results)
    assert '"signalfd"' in for_python and '"signalfd-guarded"' in for_c
    assert "no strategy passed" in advice.recommend({"pipe": results["pipe"]})[0]

    results["pipe"]["idle_median_us"] = "hung"
    pytest.importorskip("rich")
    pytest.importorskip("matplotlib")
    from reactor.cli import plot, table

    table.show(results)
    shown = capsys.readouterr().out
    assert "refused" in shown and "hung" in shown and "…" not in shown
    plot.draw(results, tmp_path / "chart.svg")
    assert "socketpair" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize("arguments", [[], ["--json", "--plot", "chart.png"]])
def test_a_missing_extra_gives_the_install_command(arguments):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, "compare", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 1 and "pip install '.[compare]'" in done.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("chart.txt", "must end in"), ("/no/such/chart.png", "no directory")]
)
def test_a_chart_that_cannot_be_written_is_refused_before_measuring(name, cause):
    pytest.importorskip("matplotlib")
    done = subprocess.run(
        [sys.executable, "-m", "reactor", "compare", "--plot", name], capture_output=True, text=True
    )
    assert done.returncode == 1 and cause in done.stderr and not done.stdout


def test_an_experiment_that_fails_says_so_in_its_cells(capsys):
    assert compare._measure_one("older_thread", "no_such_loop") == {"older_thread_fatal": "failed"}
    assert "no_such_loop" in capsys.readouterr().err
