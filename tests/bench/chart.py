"""Draws the ratios to other libraries."""

import matplotlib
from matplotlib.figure import Figure

from tests.bench.registry import WORKLOADS, quartiles

AHEAD, BEHIND = "#2a78b5", "#d9622b"
PEERS = ("uvloop", "libevent", "asyncio", "watchfiles", "watchdog")


def draw(results, path):
    rows = [
        (f"{name}: {pair}", *quartiles(ratios))
        for name, samples in results.items()
        for pair, ratios, _ in WORKLOADS[name].ratios(samples)
        if any(peer in pair.partition(" / ")[2] for peer in PEERS)
    ]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    for row, (_, low, median, high) in enumerate(rows):
        axes.barh(row, median, 0.6, color=AHEAD if median <= 1 else BEHIND)
        axes.plot([low, high], [row, row], color="black", linewidth=1)
        axes.annotate(f"{median:.2f}", (1, row), xycoords=("axes fraction", "data"), va="center")
    axes.axvline(1, color="gray", linewidth=1)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("Ratio to the peer: lower is better. The lines span the quartiles.")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
