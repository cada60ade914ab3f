"""Which private members of the engine's base classes a compiled face may use. Plain Python can reach none."""

import ast
import re

from tests.test_sealed import CLASSES, CORE, FACES, inherited

# What a subclass overrides, and may pass on to its base.
HOOKS = {
    *("_fire", "_detach", "_stop", "_after_callback"),  # Of any watcher.
    *("_subject", "_label", "_due"),  # For reports.
    *("_collect", "_on_evicted", "_receive", "_schedule", "_expire"),  # Of one source's watchers.
}
# What it calls, and the one field that is its own to use.
STEPS = {
    *("_bind", "_watch", "_activate", "_deactivate"),
    *("_queue", "_queue_first", "_queue_later"),
    *("_take", "_advance", "_dispatched"),  # What `_fire` begins with.
    "_callback",
}
BASES = ("FdWatcher", "Alarm", "SignalWatcher", "ChildWatcher", "Prepare", "Run")


def _private(name):
    fields, methods = inherited(name)
    return {each for each in fields | methods.keys() if each.startswith("_") and not each.endswith("__")}


FORBIDDEN = set().union(*map(_private, BASES)) - HOOKS - STEPS


def forbidden_members(text):
    """A class that is no watcher may have a member of the same name, and use it on `self`."""
    own = set()
    for line in re.sub(r"#.*", "", text).splitlines():
        if match := re.match(r"(?:cdef )?class (\w+)", line):
            members = _private(match[1]) if match[1] in CLASSES else set()
            own = set() if "_previous" in members else members
        elif re.match(r"\w", line):
            own = set()
        for way, name in re.findall(r"(\bself\.|\.|^ +c?def )(_\w+)", line):
            if name in FORBIDDEN and (way == "." or name not in own):
                yield name


def offered_names():
    tree = ast.parse((CORE / "api.py").read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reactor"):
            yield from (alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.FunctionDef):
            yield node.name


def used_names():
    for path in FACES:
        text = path.read_text()
        yield from re.findall(r"\bapi\.(\w+)", text)
        for names in re.findall(r"from reactor\._core\.api c?import (\([^)]*\)|.*)", text):
            yield from re.findall(r"\w+", names)
