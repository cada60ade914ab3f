"""`reactor compare`'s chart."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reactor.cli.advice import SAFE, recommend
from reactor.cli.experiments import BURST, EXPERIMENTS, Cells, cell_text
from reactor.cli.subjects import label

_PANELS = {
    "Latency when idle (µs; lower is better)": {"idle_median_us": "median", "idle_p99_us": "99th percentile"},
    "Latency when busy (µs; lower is better)": {"busy_median_us": "median", "busy_p99_us": "99th percentile"},
    "Signals per second": {"signals_per_second": "callbacks"},
    f"Of a burst of {BURST:,} real-time signals": {
        "burst_arrived": "arrived",
        "burst_payloads": "with payload",
    },
}


def draw(results: dict[str, Cells], path: Path) -> None:
    figure = Figure(figsize=(12, 13), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=[5, 8])
    safety, speed = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    _draw_safety(results, safety.add_subplot())
    figure.supxlabel("\n".join(recommend(results)))
    for number, (title, series) in enumerate(_PANELS.items(), start=1):
        axes = speed.add_subplot(2, 2, number)
        height = 0.8 / len(series)
        for index, (key, legend) in enumerate(series.items()):
            cells = [column[key] for column in results.values()]
            bars = axes.barh(
                [row - 0.4 + height * (index + 0.5) for row in range(len(cells))],
                [cell if isinstance(cell, int | float) else 0 for cell in cells],
                height,
                label=legend,
            )
            texts = [f"{cell:,.0f}" if isinstance(cell, int | float) else str(cell) for cell in cells]
            axes.bar_label(bars, texts, padding=3, fontsize=8)
        axes.set_yticks(range(len(results)), list(map(label, results)))
        axes.set_xticks([])
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.set_title(title, loc="left")
        if len(series) > 1:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
    figure.savefig(path)


def _draw_safety(results: dict[str, Cells], axes: Axes) -> None:
    titles = {key: title for experiment in EXPERIMENTS.values() for key, title in experiment.rows.items()}
    for row, (key, good) in enumerate(SAFE.items()):
        for column, cells in enumerate(results.values()):
            colour = "#e8e8e8" if cells[key] is None else "#cfe3f5" if cells[key] is good else "#f7c59f"
            axes.barh(row, 0.96, 0.9, column - 0.48, color=colour)
            axes.text(column, row, cell_text(cells[key]), ha="center", va="center")
    axes.set_yticks(range(len(SAFE)), [titles[key] for key in SAFE])
    axes.set_xticks(range(len(results)), list(map(label, results)), fontsize=9)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    axes.margins(0)
    axes.spines[:].set_visible(False)
    axes.set_title("Safety (blue is the better answer)", loc="left")
