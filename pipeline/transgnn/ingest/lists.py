"""Read lines of `source target target ...` as a table of edges."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.ingest.cells import Block
from transgnn.ingest.files import File
from transgnn.ingest.text import BLOCK_BYTES, TextTable, read_lines

REGULAR = 0.8  # of a table's rows have its width, so a damaged table is not taken for lists


def holds_lists(table: TextTable) -> bool:
    """Tell whether the first lines hold words in numbers that no table explains."""
    layout = table.layout
    rows = [*layout.titles, layout.first, *layout.body]
    lines = [table.head[row.start].lstrip("\ufeff") for row in rows]
    if any(mark in line for line in lines for mark in ',;|"'):
        return False
    if any(
        line.split()[0].isdigit() and line.split()[-1].isdigit()
        for line in lines[: len(layout.titles)]
    ):
        return True
    regular = sum(len(row.cells) == layout.width > 1 for row in rows) >= REGULAR * len(rows)
    return not regular and len({len(line.split()) for line in lines}) > 2


@dataclass(frozen=True)
class ListsTable:
    file: File
    has_header: bool

    @property
    def names(self) -> list[str]:
        return ["source", "targets"]

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        with read_lines(self.file) as lines:
            numbered = ((at, line.lstrip("\ufeff")) for at, line in enumerate(lines))
            kept = (pair for pair in numbered if pair[1].strip() and not pair[1].startswith("#"))
            batch, size, position = [], 0, 0
            for pair in itertools.islice(kept, self.has_header, None):
                batch.append(pair)
                size += len(pair[1])
                if size - position >= BLOCK_BYTES:
                    yield _edges(batch, min(position := size, self.file.size))
                    batch = []
            if batch:
                yield _edges(batch, self.file.size)

    def place(self, row: int) -> str:
        return f"{self.file}, line {row + 1}"


def _edges(batch: list[tuple[int, str]], position: int) -> Block:
    numbers, lines = zip(*batch, strict=True)
    spaced = pc.replace_substring_regex(pa.array(lines), "[,;|]", " ")
    cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))
    targets = pc.list_slice(cells, 1)
    owners = pc.list_parent_indices(targets).to_numpy()
    ends = [pc.list_element(cells, 0).take(owners), targets.flatten()]
    return Block(ends, np.array(numbers)[owners], position)
