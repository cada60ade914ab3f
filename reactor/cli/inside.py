"""`reactor inspect` and `reactor top`: what a process's monitors say, once or live."""

import argparse
import json
import shutil
import time
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from reactor.monitor._socket import EVERYTHING, SUMMARY, ask

Snapshot = dict[str, Any]

_TOP_CALLBACKS = 5


def add_inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int)
    parser.add_argument("--json", action="store_true", help="print a list with the snapshot of each loop")
    parser.set_defaults(run=_inspect)


def add_top(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int)
    parser.set_defaults(run=_top)


def _inspect(options: argparse.Namespace) -> None:
    snapshots = ask(options.pid, EVERYTHING)
    if options.json:
        return print(json.dumps(snapshots, indent=1))
    print("\n\n".join("\n".join(text for text, _ in report(each)) for each in snapshots))


def _top(options: argparse.Namespace) -> None:
    try:
        from rich.live import Live
        from rich.text import Text
    except ImportError:
        raise SystemExit(
            "reactor top needs rich: install the `monitor` extra, or use reactor inspect"
        ) from None
    before: list[Snapshot] = []
    now = ask(options.pid, SUMMARY)
    with Live(screen=True, auto_refresh=False) as live:
        while True:
            rows = shutil.get_terminal_size().lines
            screen = Text(no_wrap=True, overflow="ellipsis")
            for index, each in enumerate(now):
                recent = since(each, before[index]) if len(before) == len(now) else each
                for text, style in list(report(recent, is_brief=True))[: rows // len(now)]:
                    screen.append(f"{text}\n", style)
            live.update(screen, refresh=True)
            time.sleep(1)
            before, now = now, ask(options.pid, SUMMARY)


def since(now: Snapshot, before: Snapshot) -> Snapshot:
    """`now`, with the lag and the busy share of the time since `before`."""
    if now["uptime"] <= before["uptime"]:
        return now
    pairs = zip(now["lag"]["buckets"], before["lag"]["buckets"], strict=True)
    buckets = [new | {"count": new["count"] - old["count"]} for new, old in pairs]
    share = (now["busy_time"] - before["busy_time"]) / (now["uptime"] - before["uptime"])
    return now | {"busy_share": min(share, 1.0), "lag": now["lag"] | {"buckets": buckets}}


def report(snapshot: Snapshot, is_brief: bool = False) -> Iterator[tuple[str, str]]:
    """Each line, with its style.

    The program chose the names in it, so nothing in one can act on a terminal.
    """
    for text, style in _lines(snapshot, is_brief):
        yield "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text).rstrip(), style


def _lines(snapshot: Snapshot, is_brief: bool) -> Iterator[tuple[str, str]]:
    stats, lag = snapshot["stats"], snapshot["lag"]
    work = f"{stats['callbacks']:,} callbacks in {stats['turns']:,} turns"
    yield f"pid {snapshot['pid']}  {snapshot['strategy']}  busy {snapshot['busy_share']:.0%}  {work}", "bold"
    yield f"lag  half {_quantile(lag, 0.5)}  99% {_quantile(lag, 0.99)}  worst ever {_time(lag['max'])}", ""
    if running := snapshot["running"]:
        yield f"STUCK for {_time(running['seconds'])} in {running['callback']}", "bold red"
        yield from (
            (line, "red")
            for frame in running["stack"][-4 if is_brief else 0 :]
            for line in frame.rstrip().split("\n")
        )
    if blocked := [each["signal"] for each in snapshot["signals"] if not each["has_handler"]]:
        yield f"blocked, with no handler: {' '.join(blocked)}", ""
    yield from ((each["reason"], "yellow") for each in snapshot["signals"] if each["has_handler"])
    yield "", ""
    yield f"{'TIME':>9}{'LONGEST':>9}{'CALLS':>11}  CALLBACK", "bold cyan"
    for each in snapshot["callbacks"][: _TOP_CALLBACKS if is_brief else None]:
        yield f"{_time(each['time']):>9}{_time(each['longest']):>9}{each['calls']:>11,}  {each['name']}", ""
    yield "", ""
    counts = snapshot["watcher_counts"]
    yield "WATCHERS  " + ", ".join(f"{count:,} {kind}" for kind, count in counts.items()), "bold cyan"
    width = max(map(len, counts), default=0)
    for each in sorted(snapshot["watchers"], key=lambda each: counts[each["kind"]]):  # The rare kinds first.
        words = filter(None, [each["name"] and repr(each["name"]), each["subject"], each["callback"]])
        yield f"{each['kind']:{width}}  {'  '.join(words)}", ""


def _quantile(lag: dict[str, Any], share: float) -> str:
    totals = list(accumulate(each["count"] for each in lag["buckets"]))
    if not totals[-1]:
        return "-"
    bound = next(
        each["up_to"]
        for each, total in zip(lag["buckets"], totals, strict=True)
        if total >= share * totals[-1]
    )
    return f"> {_time(lag['buckets'][-2]['up_to'])}" if bound is None else f"<= {_time(bound)}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"
