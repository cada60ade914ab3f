"""Works out from `reactor compare`'s results which strategy suits which program."""

from reactor._core.api import STRATEGIES
from reactor.cli.experiments import BURST, Cell, Cells

# The rows that are about safety, each with its good answer.
SAFE: dict[str, Cell] = {
    "sigterm_survives_flood": True,
    "sender_known": True,
    "handler_installed": False,
    "handler_after_subprocess": False,
    "handler_after_lookup": False,
    "blocking_call_interrupted": False,
    "c_child_blocked": False,
    "subprocess_child_blocked": False,
    "older_thread_fatal": False,
    "foreign_status_survives": True,
}
_ALWAYS = ["sigterm_survives_flood", "subprocess_child_blocked", "older_thread_fatal"]
_NEEDS = {
    "For a Python service that wants no handler": [
        *_ALWAYS,
        "handler_after_subprocess",
        "handler_after_lookup",
    ],
    "If C code starts programs": [*_ALWAYS, "c_child_blocked"],
}


def recommend(results: dict[str, Cells]) -> list[str]:
    """One sentence for each need. Among strategies that meet it, the one that is safe in most rows wins."""
    ours = {name: cells for name, cells in results.items() if name in STRATEGIES}
    sentences = []
    for need, rows in _NEEDS.items():
        fit = [name for name, cells in ours.items() if all(cells[row] is SAFE[row] for row in rows)]
        if not fit:
            sentences.append(f"{need}, no strategy passed on this machine.")
            continue
        best = max(fit, key=lambda name: sum(ours[name][row] is good for row, good in SAFE.items()))
        kept = "keeps" if ours[best]["burst_payloads"] == BURST else "loses"
        sentences.append(f'{need}, use signals="{best}". It {kept} the payloads of a burst.')
    return sentences
