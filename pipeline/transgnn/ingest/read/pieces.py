"""Tables as pieces, each of which one task reads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

from transgnn.errors import InputError
from transgnn.ingest.problems import Changed
from transgnn.ingest.read import cutting
from transgnn.ingest.read.cells import Cells
from transgnn.ingest.read.matrices import MatrixTable
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.stretches import NeedsWhole
from transgnn.ingest.read.tables import ROW_BITS, Table, Tables
from transgnn.ingest.workers import Workers

Result = TypeVar("Result")
# Of a file: its number, the number of the cut or -1, and what `cutting.cut` gave.
Share = tuple[int, int, Table, int, int]


@dataclass(frozen=True, eq=False)
class Piece:
    """A part of one file, or some small files."""

    name: str  # no other piece of its table has it
    own: Tables
    firsts: Sequence[int]  # for each of its files, what is added to a row's number for its place
    size: int  # in bytes

    @property
    def tables(self) -> Sequence[Table]:
        return self.own.tables

    @property
    def is_by_column(self) -> bool:
        """Tell whether it is of bounded size, and a column of it is quick to read again."""
        are_typed = all(isinstance(table, ParquetTable | MatrixTable) for table in self.tables)
        return are_typed and self.size <= 2 * cutting.MAX_BYTES

    def select(self, chosen: Sequence[int]) -> "Piece":
        return replace(self, own=self.own.select(chosen))

    def batches(self) -> Iterator[list[Cells]]:
        """Yield the rows in order, in batches of bounded size."""
        for number, first in enumerate(self.firsts):
            try:
                yield from (x for x, _ in self.own.read(number, first) if len(x[0].places))
            except InputError as error:
                if not isinstance(error, Changed):
                    self.tables[number].file.must_be_whole()
                raise


def pieces(tables: Tables) -> list[Piece]:
    groups: list[list[Share]] = []
    room = 0
    for number, table in enumerate(tables.tables):
        parts = cutting.cut(table)
        for at, (part, first, size) in enumerate(parts):
            if len(parts) > 1 or size > room or not groups:
                groups.append([])
                room = cutting.MIN_BYTES * (len(parts) == 1)
            groups[-1].append((number, at if len(parts) > 1 else -1, part, first, size))
            room -= max(size, 1)
    return [_piece(tables, group) for group in groups]


def _piece(tables: Tables, group: list[Share]) -> Piece:
    numbers, ats, parts, firsts, sizes = zip(*group, strict=True)
    only = tables.only and ([tables.only[0][number] for number in numbers], tables.only[1])
    own = Tables(parts, [tables.columns[number] for number in numbers], tables.names, only)
    name = f"{numbers[0]}-{ats[0]}" if ats[0] >= 0 else f"{numbers[0]}+{len(numbers)}"
    places = [(x << ROW_BITS) + y for x, y in zip(numbers, firsts, strict=True)]
    return Piece(name, own, places, sum(sizes))


def read_pieces(
    workers: Workers,
    label: str,
    work: Callable[[Piece], Result],
    tables: Tables,
    join: Callable[[Result, Result], Result] | None = None,
) -> list[Result]:
    """Return what `work` makes of each piece, in the order of the rows, or all those joined.

    A file is read again as one piece if a stretch of it cannot be read alone.
    """

    def added(results: list[Result], later: list[Result]) -> list[Result]:
        results += later
        return [reduce(join, results)] if join and results else results

    def file_of(piece: Piece) -> int:
        return piece.firsts[0] >> ROW_BITS

    settled: list[Result] = []
    left, current, number = pieces(tables), list[Result](), 0  # the results of this file
    while left:
        results = workers.each(label, partial(_tried, work), left, [x.size for x in left])
        for piece, result in zip(left, results, strict=True):
            if file_of(piece) != number:
                settled, current, number = added(settled, current), [], file_of(piece)
            if isinstance(result, NeedsWhole):
                table, current = tables.tables[number], []
                whole = _piece(tables, [(number, -1, table, 0, table.file.size)])
                left = [whole, *(x for x in left if file_of(x) > number)]
                break
            current = added(current, [result])
        else:
            left = []
        del results  # which ends its tasks
    return added(settled, current)


def _tried(work: Callable[[Piece], Result], piece: Piece) -> Result | NeedsWhole:
    try:
        return work(piece)
    except NeedsWhole:
        return NeedsWhole()
