"""`reactor inspect` and `reactor top`: what a process's monitors say, once or live."""

import argparse
import json
import re
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from itertools import accumulate, chain, zip_longest
from typing import Any

from reactor.monitor._socket import EVERYTHING, SUMMARY, ask

Snapshot = dict[str, Any]

_TOP_CALLBACKS, _TOP_FRAMES = 5, 4
_STUCK_ROWS = 3 + 2 * _TOP_FRAMES
_FOLDER = re.compile(r'(?<=File ")[^"]*/')


def add_inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int)
    parser.add_argument("--json", action="store_true", help="print a list with the snapshot of each loop")
    parser.set_defaults(run=_inspect)


def add_top(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int)
    parser.set_defaults(run=_top)


def _inspect(options: argparse.Namespace) -> None:
    snapshots = ask(options.pid, EVERYTHING if options.json else SUMMARY)
    if options.json:
        return print(json.dumps(snapshots, indent=1 if sys.stdout.isatty() else None))  # Indenting is slow.
    print("\n\n".join("\n".join(text for text, _ in report(each)) for each in snapshots))


def _top(options: argparse.Namespace) -> None:
    try:
        from rich.live import Live
        from rich.text import Text
    except ImportError:
        raise SystemExit(
            "reactor top needs rich: install the `monitor` extra, or use reactor inspect"
        ) from None
    if not sys.stdout.isatty():
        raise SystemExit("reactor top needs a terminal: use reactor inspect")
    signal.signal(signal.SIGTERM, lambda signo, _: sys.exit(128 + signo))  # So that the screen is given back.
    screens = _screens(options.pid, ask(options.pid, SUMMARY))
    with Live(screen=True, auto_refresh=False) as live:
        for lines in screens:
            screen = Text(no_wrap=True, overflow="ellipsis")
            for text, style in lines:
                screen.append(f"{text}\n", style)
            screen.rstrip()
            live.update(screen, refresh=True)
            time.sleep(1)
    print(f"pid {options.pid} has ended, or has stopped its monitor")


def _screens(pid: int, now: list[Snapshot]) -> Iterator[list[tuple[str, str]]]:
    """For as long as the process has a monitor."""
    before: list[Snapshot] = []
    trouble: list[tuple[str, str]] = []
    while True:
        recent = list(map(since, now, before)) if len(before) == len(now) else now
        yield trouble + fit(recent, shutil.get_terminal_size().lines - len(trouble))
        try:
            before, now, trouble = now, ask(pid, SUMMARY), []
        except (TimeoutError, PermissionError):  # The second is also what a process that is ending gives.
            trouble = [
                ("It does not answer: it may be stopped, or in C code that holds the GIL.", "bold red")
            ]
        except (ProcessLookupError, ConnectionRefusedError):
            return


def fit(snapshots: list[Snapshot], rows: int) -> list[tuple[str, str]]:
    """A stuck loop comes first, and has room for its stack."""
    lines: list[tuple[str, str]] = []
    for index, each in enumerate(sorted(snapshots, key=lambda each: not each["running"])):
        left = rows - len(lines)
        share = left // (len(snapshots) - index)
        lines += report(each, min(max(share, _STUCK_ROWS), left) if each["running"] else share)
    return lines


def since(now: Snapshot, before: Snapshot) -> Snapshot:
    """`now`, with the lag and the busy share of the time since `before`."""
    if now["uptime"] <= before["uptime"]:
        return now
    pairs = zip(now["lag"]["buckets"], before["lag"]["buckets"], strict=True)
    buckets = [new | {"count": new["count"] - old["count"]} for new, old in pairs]
    share = (now["busy_time"] - before["busy_time"]) / (now["uptime"] - before["uptime"])
    return now | {"busy_share": min(share, 1.0), "lag": now["lag"] | {"buckets": buckets}}


def report(snapshot: Snapshot, height: int | None = None) -> Iterator[tuple[str, str]]:
    """Each line, with its style. With a `height`, it is cut down to fit a screen.

    The program chose the names in it, so nothing in one can act on a terminal.
    """
    lines = list(_lines(snapshot, is_brief=height is not None))
    lines += _watcher_lines(snapshot, None if height is None else max(height - len(lines), 0))
    for text, style in lines[:height]:
        yield "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text).rstrip(), style


def _lines(snapshot: Snapshot, is_brief: bool) -> Iterator[tuple[str, str]]:
    stats, lag = snapshot["stats"], snapshot["lag"]
    work = f"{stats['callbacks']:,} callbacks in {stats['turns']:,} turns"
    thread = "" if snapshot["thread"] in (None, "MainThread") else f" thread {snapshot['thread']!r}"
    yield (
        f"pid {snapshot['pid']}{thread}  {snapshot['strategy']}  busy {snapshot['busy_share']:.0%}  {work}",
        "bold",
    )
    yield f"lag  half {_quantile(lag, 0.5)}  99% {_quantile(lag, 0.99)}  worst ever {_time(lag['max'])}", ""
    if running := snapshot["running"]:
        yield f"STUCK for {_time(running['seconds'])} in {running['callback']}", "bold red"
        frames = running["stack"]
        if is_brief:  # A long folder would push the line's number and its function off the screen.
            frames = [_FOLDER.sub("", frame, count=1) for frame in frames[-_TOP_FRAMES:]]
        yield from ((line, "red") for frame in frames for line in frame.rstrip().split("\n"))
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


def _watcher_lines(snapshot: Snapshot, room: int | None) -> Iterator[tuple[str, str]]:
    """The rare kinds come first, and the kinds take turns at the room so that each is seen."""
    counts = snapshot["watcher_counts"]
    kinds = sorted(counts, key=counts.get)
    turns = zip_longest(*([each for each in snapshot["watchers"] if each["kind"] == kind] for kind in kinds))
    shown = list(filter(None, chain.from_iterable(turns)))[:room]
    width = max(map(len, kinds), default=0)
    for each in sorted(shown, key=lambda each: kinds.index(each["kind"])):
        words = filter(None, [each["name"] and repr(each["name"]), each["subject"], each["callback"]])
        yield f"{each['kind']:{width}}  {'  '.join(words)}", ""
    if room is None and (more := sum(counts.values()) - len(shown)):
        yield f"and {more:,} more, which --json lists", ""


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
    return f"{round(seconds * 1e3, 3):.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"
