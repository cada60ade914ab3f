import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from reactor import Timer
from reactor.service import BootTimer, WallTimer
from tests.helpers import ROOT, nothing, open_fds, output_of


def test_each_clock_costs_one_timerfd_and_fires_on_its_own_time(loop):
    before, fired = open_fds(), []
    when = datetime.now(UTC) + timedelta(milliseconds=20)
    boot = time.clock_gettime(time.CLOCK_BOOTTIME) + 0.01
    for _ in range(3):
        WallTimer(loop, lambda _: fired.append(datetime.now(UTC) >= when)).start_at(when)
        BootTimer(loop, lambda _: fired.append(time.clock_gettime(time.CLOCK_BOOTTIME) >= boot)).start_at(
            boot
        )
    assert len(open_fds() - before) == 2
    loop.run()
    assert fired == [True] * 6


def test_a_wall_deadline_is_absolute_in_the_kernel_which_moves_it_when_the_clock_is_set(loop):
    before = open_fds()
    WallTimer(loop, nothing).start_at(time.time() + 3600)
    loop.run_once(0.001)
    [fd] = open_fds() - before
    info = Path(f"/proc/self/fdinfo/{fd}").read_text()
    assert f"clockid: {time.CLOCK_REALTIME}\n" in info and "settime flags: 01\n" in info  # TFD_TIMER_ABSTIME


def test_boot_time_counts_what_monotonic_time_does_not():
    suspended = ["unshare", "--user", "--map-root-user", "--time", "--fork", "--boottime", "86400"]
    if subprocess.run([*suspended, "true"]).returncode:
        pytest.skip("this user may not make a time namespace")
    program = """if True:
        import time, reactor.service
        with reactor.Loop() as loop:
            timer = reactor.service.BootTimer(loop, id).start(0.01)
            print(timer.deadline - time.monotonic() >= 86400, loop.run_once(5))
    """
    assert output_of([*suspended, sys.executable, "-c", program], cwd=ROOT, env=os.environ) == "True 1\n"


def test_other_clocks_are_refused(loop):
    with pytest.raises(ValueError, match="CLOCK_BOOTTIME"):
        Timer(loop, nothing, clock=time.CLOCK_PROCESS_CPUTIME_ID)
