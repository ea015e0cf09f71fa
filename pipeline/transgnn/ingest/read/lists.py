"""Read ragged lines: an id, and then its targets or its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError
from transgnn.ingest.read.cells import Block
from transgnn.ingest.read.files import File
from transgnn.ingest.read.text import TextTable, line_batches

REGULAR = 0.8  # of a table's rows have its width, so a damaged table is not taken for lists


def holds_lists(table: TextTable) -> bool:
    """Tell whether the first lines hold words in numbers that no table explains."""
    layout = table.layout
    rows = [*layout.titles, layout.first, *layout.body]
    lines = [table.head[row.start].lstrip("\ufeff") for row in rows]
    is_bare = all(cell.isdecimal() for row in rows for cell in row.cells if cell)
    if (
        is_bare
        and len({row.filled for row in rows}) > 3
        and len({len(row.cells) for row in rows}) == 1
    ):
        raise InputError(
            f"{table.file} has no header, and rows that end in empty cells: each may be an edge, "
            "or a source and its targets.\nSet data.edges.format=table or data.edges.format=lists."
        )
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
    as_edges: bool  # a row for each item, instead of one with a list for each line

    @property
    def names(self) -> list[str]:
        return ["source", "targets"] if self.as_edges else ["id", "labels"]

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        for numbers, lines, position in line_batches(self.file, skip=self.has_header):
            spaced = pc.replace_substring_regex(pa.array(lines), "[,;|]", " ")
            words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))
            cells = [pc.list_element(words, 0), pc.list_slice(words, 1)]
            if self.as_edges:
                owners = pc.list_parent_indices(cells[1]).to_numpy()
            else:  # a spreadsheet's empty row is separators alone
                owners = np.flatnonzero(pc.not_equal(cells[0], ""))
            items = cells[1].flatten() if self.as_edges else cells[1].take(owners)
            cells = [cells[0].take(owners), items]
            yield Block([cells[at] for at in columns], numbers[owners], position)

    def place(self, row: int) -> str:
        return f"{self.file}, line {row + 1}"
