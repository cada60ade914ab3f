"""Finds where a log went while nobody was watching: by a rename or a copy, once or several times."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from reactor.service._files.listing import Listing, listing_of
from reactor.service._files.log_file import LogFile
from reactor.service._files.position import Mark, Position
from reactor.service._files.watcher import identity, status

_NUMBERED = r"[._-]\d[\d._:T-]*"  # As in log.1 and log-20300101.


class Found(NamedTuple):
    # Oldest first, each at the place to go on from. The file at the path is among them if marked.
    files: list[LogFile]
    missing: list[Mark]


def find_files(
    path: str, position: Position, limit: int, known: Collection[object] = (), before: str | None = None
) -> Found:
    """The marked files, and the rotated ones that followed them, but for the `known` identities.

    None is later than the file at `before`.
    """
    with ExitStack() as undo:
        found, taken = Found([], []), list(known)
        located: list[tuple[Mark, str, LogFile]] = []

        def add_later(after: str | None, before: str | None) -> None:
            for file in open_later(path, after, position.since, limit, taken, before):
                undo.callback(file.close)
                taken.append(file.identity)
                found.files.append(file)

        for mark in position.marks:
            name, file = _locate(
                path, mark, position.since if mark is position.marks[-1] else 0, limit, taken
            )
            if name is None or file is None:
                found.missing.append(mark)
            else:
                undo.callback(file.close)
                file.go_to(mark.offset)
                taken.append(file.identity)
                located.append((mark, name, file))
        for place in reversed(range(len(located))):
            if _is_reused(path, position, located[place:]):
                _, _, file = located.pop(place)
                taken.remove(file.identity)
                file.close()
        newest = copy = None
        for mark, name, file in located:
            is_last = mark is position.marks[-1]
            # A copy is followed by the file that was truncated. An empty file may have been copied since.
            if copy is not None or (is_last and not mark.first.length):
                add_later(copy, None if name == path else name)
            found.files.append(file)
            newest, copy = name if is_last else None, name if file.identity[1] != mark.inode else None
        if newest != path:
            add_later(newest or copy, before)
        undo.pop_all()
    return found


def _is_reused(path: str, position: Position, located: list[tuple[Mark, str, LogFile]]) -> bool:
    """Any file fits the mark of an empty one, so a later file with its inode is told by its place in line."""
    (mark, name, file), *later = located
    if mark.first.length or mark is position.marks[-1] or any(each == path for _, each, _ in later):
        return False
    times = [each.modified for _, _, each in later if not each.is_blank]
    return name == path or not later or any(file.modified >= each for each in times)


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
    yield from _with_inode(path, mark.inode)
    if mark.first.length:
        related = [(each, status(each)) for each in _named_alike(path)]
        copies = [
            each
            for each, found in related
            if found and found.st_mtime_ns >= since and identity(found) != identity(present)
        ]
        yield from sorted(filter(lambda each: os.access(each, os.R_OK, effective_ids=True), copies), key=_age)
        yield path  # The log may have been moved to another file system.


def _folders(path: str) -> Iterator[tuple[str, Listing]]:
    """The path's own and, if it is a link, its target's."""
    folders = [os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path))]
    for folder in dict.fromkeys(folders):
        if (listing := listing_of(folder)) is not None:
            yield folder, listing


def _with_inode(path: str, inode: int) -> list[str]:
    return [
        os.path.join(folder, name) for folder, files in _folders(path) for name in files.with_inode(inode)
    ]


def _named_alike(path: str) -> list[str]:
    stem = os.path.splitext(os.path.basename(path))[0]
    return [
        os.path.join(folder, name) for folder, files in _folders(path) for name in files.starting_with(stem)
    ]


def name_of(path: str, file: LogFile) -> str | None:
    """Where among the path's neighbours an open file is now. None if it is at the path, or gone."""
    if identity(status(path)) == file.identity:
        return None
    return next(iter(_with_inode(path, file.identity[1])), None)


def open_later(
    path: str, after: str | None, since: int, limit: int, taken: Collection[object], before: str | None = None
) -> list[LogFile]:
    """The rotated files that are newer than the one at `after` or, without that, than `since`.

    They are older than the one at `before`.
    """
    pattern, present = (
        _family(os.path.basename(path), os.path.basename(after or before or "")),
        identity(status(path)),
    )
    start = (since, float("inf"), "") if after is None else _age(after)
    ages = {each: _age(each) for each in _named_alike(path) if re.fullmatch(pattern, os.path.basename(each))}
    end = (float("inf"),) if before is None else _age(before)
    files: list[LogFile] = []
    with ExitStack() as undo:
        for each in sorted((each for each in ages if start < ages[each] < end), key=ages.__getitem__):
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
