"""A snapshot as prometheus_client's metrics."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

_COUNTS = {
    "turns": "Turns of the loop",
    "callbacks": "Callbacks that it has run",
    "signals": "Signals that it has received",
    "signals_caught": "Signals that went through a handler",
    "signal_overflows": "Signals that found a queue full",
}


def metrics(snapshot: dict[str, Any]) -> Iterator[Any]:
    buckets = snapshot["lag"]["buckets"]
    bounds = ["+Inf" if each["up_to"] is None else str(each["up_to"]) for each in buckets]
    yield HistogramMetricFamily(
        "reactor_lag_seconds",
        "From when work was ready to when its callback began",
        buckets=list(zip(bounds, accumulate(each["count"] for each in buckets), strict=True)),
        sum_value=snapshot["lag"]["sum"],
    )
    yield CounterMetricFamily(
        "reactor_busy_seconds", "Time spent running and not waiting", snapshot["busy_time"]
    )
    for name, meaning in _COUNTS.items():
        yield CounterMetricFamily(f"reactor_{name}", meaning, snapshot["stats"][name])
    watchers = GaugeMetricFamily("reactor_watchers", "Active watchers", labels=["kind"])
    for kind, count in snapshot["watcher_counts"].items():
        watchers.add_metric([kind], count)
    yield watchers
    callbacks = CounterMetricFamily(
        "reactor_callback_seconds", "Time in the costliest callbacks", labels=["callback"]
    )
    for each in snapshot["callbacks"]:
        callbacks.add_metric([each["name"]], each["time"])
    yield callbacks
