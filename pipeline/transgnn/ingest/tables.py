"""Several files as one table: the one place through which ingest reads."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from transgnn.errors import InputError, suggestion
from transgnn.ingest.cells import Cells, quoted
from transgnn.ingest.files import File
from transgnn.ingest.layout import fold
from transgnn.ingest.lists import ListsTable
from transgnn.ingest.parquet import ParquetTable
from transgnn.ingest.text import TextTable
from transgnn.progress import say, track

Table = TextTable | ParquetTable | ListsTable

ROW_BITS = 40  # a place is a file's number above a row's


def open_table(file: File, names: Collection[str]) -> Table:
    """Open `file` by its content. `names` are columns that the config expects in it."""
    with file.open() as stream:
        is_parquet = stream.read(4) == b"PAR1"
    return ParquetTable.open(file) if is_parquet else TextTable.open(file, names)


def matches(table: Table, name: str) -> list[int]:
    """Return the columns called `name`: exactly, or else in another letter case or spacing."""
    if name in table.names:
        return [at for at, other in enumerate(table.names) if other == name]
    return [at for at, other in enumerate(table.names) if fold(other) == fold(name)]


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

    def __str__(self) -> str:
        others = len(self.tables) - 1
        return f"{self.tables[0].file}{f' and {others:,} more' if others else ''}"

    def select(self, chosen: Sequence[int]) -> "Tables":
        columns = [[positions[at] for at in chosen] for positions in self.columns]
        return Tables(self.tables, columns, [self.names[at] for at in chosen])

    def batches(self, label: str) -> Iterator[list[Cells]]:
        """Yield the rows in order, in batches of bounded size."""
        sizes = [table.file.size for table in self.tables]
        with track(label, sum(sizes) >> 20, "MiB") as advance:
            shown = before = 0
            for number, (table, columns) in enumerate(zip(self.tables, self.columns, strict=True)):
                for block in table.blocks(columns):
                    places = block.rows + (number << ROW_BITS)
                    if len(places):
                        yield [
                            Cells(name, values, places, isinstance(table, TextTable))
                            for name, values in zip(self.names, block.columns, strict=True)
                        ]
                    done = (before + block.position) >> 20
                    advance(done - shown)
                    shown = done
                before += sizes[number]

    def place(self, place: int) -> str:
        number, row = divmod(place, 1 << ROW_BITS)
        return self.tables[number].place(row)

    def mention_titles(self) -> None:
        for table in self.tables:
            if isinstance(table, TextTable) and table.layout.titles:
                title, first = table.layout.titles[0], table.layout.first
                say(
                    f"{table.file}: the table starts at line {first.start + 1}; "
                    f"{quoted(table.head[title.start].strip())} is taken as a title"
                )
