"""Imported only when asked for, since policies are deprecated from Python 3.14 on."""

import asyncio
import warnings

from reactor.aio._internals import EventLoop

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):

    class EventLoopPolicy(asyncio.DefaultEventLoopPolicy):
        """A policy whose new loops are of this kind, for `asyncio.set_event_loop_policy`."""

        def new_event_loop(self) -> EventLoop:
            """Returns an EventLoop on a Loop of its own."""
            return EventLoop()
