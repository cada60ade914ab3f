"""Finds where a log went while nobody was watching: by a rename or a copy, once or several times."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from reactor.service._files.log_file import LogFile
from reactor.service._files.position import Mark, Position
from reactor.service._files.watcher import ABSENT, identity, status

_NUMBERED = r"[._-]\d[\d._:T-]*"  # As in log.1 and log-20300101.


class Found(NamedTuple):
    # Oldest first, each at the place to go on from. The file at the path is among them if marked.
    files: list[LogFile]
    missing: list[Mark]


def find_files(path: str, position: Position, limit: int, known: Collection[object] = ()) -> Found:
    """The marked files, and the rotated ones that followed them, but for the `known` identities."""
    with ExitStack() as undo:
        found, newest = Found([], []), None
        for mark in position.marks:
            taken = [*known, *(file.identity for file in found.files)]
            newest, file = _locate(
                path, mark, position.since if mark is position.marks[-1] else 0, limit, taken
            )
            if file is None:
                found.missing.append(mark)
            else:
                undo.callback(file.close)
                file.go_to(mark.offset)
                found.files.append(file)
        if newest != path or not position.marks[-1].first.length:  # An empty file may have been copied since.
            taken = [*known, *(file.identity for file in found.files)]
            later = open_later(path, None if newest == path else newest, position.since, limit, taken)
            place = len(found.files) - (newest == path)
            found.files[place:place] = later
        undo.pop_all()
    return found


def _locate(
    path: str, mark: Mark, since: int, limit: int, taken: Collection[object]
) -> tuple[str | None, LogFile | None]:
    for candidate in _candidates(path, mark, since):
        file = LogFile.open(candidate, limit)
        if file is not None:
            with ExitStack() as undo:
                undo.callback(file.close)
                if file.identity not in taken and mark.fits(file.fd):
                    undo.pop_all()
                    return candidate, file
    return None, None


def _candidates(path: str, mark: Mark, since: int) -> Iterator[str]:
    """First whatever has its inode.

    Then what may be a copy, which is never older than the last write that we saw.
    """
    present = status(path)
    if present is not None and present.st_ino == mark.inode:
        yield path
    neighbours = list(_neighbours(path))
    yield from (each.path for each in neighbours if each.inode() == mark.inode)
    if mark.first.length:
        stem = os.path.splitext(os.path.basename(path))[0]
        related = [(each.path, status(each.path)) for each in neighbours if each.name.startswith(stem)]
        copies = [
            each
            for each, found in related
            if found and found.st_mtime_ns >= since and identity(found) != identity(present)
        ]
        yield from sorted(filter(lambda each: os.access(each, os.R_OK), copies), key=_age)
        yield path  # The log may have been moved to another file system.


def _neighbours(path: str) -> Iterator[os.DirEntry[str]]:
    """Beside the path and, if it is a link, beside its target."""
    for folder in dict.fromkeys(
        [os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))]
    ):
        try:
            with os.scandir(folder) as entries:
                yield from (each for each in entries if each.is_file(follow_symlinks=False))
        except OSError as error:
            if error.errno not in ABSENT and not (
                isinstance(error, PermissionError) and not os.access(folder, os.R_OK)
            ):
                raise


def name_of(path: str, file: LogFile) -> str | None:
    """Where among the path's neighbours an open file is now."""
    return next((each.path for each in _neighbours(path) if each.inode() == file.identity[1]), None)


def open_later(
    path: str, after: str | None, since: int, limit: int, taken: Collection[object]
) -> list[LogFile]:
    """The rotated files that are newer than the one at `after` or, without that, than `since`."""
    pattern, present = (
        _family(os.path.basename(path), after and os.path.basename(after)),
        identity(status(path)),
    )
    start = (since, float("inf"), "") if after is None else _age(after)
    ages = {each.path: _age(each.path) for each in _neighbours(path) if re.fullmatch(pattern, each.name)}
    files: list[LogFile] = []
    with ExitStack() as undo:
        for each in sorted((each for each in ages if ages[each] > start), key=ages.__getitem__):
            if identity(status(each)) not in (*taken, present) and (file := LogFile.open(each, limit)):
                undo.callback(file.close)
                files.append(file)
        undo.pop_all()
    return files


def _family(name: str, rotated: str | None) -> str:
    """app-1.log may be another program's log, so it counts only if ours has been given a name like it."""
    stem, extension = os.path.splitext(name)
    inside = re.escape(stem) + _NUMBERED + re.escape(extension)
    return inside if rotated and extension and re.fullmatch(inside, rotated) else re.escape(name) + _NUMBERED


def _age(path: str) -> tuple[int, float, str]:
    """Sorts the oldest first.

    Files that were last written in one tick go by name: log.2 comes before log.1.
    """
    found, count = status(path), re.search(r"[._-](\d+)(\.\D*)?$", path)
    rank = (
        -int(count[1]) if count and len(count[1]) < 5 and not re.search(r"\d{4}-\d\d-\d\d", path[-24:]) else 0
    )
    return found.st_mtime_ns if found else 0, rank, path
