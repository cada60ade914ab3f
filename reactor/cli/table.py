"""`reactor compare`'s table."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from reactor.cli.advice import recommend
from reactor.cli.experiments import EXPERIMENTS, Cells, cell_text
from reactor.cli.subjects import label

_NARROW = 130  # Below this many columns, the table is shown in parts.
_BURST_NOTE = (
    "Burst: each byte takes a whole buffer of a Unix socket, so asyncio's and uvloop's are full at about "
    "280. So is our socketpair, which counts the rest. On Linux, libevent writes its bytes to a pipe, which "
    "holds 65,536. uloop's flag only says that a signal came."
)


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
            table.add_column(
                label(name).replace("-", "-\n").replace(" ", "\n"), justify="right", no_wrap=True
            )
        for experiment in EXPERIMENTS.values():
            for key, title in experiment.rows.items():
                table.add_row(title, *(cell_text(results[name][key]) for name in part))
        console.print(table, "")
    console.print("n/a: the loop does not watch children.")
    console.print(_BURST_NOTE, "", *recommend(results), sep="\n", highlight=False)
