"""In CI, a skip fails the run unless it is expected, since a missing tool would otherwise pass unnoticed."""

import os
import re
import shutil
import sys

import pytest


def expected_reasons():
    """Patterns for what a machine, a user or a build may lack, though .ci/run has installed all it can."""
    yield "this user may not"
    yield r"\broot\b"
    yield "user namespaces are not allowed"
    yield "/proc cannot be hidden"
    yield "this kernel has no IPv6"
    yield "this file system cannot exchange entries"
    yield "this numpy starts no thread"
    yield "this Python has no shared library"
    yield "only the sanitized build"
    yield "could not import 'eventlet'"  # It is not in the test extra.
    if shutil.which("strace"):
        yield "may not trace"
    if sys.version_info >= (3, 12):  # These may come from conda-forge, which leaves CPython's tests out.
        yield r"ships without test\.test_asyncio"
        yield "could not import '_testcapi'"
    if sys.version_info >= (3, 15):
        yield "could not import 'gevent'"


def _fail_if_unexpected(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not any(re.search(pattern, reason) for pattern in expected_reasons()):
            report.outcome = "failed"
            report.longrepr = f"CI may not skip this: {reason}. Install what it needs, or see tests/skips.py"


# Both are wrappers, so that pytest counts and prints the report as it is afterwards.


@pytest.hookimpl(wrapper=True)
def pytest_collectreport(report):
    _fail_if_unexpected(report)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_logreport(report):
    if not report.nodeid.startswith("tests/aio/test_cpython.py::"):  # CPython's tests have their own reasons.
        _fail_if_unexpected(report)
    return (yield)
