"""Monitor, and its snapshot."""

import os
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from reactor import Loop
from reactor._core import api
from reactor._core.api import Meter
from reactor.monitor import _server

_MOST_CALLBACKS = 20
_STUCK_AFTER = 0.1


class Monitor:
    """Measures `loop` once it is started, and answers `reactor inspect` and `reactor top`. It keeps no run
    going.

    It is a collector for prometheus_client.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = api.loop_for(loop, None)
        self._begin()

    def _begin(self) -> None:
        self._meter = Meter(self._on_loop_change)
        self._began, self._busy_before = time.monotonic(), self._loop.stats.busy_time

    @property
    def loop(self) -> Loop:
        """The loop that it measures."""
        return self._loop

    @property
    def active(self) -> bool:
        """Whether it is measuring."""
        return api.meter_of(self._loop) is self._meter

    def start(self) -> Self:
        """Starts measuring afresh, in place of any other monitor of the loop, and returns the monitor."""
        api.check(self._loop)
        if not self.active:
            _server.add(self)
            self._begin()
            earlier = api.meter_of(self._loop)
            if earlier is not None:
                earlier.listener()
            api.set_meter(self._loop, self._meter)
        return self

    def stop(self) -> None:
        """Stops measuring, as closing the loop does."""
        if self.active:
            api.set_meter(self._loop, None)
        _server.remove(self)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _on_loop_change(self, is_reinit: bool = False) -> None:
        self.stop()
        if is_reinit:
            self.start()

    def snapshot(self) -> dict[str, Any]:
        """What it knows, as a dict that json can write. Any thread may call it."""
        return self._figures() | self._watchers(None)

    def _figures(self) -> dict[str, Any]:
        """The part of a snapshot whose cost does not grow with the number of watchers."""
        stats, uptime, meter = self._loop.stats, time.monotonic() - self._began, self._meter
        histogram = meter.histogram()
        return {
            "pid": os.getpid(),
            "thread": self._thread_name(),
            "uptime": uptime,
            "strategy": self._loop.signals,
            "busy_time": (busy := api.busy_time(self._loop) - self._busy_before),
            "busy_share": min(busy / uptime, 1.0),
            "lag": {
                "count": sum(count for _, count in histogram),
                "sum": meter.lag_sum / 1e9,
                "max": meter.worst_lag / 1e9,
                "buckets": [{"up_to": bound, "count": count} for bound, count in histogram],
            },
            "callbacks": [
                {"name": name, "calls": calls, "time": took / 1e9, "longest": longest / 1e9}
                for name, (calls, took, longest) in meter.callbacks()[:_MOST_CALLBACKS]
            ],
            "stats": stats._asdict(),
            "running": self._running(),
            "signals": api.held_signals(self._loop),
        }

    def _thread_name(self) -> str | None:
        ident = api.callback_in_progress(self._loop)[1]
        return next((each.name for each in threading.enumerate() if each.ident == ident), None)

    def _watchers(self, most: int | None) -> dict[str, Any]:
        """Up to `most` rows of a kind, so that a thousand connections do not crowd out the one listener."""
        counts: Counter[str] = Counter()
        rows = []
        for watcher in api.visible_watchers(self._loop):
            counts[kind := api.kind_of(watcher)] += 1
            if most is None or counts[kind] <= most:
                with suppress(OSError):  # The loop's thread has closed it meanwhile.
                    rows.append(_row(watcher))
        return {"watcher_counts": dict(counts.most_common()), "watchers": rows}

    def _running(self) -> dict[str, Any] | None:
        """The callback in progress, if it has taken long."""
        watcher, thread = api.callback_in_progress(self._loop)
        seconds = (time.monotonic_ns() - self._meter.began_at) / 1e9
        if watcher is None or seconds < _STUCK_AFTER or (frame := sys._current_frames().get(thread)) is None:
            return None
        return {
            # What fires once has stopped by now.
            "callback": api.report_on(watcher).replace(", stopped", ""),
            "seconds": seconds,
            "stack": traceback.format_stack(frame, 30),
        }

    def collect(self) -> Iterator[Any]:
        """The metrics, for prometheus_client."""
        from reactor.monitor._prometheus import metrics

        return metrics(self._figures() | self._watchers(0))

    def __repr__(self) -> str:
        return f"<Monitor, {'active' if self.active else 'stopped'}>"


def _row(watcher: Any) -> dict[str, Any]:
    row = api.row_of(watcher)
    deadline = None if row.deadline == float("inf") else row.deadline
    return row._asdict() | {
        "name": row.name and str(row.name),
        "deadline": deadline,
        "callback": row.callback,
    }
