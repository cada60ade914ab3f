"""Path, Directory and Tail for coroutines."""

import os
from collections.abc import Callable
from typing import Self, TypeVar

from reactor import service
from reactor.service import DirectoryChange, PathChange
from reactor.service._files.watcher import FileWatcher
from reactor.service.aio._pull import Source

_T = TypeVar("_T")


class _FileSource(Source[_T]):
    """It watches from the start of its block."""

    _twin: FileWatcher

    @property
    def path(self) -> str:
        """The path, made absolute."""
        return self._twin.path

    async def __aenter__(self) -> Self:
        self._check_open()
        self._twin._on_failure = self._fail
        self._rest()
        self._twin.start()
        return self

    async def __anext__(self) -> _T:
        if not self._twin.active and not self._is_closed:
            raise RuntimeError(f"a {type(self).__name__} watches only inside its `async with` block")
        return await super().__anext__()

    def _close_twin(self) -> None:
        self._twin.stop()


class Path(_FileSource[PathChange]):
    """In its block, `async for change in changes` gives "changed", "removed" or "overflow"."""

    def __init__(self, path: str | os.PathLike[str], *, settle: float = 0.05) -> None:
        super().__init__()
        self._twin = service.Path(self._loop, path, lambda _, change: self._put(change), settle=settle)


class Directory(_FileSource[DirectoryChange]):
    """In its block, `async for change, relative_path in directory` gives each change."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        recursive: bool = False,
        *,
        completed: bool = False,
        existing: bool = False,
        exclude: Callable[[str], object] | None = None,
    ) -> None:
        super().__init__()
        self._twin = service.Directory(
            self._loop,
            path,
            lambda _, changes: self._put(*changes),
            recursive,
            completed=completed,
            existing=existing,
            exclude=exclude,
        )


class Tail(_FileSource[bytes]):
    """In its block, `async for line in tail` gives each line that is added to the file."""

    _twin: service.Tail

    def __init__(
        self,
        path: str | os.PathLike[str],
        from_start: bool = False,
        *,
        limit: int = 1 << 20,
        position: str | None = None,
    ) -> None:
        super().__init__()
        self._twin = service.Tail(
            self._loop, path, self._reader.wake, from_start, limit=limit, position=position
        )
        self._twin._on_lines = self._reader.wake

    @property
    def position(self) -> str:
        """Just after the latest line that the program took. Store it, to go on from there."""
        return self._twin.position

    def _poll(self) -> bytes | None:
        if self._items:
            return super()._poll()
        line = self._twin._take_line()
        if line is None:
            self._twin.resume()
        return line

    def _rest(self) -> None:
        """It needs no pause, since it reads no further than one chunk of lines that nobody has taken."""
