"""Draws each ratio against its target."""

import matplotlib
from matplotlib.figure import Figure

from tests.bench.registry import WORKLOADS, quartiles

MET, MISSED = "#2a78b5", "#d9622b"


def draw(results, path):
    rows = [
        (f"{name}: {pair}", *quartiles(ratios), limit)
        for name, samples in results.items()
        for pair, ratios, limit in WORKLOADS[name].ratios(samples)
    ]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    for row, (_, low, median, high, limit) in enumerate(rows):
        axes.barh(row, median, 0.6, color=MET if median <= limit else MISSED)
        axes.plot([low, high], [row, row], color="black", linewidth=1)
        axes.plot(limit, row, marker="|", markersize=14, markeredgewidth=2.5, color="black")
        axes.annotate(f"{median:.2f}", (1, row), xycoords=("axes fraction", "data"), va="center")
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("Time ratio: lower is better. Thin line: quartiles. Thick mark: target. Orange: missed.")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
