"""Read a delimited text file in batches of text cells."""

import csv
import io
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.compression import compr
from fsspec.utils import infer_compression

from transgnn.errors import InputError
from transgnn.ingest.cells import Block, counted, mask, quoted
from transgnn.ingest.files import File
from transgnn.ingest.layout import Layout, find_layout, is_filler

BLOCK_BYTES = 2**22  # also the longest row
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 2**20


@dataclass(frozen=True)
class TextTable:
    file: File
    layout: Layout
    head: list[str]  # the lines that the layout was taken from
    has_header: bool = True

    @classmethod
    def open(cls, file: File, names: Collection[str]) -> "TextTable":
        """Open `file`, whose header is expected to hold `names`."""
        head: list[str] = []
        characters = rows = 0
        with read_lines(file) as lines:
            for line in lines:
                head.append(line)
                characters += len(line)
                rows += not (line.isspace() or line.startswith("#"))
                if rows >= SAMPLE_ROWS or (characters > SAMPLE_CHARACTERS and len(head) > 4):
                    break
        layout = find_layout([line.lstrip("\ufeff") for line in head], names)
        if layout is None:
            raise InputError(f"{file} is empty.\nA table needs at least a row of column names.")
        return cls(file, layout, head)

    @property
    def names(self) -> list[str]:
        return (self.layout.first.cells + [""] * self.layout.width)[: self.layout.width]

    @property
    def _lines_above(self) -> int:
        return self.layout.first.stop if self.has_header else self.layout.first.start

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """Yield the cells of `columns`, null where empty, without empty rows and comments."""
        names = [str(at) for at in range(self.layout.width)]
        above = "".join(self.head[: self._lines_above])
        with _bytes(self.file) as (raw, stream):
            stream.read(len(above.encode()))
            rows, quotes_checked = 0, False
            try:
                for batch in self._batches(stream, names):
                    # Arrow lets an open quote swallow the following rows without complaint.
                    if not quotes_checked and any(map(_holds_line_end, batch.columns)):
                        self._check(strict=True)
                        quotes_checked = True
                    kept = np.flatnonzero(~_fillers(batch, self.layout.separator))
                    cells = batch.select(columns)
                    cells = cells if len(kept) == len(batch) else cells.take(kept)
                    yield Block(cells.columns, rows + kept, raw.tell())
                    rows += len(batch)
            except pa.ArrowInvalid as error:
                if "Empty CSV file" not in str(error):
                    self._check(strict=False)
                    raise

    def place(self, row: int) -> str:
        """Return where a row starts. Only messages need it, so the file is read again."""
        starts = (line for line, cells in self._rows(False) if len(cells) == self.layout.width)
        return f"{self.file}, line {next(itertools.islice(starts, row, None))}"

    def _batches(self, stream: IO[bytes], names: list[str]) -> Iterator[pa.RecordBatch]:
        def judge(row: pyarrow.csv.InvalidRow) -> str:
            cells = row.text.split(self.layout.separator)
            return "skip" if is_filler(cells, self.layout.separator, len(names)) else "error"

        with pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ) as reader:
            yield from reader

    def _rows(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield each row below the header with the number of its first line."""
        with read_lines(self.file) as lines:
            below = itertools.islice(lines, self._lines_above, None)
            reader = csv.reader(below, delimiter=self.layout.separator, strict=strict)
            line = self._lines_above + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = self._lines_above + reader.line_num + 1
            except csv.Error:
                raise InputError(
                    f"{self.file}, line {line}: a quote opens here and is not closed at the end "
                    "of its cell.\nClose it, or check whether the file is cut off."
                ) from None

    def _check(self, strict: bool) -> None:
        """Read the file slowly, to refuse its malformed rows by their place."""
        width = self.layout.width
        wrong = (
            (line, cells)
            for line, cells in self._rows(strict)
            if len(cells) != width and not is_filler(cells, self.layout.separator, width)
        )
        if first := next(wrong, None):
            line, cells = first
            others = sum(1 for _ in wrong)
            raise InputError(
                f"{self.file}, line {line}: {quoted(self.layout.separator.join(cells))} has "
                f"{counted(len(cells), 'cell')}, but the table has {width} columns"
                f"{f' ({others + 1:,} rows like it)' if others else ''}.\n"
                + (
                    "Put quotes, with no space before them, around cells that hold the separator."
                    if len(cells) > width
                    else "Complete or remove the row, or check whether the file is cut off."
                )
            )


@contextmanager
def _bytes(file: File) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield the file as it is stored, and decompressed."""
    with file.open() as raw:
        yield raw, compr[infer_compression(file.path)](raw, mode="rb")


@contextmanager
def read_lines(file: File) -> Iterator[Iterator[str]]:
    def refuse(number: int, problem: str) -> NoReturn:
        raise InputError(f"{file}, line {number}: {problem}.\nSave the table as UTF-8 CSV.")

    def checked(text: IO[str]) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: text.readline(BLOCK_BYTES), ""), 1):
            if len(line) == BLOCK_BYTES:
                refuse(number, f"the line is longer than {BLOCK_BYTES >> 20} MiB")
            if "\0" in line or line != line.encode(errors="replace").decode():
                refuse(number, "this is not UTF-8 text")
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), 2 * BLOCK_BYTES))
    with _bytes(file) as (_, stream):
        yield checked(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))


def _holds_line_end(column: pa.Array) -> bool:
    data = column.buffers()[2]
    return data is not None and b"\n" in data.to_pybytes()


def _fillers(batch: pa.RecordBatch, separator: str) -> np.ndarray:
    """Mark the rows of full width that `is_filler` would."""
    comment = mask(pc.equal(batch[0], "#") if separator == " " else pc.starts_with(batch[0], "# "))
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        empty &= mask(column.is_null()) | mask(pc.utf8_is_space(column))
        if not empty.any():
            break
    return empty | comment
