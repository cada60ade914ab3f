"""Cuts received bytes into chunks, lines or records, in time linear in their number."""


class Framer:
    separator: bytes | None  # Set for lines.
    size: int  # Set for records.
    _searched: int  # How much of the buffer is known to start no separator.

    def __init__(self) -> None:
        self.buffer = bytearray()  # Deleting from a bytearray's front only moves a pointer.

    def choose(self, separator: bytes | None, size: int) -> None:
        if separator != self.separator:
            self._searched = 0
        self.separator = separator
        self.size = size

    def is_whole(self, data: bytes, limit: int) -> bool:
        """Whether what has just arrived is one piece as it is, and need not pass through the buffer."""
        if self.buffer or len(data) > limit:
            return False
        if self.separator is None:
            return not self.size or self.size == len(data)
        return len(data) >= len(self.separator) and data.find(self.separator) == len(data) - len(
            self.separator
        )

    def take(self, limit: int, unfinished_too: bool, is_message: bool) -> bytes | None:
        """The next piece, if it is all there.

        A line is cut short at `limit`, and so is a chunk that is no message.
        """
        end = len(self.buffer)
        if self.separator is not None:
            found = self.buffer.find(self.separator, self._searched, limit)
            if found >= 0:
                end = found + len(self.separator)
            elif end >= limit:
                end = limit - self._split_separator(limit)
            elif not unfinished_too:
                self._searched = max(end - len(self.separator) + 1, 0)
                return None
        elif self.size:
            end = self.size if end >= self.size else 0
        elif not is_message:
            end = min(end, limit)
        if end == 0:
            return None
        piece = bytes(self.buffer[:end])
        del self.buffer[:end]
        self._searched = 0
        return piece

    def _split_separator(self, end: int) -> int:
        """How many bytes before `end` could be the start of a separator, and so must stay."""
        separator = self.separator or b""
        for length in range(min(len(separator), end) - 1, 0, -1):
            if self.buffer.endswith(separator[:length], 0, end):
                return length
        return 0
