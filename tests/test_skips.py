"""tests/skips.py, through a pytest of its own that has our conftest."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT, WAIT

SKIPS = {
    "in a test": "def test_it(): pytest.skip({!r})",
    "by a mark": "@pytest.mark.skipif(True, reason={!r})\ndef test_it(): pass",
    "of a module": "pytest.skip({!r}, allow_module_level=True)",
}


@pytest.fixture
def run_pytest(tmp_path):
    def run(*sources, **variables):
        for number, source in enumerate([*sources, "def test_passes(): pass"]):
            (tmp_path / f"test_{number}.py").write_text(f"import pytest\n{source}\n")
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest"]
        command.append("--continue-on-collection-errors")
        return subprocess.run(
            command,
            cwd=tmp_path,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=3 * WAIT,
        )

    return run


@pytest.mark.parametrize("kind", SKIPS)
def test_an_unexpected_skip_fails_in_ci_and_is_named(run_pytest, kind):
    done = run_pytest(SKIPS[kind].format("libglib-2.0.so.0 is not installed"), CI="true")
    assert done.returncode == 1
    assert "CI may not skip this: libglib-2.0.so.0 is not installed" in done.stdout


@pytest.mark.parametrize(("ci", "reason"), [("true", "this kernel has no IPv6"), ("", "it is raining")])
def test_expected_skips_pass_in_ci_and_any_pass_elsewhere(run_pytest, ci, reason):
    expected_failure = "@pytest.mark.xfail\ndef test_it(): assert False"
    done = run_pytest(*[skip.format(reason) for skip in SKIPS.values()], expected_failure, CI=ci)
    assert done.returncode == 0, done.stdout
    assert "3 skipped" in done.stdout


@pytest.mark.parametrize("is_installed", [False, True])
def test_strace_may_be_refused_but_not_missing(run_pytest, tmp_path, is_installed):
    if is_installed:
        (tmp_path / "strace").touch(0o755)
    source = SKIPS["in a test"].format("strace is not installed, or may not trace")
    assert run_pytest(source, CI="true", PATH=str(tmp_path)).returncode == (0 if is_installed else 1)


def test_the_oldest_python_must_have_cpythons_tests(run_pytest):
    source = SKIPS["of a module"].format("this Python ships without test.test_asyncio")
    assert run_pytest(source, CI="true").returncode == (1 if sys.version_info < (3, 12) else 0)
