"""Read a delimited text file in batches of text cells."""

import csv
import io
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.compression import compr
from fsspec.utils import infer_compression

from transgnn.errors import InputError
from transgnn.ingest.problems import is_collecting, report
from transgnn.ingest.read.cells import Block, counted, mask, quoted
from transgnn.ingest.read.files import File
from transgnn.ingest.read.layout import COMMENT_MARKS, Layout, find_layout, is_filler, squeeze

BLOCK_BYTES = 2**22  # also the longest row
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 2**20
BATCH_CHARACTERS = 2**22  # of lines that Python parses
ARROW_CODECS = {"zst": "zstd", "lz4": "lz4"}


@dataclass(frozen=True)
class TextTable:
    file: File
    layout: Layout
    head: list[str]  # the lines that the layout was taken from
    has_header: bool = True
    given_names: list[str] | None = None  # for a file without a header

    @classmethod
    def open(cls, file: File, names: Collection[str]) -> "TextTable":
        """Open `file`, whose header is expected to hold `names`."""
        head: list[str] = []
        characters = rows = 0
        with read_lines(file) as lines:
            for line in lines:
                head.append(line)
                characters += len(line)
                rows += not (line.isspace() or line.startswith(COMMENT_MARKS))
                if rows >= SAMPLE_ROWS or (characters > SAMPLE_CHARACTERS and len(head) > 4):
                    break
        layout = find_layout([line.lstrip("\ufeff") for line in head], names)
        if layout is None:
            raise InputError(f"{file} is empty.\nA table needs at least a row of column names.")
        return cls(file, layout, head)

    @property
    def names(self) -> list[str]:
        if self.given_names:
            return self.given_names
        return (self.layout.first.cells + [""] * self.layout.width)[: self.layout.width]

    @property
    def _lines_above(self) -> int:
        return self.layout.first.stop if self.has_header else self.layout.first.start

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """Yield the cells of `columns`, null where empty, without empty rows and comments."""
        names = [str(at) for at in range(self.layout.width)]
        above = "".join(self.head[: self._lines_above])
        with decompressed(self.file) as (raw, stream):
            stream.read(len(above.encode()))
            if self.layout.squeezed:
                stream = io.BufferedReader(_Squeezed(stream))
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
        goes_on, malformed = is_collecting(), False

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            nonlocal malformed
            if is_filler(row.text.split(self.layout.separator), self.layout.separator, len(names)):
                return "skip"
            malformed = True
            return "skip" if goes_on else "error"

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
        if malformed:
            self._check(strict=False)

    def _rows(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield each row below the header with the number of its first line."""
        with read_lines(self.file) as lines:
            below: Iterator[str] = itertools.islice(lines, self._lines_above, None)
            below = map(squeeze, below) if self.layout.squeezed else below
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
            error = InputError(
                f"{self.file}, line {line}: {quoted(self.layout.separator.join(cells))} has "
                f"{counted(len(cells), 'cell')}, but the table has {width} columns"
                f"{f' ({others + 1:,} rows like it)' if others else ''}.\n"
                + (
                    "Put quotes, with no space before them, around cells that hold the separator."
                    if len(cells) > width
                    else "Complete or remove the row, or check whether the file is cut off."
                )
            )
            report(error)


class _Squeezed(io.RawIOBase):
    """A stream in which `squeeze` has been applied to each line."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.ready = stream, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.ready and (block := self.stream.read(BLOCK_BYTES // 2)):
            block = (block + self.stream.readline(BLOCK_BYTES)).replace(b"\t", b" ")
            while b"  " in block:
                block = block.replace(b"  ", b" ")
            for end in (b"\n", b"\r"):
                block = block.replace(b" " + end, end).replace(end + b" ", end)
            self.ready = memoryview(block.strip(b" "))
        size = min(len(buffer), len(self.ready))
        buffer[:size], self.ready = self.ready[:size], self.ready[size:]
        return size


@contextmanager
def decompressed(file: File) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield the file as it is stored, and decompressed."""
    with file.open() as raw:
        name = file.path.lower()
        if codec := ARROW_CODECS.get(name.rpartition(".")[2]):
            yield raw, io.BufferedReader(pa.CompressedInputStream(raw, codec))
        else:
            yield raw, compr[infer_compression(name)](raw, mode="rb")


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
    with decompressed(file) as (_, stream):
        yield checked(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))


def line_batches(file: File, skip: int) -> Iterator[tuple[np.ndarray, list[str], int]]:
    """Yield the lines that are neither empty nor comments: their numbers, text and end."""
    with read_lines(file) as lines:
        numbered = ((at, line.lstrip("\ufeff")) for at, line in enumerate(lines))
        kept = (pair for pair in numbered if pair[1].strip() and pair[1][0] not in COMMENT_MARKS)
        numbers, batch, size, position = [], [], 0, 0
        for number, line in itertools.islice(kept, skip, None):
            numbers.append(number)
            batch.append(line)
            size += len(line)
            if size - position >= BATCH_CHARACTERS:
                yield np.array(numbers), batch, min(position := size, file.size)
                numbers, batch = [], []
        if batch:
            yield np.array(numbers), batch, file.size


def _holds_line_end(column: pa.Array) -> bool:
    data = column.buffers()[2]
    return data is not None and b"\n" in data.to_pybytes()


def _fillers(batch: pa.RecordBatch, separator: str) -> np.ndarray:
    """Mark the rows of full width that `is_filler` would."""
    comment = np.zeros(len(batch), bool)
    for mark in COMMENT_MARKS:
        first = batch[0]
        comment |= mask(
            pc.equal(first, mark) if separator == " " else pc.starts_with(first, f"{mark} ")
        )
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        empty &= mask(column.is_null()) | mask(pc.utf8_is_space(column))
        if not empty.any():
            break
    return empty | comment
