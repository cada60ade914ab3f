"""ProcessExit and WallTimer for coroutines."""

from datetime import datetime

from reactor import service
from reactor.service.aio._pull import Changes, native_loop


async def process_exit(pid: int) -> None:
    """Waits until the process has ended.

    It need not be a child. Raises ProcessLookupError if there is none.
    """
    loop, changes = native_loop("process_exit"), Changes("wait")
    with service.ProcessExit(loop, pid, changes.announce) as watcher:
        await changes.until(lambda: not watcher.active)


async def sleep_until(when: float | datetime) -> None:
    """Waits for a time of day, even if the clock is set meanwhile. It takes seconds of `time.time()` too."""
    loop, changes = native_loop("sleep_until"), Changes("wait")
    with service.WallTimer(loop, changes.announce).start_at(when) as timer:
        await changes.until(lambda: not timer.active)
