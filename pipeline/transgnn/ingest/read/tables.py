"""Several files as one table: the one place through which ingest reads."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError, suggestion
from transgnn.ingest.read import cutting
from transgnn.ingest.read.cells import Cells, as_text, counted, mask, quoted
from transgnn.ingest.read.conventions import is_bulk_header, plain_name
from transgnn.ingest.read.files import File
from transgnn.ingest.read.foreign import refuse_foreign
from transgnn.ingest.read.json_lines import JsonTable, holds_json
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.matrices import MatrixTable
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.parts import as_parts
from transgnn.ingest.read.patterns import PatternTable
from transgnn.ingest.read.text import TextTable
from transgnn.monitor.progress import say, track

Table = TextTable | ParquetTable | JsonTable | ListsTable | MatrixTable | PatternTable
ROW_BITS = 43  # a place is a file's number above a row's
ABSENT = -1  # the position of a column that a file lacks
SAMENESS: tuple[Callable[[str], str], ...] = (str, fold, lambda header: fold(plain_name(header)))


def open_tables(files: Sequence[File], names: Collection[str]) -> list[Table]:
    """Open files by their content. `names` are columns that the config expects in them."""
    tables = as_parts([_open(file, names) for file in files])
    # Neo4j's importer takes the header from a file of its own.
    alone = (x.names for x in tables if isinstance(x, TextTable) and not x.layout.body)
    header = next(filter(is_bulk_header, alone), [])
    for at, table in enumerate(tables):
        fits = len(table.names) == len(header) and not is_bulk_header(table.names)
        if isinstance(table, TextTable) and fits:
            tables[at] = replace(table, has_header=False, given_names=header)
    return tables


def _open(file: File, names: Collection[str]) -> Table:
    with file.open() as stream:
        start = stream.read(4)
    if start.startswith(b"PAR1"):
        return ParquetTable.open(file)
    refuse_foreign(file)
    if file.path.lower().endswith((".json", ".jsonl", ".ndjson")) or holds_json(file):
        return JsonTable.open(file, names)
    return TextTable.open(file, names)


def matches(table: Table, name: str) -> list[int]:
    """Return the columns called `name`: exactly, in another letter case, or but for a `:type`."""
    for same in SAMENESS:
        if found := [at for at, other in enumerate(table.names) if same(other) == same(name)]:
            return found
    return []


def own_columns(file: File, names: Iterable[str]) -> list[str]:
    """Return the `names` that the file must hold itself, as its folders' names give none."""
    keys = set(map(fold, file.partition))
    return [name for name in names if fold(name) not in keys]


def is_position(name: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,18}", name))


def locate(table: Table, name: str, setting: str, is_headed: bool = True) -> int:
    """Return the column with this name, or else with this number: 1 is the first, -1 the last."""
    if not is_position(name) or (is_headed and matches(table, name)):
        return find_column(table, name, setting)
    number, width = int(name), len(table.names)
    if not 1 <= abs(number) <= width:
        raise InputError(
            f"{setting} is {name}, but {table.file} has {counted(width, 'column')}.\n"
            "Count them from 1, or backwards from -1."
        )
    # A separator at the end of each row adds no last column.
    return number - 1 if number > 0 else max(used(table)[-1] + 1 + number, 0)


def is_named(name: str) -> bool:
    """Tell a user's column from the row numbers that pandas adds."""
    return bool(name) and not name.startswith(("__index_level_", "Unnamed: "))


def used(table: Table) -> list[int]:
    """Return the columns other than the blank ones that a spreadsheet leaves as a margin."""
    if not isinstance(table, TextTable):
        return list(range(len(table.names)))
    rows = [table.layout.first, *table.layout.body]
    filled = {at for row in rows for at, cell in enumerate(row.cells) if cell}
    return sorted(filled.intersection(range(len(table.names))))


def check_distinct(table: Table, roles: list[tuple[str, int]]) -> None:
    seen: dict[int, str] = {}
    for setting, at in roles:
        if at in seen and at != ABSENT:
            raise InputError(
                f'{table.file}: column "{table.names[at]}" is used as {seen[at]} and again as '
                f"{setting}.\nName another column for one of them."
            )
        seen[at] = setting


def find_column(table: Table, name: str, setting: str) -> int:
    found = matches(table, name)
    if len(found) > 1:
        raise InputError(
            f'{table.file} has {len(found)} columns called "{name}".\nGive each its own name.'
        )
    if not found:
        raise InputError(
            f'{table.file} has no column "{name}" ({setting}).\n'
            + suggestion(name, filter(None, table.names))
        )
    return found[0]


@dataclass(frozen=True)
class Tables:
    """The same columns of each of several files."""

    tables: Sequence[Table]
    columns: Sequence[Sequence[int]]  # for each file, the positions of the columns in it
    names: Sequence[str]
    # A column's position in each file, and some values: rows with others are passed over.
    only: tuple[Sequence[int], list[str]] | None = None

    def __str__(self) -> str:
        others = len(self.tables) - 1
        return f"{self.tables[0].file}{f' and {others:,} more' if others else ''}"

    def select(self, chosen: Sequence[int]) -> "Tables":
        columns = [[positions[at] for at in chosen] for positions in self.columns]
        return replace(self, columns=columns, names=[self.names[at] for at in chosen])

    def batches(self, label: str) -> Iterator[list[Cells]]:
        """Yield the rows in order, in batches of bounded size."""
        sizes = [table.file.size for table in self.tables]
        with track(label, sum(sizes) >> 20, "MiB") as advance:
            shown = before = 0
            for number, size in enumerate(sizes):
                for batch, position in self.read(number, number << ROW_BITS):
                    if len(batch[0].places):
                        yield batch
                    done = (before + position) >> 20
                    advance(done - shown)
                    shown = done
                before += size

    def read(self, number: int, first: int) -> Iterator[tuple[list[Cells], int]]:
        """Yield one file's batches, with places from `first` on, and how far it has been read."""
        table, columns = self.tables[number], list(self.columns[number])
        columns += [self.only[0][number]] if self.only else []
        present = [at for at in columns if at != ABSENT]
        for block in table.blocks(present or [0]):
            places, read = block.rows + first, iter(block.columns)
            arrays = [pa.nulls(len(places)) if at == ABSENT else next(read) for at in columns]
            batch = [
                Cells(name, values, places, isinstance(table, TextTable | PatternTable))
                for name, values in zip([*self.names, ""], arrays, strict=False)
            ]
            if self.only:
                kept = mask(
                    pc.is_in(as_text(batch.pop().trimmed(), "a type"), pa.array(self.only[1]))
                )
                batch = [cells.where(kept) for cells in batch]
            yield batch, block.position

    def place(self, place: int) -> str:
        number, row = divmod(place, 1 << ROW_BITS)
        return cutting.place(self.tables[number], row)

    def mention_titles(self) -> None:
        for table in self.tables:
            if isinstance(table, TextTable) and table.layout.titles:
                title, first = table.layout.titles[0], table.layout.first
                say(
                    f"{table.file}: the table starts at line {first.start + 1}; "
                    f"{quoted(table.head[title.start].strip())} is taken as a title"
                )
