"""`reactor compare`'s chart."""

from pathlib import Path

from matplotlib.figure import Figure

from reactor.cli.experiments import BURST, Cells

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
    figure = Figure(figsize=(11, 8), layout="constrained")
    for number, (title, series) in enumerate(_PANELS.items(), start=1):
        axes = figure.add_subplot(2, 2, number)
        height = 0.8 / len(series)
        for index, (key, label) in enumerate(series.items()):
            cells = [column[key] for column in results.values()]
            bars = axes.barh(
                [row - 0.4 + height * (index + 0.5) for row in range(len(cells))],
                [cell if isinstance(cell, int | float) else 0 for cell in cells],
                height,
                label=label,
            )
            texts = [f"{cell:,.0f}" if isinstance(cell, int | float) else str(cell) for cell in cells]
            axes.bar_label(bars, texts, padding=3, fontsize=8)
        axes.set_yticks(range(len(results)), list(results))
        axes.set_xticks([])
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.set_title(title, loc="left")
        if len(series) > 1:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
    figure.savefig(path)
