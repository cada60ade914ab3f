"""The engine's log. A program that turns on no report does not pay for importing `logging`."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger


def logger() -> "Logger":
    """Call it as a report is turned on: when the report is due, no descriptor may be left for an import."""
    import logging

    return logging.getLogger("reactor")


def wants_debug() -> bool:
    """Only a program that has imported `logging` can have asked for debug messages."""
    logging = sys.modules.get("logging")
    return logging is not None and logger().isEnabledFor(logging.DEBUG)
