"""Some lines of a large text file, below its header, as a file of their own."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from transgnn.ingest.read.file import File

LINE_END = re.compile(rb"\r\n?|\n")
WINDOW, MAX_WINDOW = 2**16, 2**22  # bytes in which the start of a row is looked for
MAX_TRIED, LINES_SHOWN = 200, 40


class NeedsWhole(Exception):
    """A stretch has a fault. That may be due to its cuts, and its lines have other numbers."""


@dataclass(frozen=True, kw_only=True)
class Stretch(File):
    """The rows that start in about the `number`th `step` bytes after `above`.

    Neighbours find the same cut between them, each for itself.
    """

    whole: File = field(compare=False)
    above: bytes = field(compare=False)  # the file's first lines, which hold no row
    number: int
    step: int
    # Whether some lines look like whole rows, and not like the rest of a quoted cell.
    starts_row: Callable[[list[bytes]], bool] | None = field(default=None, compare=False)

    @property
    def size(self) -> int:
        return min(self.step, self.whole.size - len(self.above) - self.number * self.step)

    @property
    def is_on_disk(self) -> bool:
        return False

    def must_be_whole(self) -> None:
        raise NeedsWhole

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return self._cut(self.number), self._cut(self.number + 1)

    def _stream(self, seekable: bool) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self._top + self.own_bytes())

    def own_bytes(self) -> bytes:
        start, stop = self.bounds
        return self.whole.read(start, stop) if start < stop else b""

    @property
    def _top(self) -> bytes:
        """An empty line keeps the first row from being read as the start of a file."""
        return self.above + b"\n" * bool(self.number)

    def lines_left_out(self) -> int:
        """Return what to add to a line's number here, for its number in the whole file."""
        if not self.number:
            return 0
        count, last = 0, b""
        for block in self._blocks_before():
            count += _line_ends(block) - (last == b"\r" and block.startswith(b"\n"))
            last = block[-1:]
        return count - _line_ends(self._top)

    def _blocks_before(self) -> Iterator[bytes]:
        for start in range(0, stop := self.bounds[0], MAX_WINDOW):
            yield self.whole.read(start, min(start + MAX_WINDOW, stop))

    def _cut(self, number: int) -> int:
        start, size, window = len(self.above) + number * self.step, self.whole.size, WINDOW
        if not number or start >= size:
            return min(start, size)
        while True:
            text = self.whole.read(start - 1, min(start + window, size))
            is_all = start + window >= size or window >= MAX_WINDOW
            if is_all or text.count(b"\n") > LINES_SHOWN:
                break
            window *= 4
        # The last byte may be half of a line's end.
        ends = [found.end() for found in LINE_END.finditer(text) if found.end() < len(text)]
        if not ends:  # the last line, or one that is refused as too long
            return size
        tried = (at for at in range(min(len(ends), MAX_TRIED)) if ends[at] <= self.step)
        for at in tried if self.starts_row else ():
            shown = ends[at : at + LINES_SHOWN]
            if self.starts_row and self.starts_row(list(map(text.__getitem__, _spans(shown)))):
                return start - 1 + ends[at]
        return start - 1 + ends[0]


def _spans(ends: list[int]) -> Iterator[slice]:
    return map(slice, ends, ends[1:])


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
