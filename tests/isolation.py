"""Runs every test in a process group of its own, with a time limit.

Signal masks, dispositions, children and uloop's default instance all belong to the process, so
no test could otherwise trust what it starts with.
"""

import contextlib
import ctypes
import os
import pickle
import select
import signal
import sys
import tempfile
import traceback
import warnings

import pytest
from _pytest.runner import runtestprotocol

# Sanitizers and busy machines can ask for more.
PATIENCE = float(os.environ.get("TEST_PATIENCE", "1"))


def pidfd_open(pid):
    """A Python built against old kernel headers, as conda's is, has no `os.pidfd_open`."""
    fd = ctypes.CDLL(None).syscall(434, pid, 0)
    assert fd >= 0, f"cannot open a pidfd for {pid}"
    return fd


def pytest_sessionstart(session):
    session.config._tmp_path_factory.getbasetemp()  # Made once, for all the children.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    marker = item.get_closest_marker("time_limit")
    limit = (marker.args[0] if marker else 30) * PATIENCE
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in _run_apart(item, limit):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _run_apart(item, limit):
    config = item.config
    with tempfile.TemporaryFile() as results:
        sys.stdout.flush()
        pid = os.fork()
        if pid == 0:
            _run_here(item, results)
        trouble = _wait(pid, limit)
        if trouble:
            # The child's last words, such as a sanitizer's report, are in the files that we share with it.
            trouble += "\n" + "".join(config.pluginmanager.getplugin("capturemanager").read_global_capture())
            return [pytest.TestReport(item.nodeid, item.location, {}, "failed", trouble, "call")]
        results.seek(0)
        return [
            config.hook.pytest_report_from_serializable(config=config, data=d) for d in pickle.load(results)
        ]


def _run_here(item, results):
    try:
        os.setpgid(0, 0)
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        reports = runtestprotocol(item, log=False)
        serialise = item.config.hook.pytest_report_to_serializable
        pickle.dump([serialise(config=item.config, report=report) for report in reports], results)
        results.flush()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _wait(pid, limit):
    """Returns what went wrong, if anything. Whatever the test left running is killed."""
    exited = pidfd_open(pid)
    try:
        in_time = select.select([exited], [], [], limit)[0]
        if not in_time:
            os.kill(pid, signal.SIGABRT)  # faulthandler prints where it is stuck.
            select.select([exited], [], [], 2)
    finally:
        os.close(exited)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not in_time:
        return f"no end after {limit:g} s"
    return f"the test's process ended with {code}" if code else None
