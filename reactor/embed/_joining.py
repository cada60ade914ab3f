"""Finds the loop that C code should join."""

import sys

from reactor import Loop


def running_loop() -> Loop | None:
    """The Loop beneath this thread's running `reactor.aio` loop, if there is one."""
    aio = sys.modules.get("reactor.aio")  # A program without asyncio should not pay for importing it.
    try:
        return None if aio is None else aio.native_loop()
    except RuntimeError:
        return None
