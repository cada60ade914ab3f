"""`reactor compare`'s table."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from reactor.cli.experiments import EXPERIMENTS, Cell, Cells

_NARROW = 125  # Below this many columns, the table is shown in parts.


def with_progress(jobs: list[tuple[str, str]]) -> Iterable[tuple[str, str]]:
    console = Console(stderr=True)
    return track(jobs, "Measuring", console=console, transient=True, disable=not console.is_terminal)


def show(results: dict[str, Cells]) -> None:
    console = Console()
    names = list(results)
    step = len(names) if console.width >= _NARROW else 4
    for start in range(0, len(names), step):
        part = names[start : start + step]
        table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for name in part:
            table.add_column(name.replace("-", "-\n"), justify="right", no_wrap=True)
        for experiment in EXPERIMENTS.values():
            for key, label in experiment.rows.items():
                table.add_row(label, *(_text(results[name][key]) for name in part))
        console.print(table, "")
    console.print("n/a: the loop does not watch children.")


def _text(cell: Cell) -> str:
    if cell is None:
        return "n/a"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else f"{cell:,.0f}"
