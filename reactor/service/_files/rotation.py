"""Finds where a log went while nobody was watching: by a rename or a copy, once or several times."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import dropwhile
from typing import NamedTuple

from reactor.service._files.listing import Listing, listing_of
from reactor.service._files.log_file import REMEMBERED, LogFile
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
        files: list[LogFile] = []
        taken = list(known)

        def hold(opened: list[LogFile]) -> list[LogFile]:
            for file in opened:
                undo.callback(file.close)
                taken.append(file.identity)
            return opened

        last = position.marks[-1] if position.marks else None
        places: dict[int, tuple[Mark, str, LogFile]] = {}
        # Any file fits the mark of an empty one, and any log that of a header, so those choose last.
        for index, mark in sorted(enumerate(position.marks), key=lambda pair: -pair[1].first.length):
            if place := _locate(path, mark, position.since if mark is last else 0, limit, taken):
                places[index] = mark, *place
                hold([place[1]])[0].go_to(mark.offset)
        newest = copy = None
        doubtful: list[tuple[str, LogFile]] = []
        for _, (mark, name, file) in sorted(places.items()):
            if mark is not last and mark.first.length < REMEMBERED:
                doubtful.append((name, file))
                continue
            is_copy, rotated = file.identity[1] != mark.inode, None if name == path else name
            if copy is not None:  # A copy is followed by the file that was truncated.
                files += hold(open_later(path, copy, position.since, limit, taken, rotated))
            elif mark is last and not is_copy:
                if earlier := hold(open_forerunners(path, rotated, file, mark, position.since, limit, taken)):
                    file.go_to(0)
                files += earlier
            if mark is last and file.is_short:
                file.modified = max(file.modified, position.since)
            file.is_copy = is_copy and name != path
            file.is_spent = file.is_copy and os.fstat(file.fd).st_size <= mark.offset
            files.append(file)
            newest, copy = name if mark is last else None, name if is_copy else None
        if newest != path:
            files += hold(open_later(path, newest or copy, position.since, limit, taken, before))
        for name, file in doubtful:
            if _is_rotated(path, name) or not any(map(file.is_within, files)):
                files.insert(_place_in_line(path, file, files), file)
            else:  # A backup.
                file.close()
        undo.pop_all()
    return Found(files, [mark for index, mark in enumerate(position.marks) if index not in places])


def open_forerunners(
    path: str, name: str | None, file: LogFile, mark: Mark, since: int, limit: int, taken: Collection[object]
) -> list[LogFile]:
    """The rotated files that come before `file`, which fits the mark only because it begins as they do.

    That is so if the marked file was empty, or had only the header of every log. Then a file that was written
    after `since` fits the mark too, and goes on differently. It is the first of these, and is at the mark.
    `name` is where `file` is, if not at the path.
    """
    later, wanted = open_later(path, None, since, limit, taken, name), []
    try:
        others = [each for each in later if not each.is_within(file)]
        others = list(dropwhile(lambda each: not mark.fits(each.fd), others))
        if others:
            others[0].go_to(mark.offset)
        for each in others:
            each.is_copy = True
        wanted = others
    finally:
        for each in set(later).difference(wanted):
            each.close()
    return wanted


def _place_in_line(path: str, file: LogFile, files: list[LogFile]) -> int:
    """A later log may have the inode and the first bytes of a short one, so its age says where it belongs."""

    def turn(each: LogFile) -> tuple[bool, tuple[int, float, str]]:
        name = name_of(path, each)
        return name is None, _age(name or path)

    own = turn(file)
    return next((index for index, each in enumerate(files) if turn(each) > own), len(files))


def _locate(
    path: str, mark: Mark, since: int, limit: int, taken: Collection[object]
) -> tuple[str, LogFile] | None:
    for name in _candidates(path, mark, since):
        if (file := LogFile.open(name, limit)) is not None:
            with ExitStack() as undo:
                undo.callback(file.close)
                if file.identity not in taken and mark.fits(file.fd):
                    undo.pop_all()
                    return name, file
    return None


def _candidates(path: str, mark: Mark, since: int) -> Iterator[str]:
    """First whatever has its inode. If it was empty, only the name tells it from a stranger with that.

    Then what may be a copy, which is never older than the last write that we saw.
    """
    present = status(path)
    if present is not None and present.st_ino == mark.inode:
        yield path
    yield from (
        each for each in _with_inode(path, mark.inode) if mark.first.length or _is_rotated(path, each)
    )
    if mark.first.length:
        related = [(each, status(each)) for each in _named_alike(path)]
        copies = [
            each
            for each, found in related
            if found and found.st_mtime_ns >= since and identity(found) != identity(present)
        ]
        copies = [each for each in copies if os.access(each, os.R_OK, effective_ids=True)]
        # One from the very tick of that write may be the copy before, with the same header.
        copies.sort(key=lambda each: ((age := _age(each))[0] == since, age))
        yield from (each for each in copies if _is_rotated(path, each))
        yield path  # The log may have been moved to another file system.
        yield from (each for each in copies if not _is_rotated(path, each))  # It may be only a backup.


def _is_rotated(path: str, neighbour: str) -> bool:
    """Whether the neighbour has a name that rotation gives to the log."""
    name = os.path.basename(neighbour)
    logs = os.path.basename(path), os.path.basename(os.path.realpath(path))
    return any(name == log or re.fullmatch(_family(log, name), name) for log in logs)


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
    names = _with_inode(path, file.identity[1])  # After a mount, they may be of another file system.
    return next((name for name in names if identity(status(name)) == file.identity), None)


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
    if after is not None and not re.search(_NUMBERED + r"(\.\D*)?$", after):
        # Its name does not say which files of its tick came later, and a repeat is better than a loss.
        start = start[0], float("-inf"), ""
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
    is_inside = rotated and extension and re.fullmatch(inside, rotated)
    return inside if is_inside else rf"{re.escape(name)}({_NUMBERED}|\.old)"


def _age(path: str) -> tuple[int, float, str]:
    """Sorts the oldest first.

    Files that were last written in one tick go by name: log.2 comes before log.1.
    """
    found, count = status(path), re.search(r"[._-](\d+)(\.\D*)?$", path)
    rank = (
        -int(count[1]) if count and len(count[1]) < 5 and not re.search(r"\d{4}-\d\d-\d\d", path[-24:]) else 0
    )
    return found.st_mtime_ns if found else 0, rank, path
