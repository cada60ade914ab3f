"""Saves what coverage.py has counted in a test's own process, which ends with `os._exit`.

coverage.py's own patches of `fork` and `_exit` would write a database for each of the thousands of children
that tests fork. So in those, only compiled lines count.
"""

import coverage
import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    try:
        return (yield)
    finally:
        coverage.Coverage.current().save()
