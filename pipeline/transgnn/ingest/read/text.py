"""Read a delimited text file in batches of text cells."""

import codecs
import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.compression import compr
from fsspec.utils import infer_compression

from transgnn.errors import InputError
from transgnn.ingest.problems import is_collecting, report
from transgnn.ingest.read.cells import Block, counted, is_unspaced, mask, quoted, text_bytes
from transgnn.ingest.read.conventions import is_usual_name
from transgnn.ingest.read.files import File
from transgnn.ingest.read.layout import (
    COMMENT_MARKS,
    Layout,
    Row,
    find_layout,
    is_blank_or_comment,
    is_filler,
    split_rows,
)
from transgnn.monitor.progress import warn

BLOCK_BYTES = 2**22  # also the longest row
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 2**20
BATCH_CHARACTERS = 2**22  # of lines that Python parses
ARROW_CODECS = {"zst": "zstd", "lz4": "lz4"}


@dataclass(frozen=True)
class TextTable:
    file: File
    layout: Layout
    head: list[str]  # the lines that the layout was taken from
    is_whole: bool  # whether those are all
    has_header: bool = True
    given_names: list[str] | None = None  # for a file without a header
    advice: str = ""  # a further cure for rows of the wrong width
    warned: set[str] = field(default_factory=set)  # the file is read several times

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
            is_whole = next(lines, None) is None
        if (layout := find_layout(head, names)) is None:
            raise InputError(f"{file} is empty.\nA table needs at least a row of column names.")
        return cls(file, layout, head, is_whole)

    @cached_property
    def names(self) -> list[str]:
        if self.given_names:
            return self.given_names
        return (self.layout.first.cells + [""] * self.layout.width)[: self.layout.width]

    @cached_property
    def lines(self) -> list[tuple[int, str]]:
        """Return the lines of `head` that hold something, each with the number of those above."""
        lines = (line.lstrip("\ufeff").strip() for line in self.head)
        return [(at, line) for at, line in enumerate(lines) if not is_blank_or_comment(line)]

    @property
    def _lines_above(self) -> int:
        return self.layout.first.stop if self.has_header else self.layout.first.start

    @property
    def above(self) -> bytes:
        """Return the bytes before the first row."""
        above = "".join(self.head[: self._lines_above]).encode()
        return above or codecs.BOM_UTF8 * self.head[0].startswith("\ufeff")

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        """Yield the cells of `columns`, null where empty, without empty rows and comments."""
        names = [str(at) for at in range(self.layout.width)]
        with decompressed(self.file) as (raw, stream):
            stream.read(len(self.above))
            if not self.layout.is_plain:
                stream = io.BufferedReader(_Rewritten(stream, self.layout.made_plain))
            rows, quotes_checked, slow = 0, False, enumerate(self._full_rows())
            try:
                for batch in self._batches(stream, names):
                    # Arrow lets an open quote swallow the following rows without complaint.
                    if not quotes_checked and any(map(_holds_line_end, batch.columns)):
                        self._check(strict=True)
                        quotes_checked = True
                    dropped = _empty_rows(batch) | self._repeated_headers(batch)
                    # Nor does it say which cells were quoted, and so start no comment.
                    for at in np.flatnonzero(_marked_rows(batch, self.layout.separator)):
                        row = next((row for number, row in slow if number == rows + at), None)
                        dropped[at] = row is None or self._is_comment(row)
                    cells, numbers = batch.select(columns), np.arange(rows, rows + len(batch))
                    if dropped.any():
                        cells, numbers = cells.filter(~dropped), numbers[~dropped]
                    yield Block(cells.columns, numbers, raw.tell())
                    rows += len(batch)
            except pa.ArrowInvalid as error:
                if "Empty CSV file" not in str(error):
                    self._check(strict=False)
                    raise

    def may_drop(self, batch: pa.RecordBatch) -> bool:
        """Tell from some columns, the first among them, whether a line may be no row."""
        marked = _empty_rows(batch) | _marked_rows(batch, self.layout.separator)
        return bool((marked | self._repeated_headers(batch.select([0]))).any())

    def place(self, row: int) -> str:
        """Return where a row starts. Only messages need it, so the file is read again."""
        line = self.line(row)
        return f"{self.file}, row {row + 1}" if line is None else f"{self.file}, line {line + 1}"

    def line(self, row: int) -> int | None:
        """Return the number of lines above a row."""
        return next((x.start for x in itertools.islice(self._full_rows(), row, None)), None)

    def _is_comment(self, row: Row) -> bool:
        if not is_filler(row, self.layout.delimiter, self.layout.width):
            return False
        # As in "# of stars,red". In a sentence, a space follows the comma.
        is_like_row = self.layout.separator != " " and all(x[:1].strip() for x in row.cells[1:2])
        if is_like_row and "comment" not in self.warned:
            self.file.must_be_whole()
            self.warned.add("comment")
            warn(
                f"{self.file}, line {row.start + 1}: {self._shown(row)} and any like it are taken "
                "as comments. If it is a row, put quotes around its first cell."
            )
        return True

    def _shown(self, row: Row) -> str:
        return quoted(self.layout.separator.join(row.cells))

    def _batches(self, stream: IO[bytes], names: list[str]) -> Iterator[pa.RecordBatch]:
        goes_on, malformed, gap = is_collecting(), False, self.layout.delimiter

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            nonlocal malformed
            found, lines = next(split_rows(io.StringIO(row.text, newline=""), gap))
            if len(lines) == 1 and is_filler(found, gap, len(names)):
                return "skip"
            malformed = True
            return "skip" if goes_on else "error"

        with pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=gap, newlines_in_values=True, invalid_row_handler=judge
            ),
            as_strings(names),
        ) as reader:
            yield from reader
        if malformed:
            self._check(strict=False)

    def _rows(self, strict: bool) -> Iterator[tuple[Row, list[str]]]:
        """Yield each row below the header, with its lines."""
        start = self._lines_above
        with read_lines(self.file) as lines:
            first = next(lines).removeprefix("\ufeff")
            below: Iterator[str] = itertools.islice(itertools.chain([first], lines), start, None)
            if not self.layout.is_plain:
                below = (self.layout.made_plain(line.encode()).decode() for line in below)
            try:
                for row, own in split_rows(below, self.layout.delimiter, start, strict):
                    yield row, own
                    start = row.stop
            except csv.Error:
                raise InputError(
                    f"{self.file}, line {start + 1}: a quote opens here and is not closed at the "
                    "end of its cell.\nClose it, or check whether the file is cut off."
                ) from None

    def _full_rows(self) -> Iterator[Row]:
        """Yield the rows that Arrow does."""
        return (row for row, _ in self._rows(False) if len(row.cells) == self.layout.width)

    def _check(self, strict: bool) -> None:
        """Read the file slowly, to refuse its malformed rows by their place."""
        width, gap, first, count = self.layout.width, self.layout.delimiter, None, 0
        for row, lines in self._rows(strict):
            is_content = not is_filler(row, gap, width)
            if len(lines) > 1 and (not is_content or _are_rows(lines, gap, width)):
                raise InputError(
                    f"{self.file}, line {row.start + 1}: a quote opens here, and takes the rows "
                    f"down to line {row.stop} into its cell.\nRemove the stray quotes. If the cell "
                    "does hold those lines, save the table as Parquet."
                )
            if is_content and len(row.cells) != width:
                first, count = first or row, count + 1
        if first:
            self.file.must_be_whole()
            error = InputError(
                f"{self.file}, line {first.start + 1}: {self._shown(first)} has "
                f"{counted(len(first.cells), 'cell')}, but the table has {counted(width, 'column')}"
                f"{f' ({count:,} rows like it)' if count > 1 else ''}.\n"
                + f"{self._cure(len(first.cells))} {self.advice}".rstrip()
            )
            report(error)

    def _cure(self, cells: int) -> str:
        """Return what to do about a row with so many cells."""
        quotes = "Put quotes, with no space before them, around cells that hold the separator."
        body, is_long = self.layout.body, cells > self.layout.width
        if self.has_header and len(body) > 1 and all(len(row.cells) == cells for row in body):
            cure = f"Give the header, line {self.layout.first.start + 1}, a name for each cell."
            return f"{cure} Or p{quotes[1:]}" if is_long else cure
        cut = "Complete or remove the row, or check whether the file is cut off."
        return quotes if is_long else cut

    def _repeated_headers(self, batch: pa.RecordBatch) -> np.ndarray:
        """Mark the copies of the header, as in files that were joined end to end."""
        names = self.layout.first.cells
        is_word = not names[0][-1:].isdigit()  # user1 may be an id
        if not (self.has_header and is_word and is_usual_name(names[0])):
            return np.zeros(len(batch), bool)
        if not (text_bytes(batch[0]) == max(names[0].encode())).any():
            return np.zeros(len(batch), bool)
        same = mask(pc.ends_with(batch[0], names[0]))  # quick, and as a rule enough
        for name, column in zip(names, batch.columns, strict=False) if same.any() else ():
            same &= mask(pc.is_in(column.fill_null(""), pa.array([name, f"\ufeff{name}"])))
        return same


def as_strings(names: list[str]) -> pyarrow.csv.ConvertOptions:
    types = dict.fromkeys(names, pa.string())
    return pyarrow.csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True
    )


def _are_rows(lines: list[str], gap: str, width: int) -> bool:
    """Tell whether the lines of one row would each be a row, but for the quotes."""
    lines = [line for line in lines if line.strip()]
    # Prose holds commas too, but with a space after them.
    is_prose = gap != "\t" and (len(lines) < 3 or any(f"{gap} " in line for line in lines[1:-1]))
    return width > 1 and not is_prose and all(line.count(gap) == width - 1 for line in lines)


class _Rewritten(io.RawIOBase):
    """A stream in which `rewrite` has been applied to whole lines."""

    def __init__(self, stream: IO[bytes], rewrite: Callable[[bytes], bytes]) -> None:
        self.stream, self.rewrite, self.ready, self.rest = stream, rewrite, memoryview(b""), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.ready and (block := self.rest + (new := self.stream.read(BLOCK_BYTES // 2))):
            may_go_on = new and len(block) <= 2 * BLOCK_BYTES
            end = 1 + max(block.rfind(b"\n"), block.rfind(b"\r")) if may_go_on else len(block)
            self.ready, self.rest = memoryview(self.rewrite(block[:end])), block[end:]
        size = min(len(buffer), len(self.ready))
        buffer[:size], self.ready = self.ready[:size], self.ready[size:]
        return size


def is_compressed(file: File) -> bool:
    name = file.path.lower()
    return name.rpartition(".")[2] in ARROW_CODECS or bool(infer_compression(name))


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
    def refuse(number: int, problem: str, cure: str) -> NoReturn:
        raise InputError(f"{file}, line {number}: {problem}.\nSave the table as {cure}.")

    def checked(text: IO[str]) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: text.readline(BLOCK_BYTES), ""), 1):
            if "\0" in line or line != line.encode(errors="replace").decode():
                refuse(number, "this is not UTF-8 text", "UTF-8 CSV")
            if len(line) == BLOCK_BYTES:
                refuse(number, f"the line is longer than {BLOCK_BYTES >> 20} MiB", "Parquet")
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), 2 * BLOCK_BYTES))
    with decompressed(file) as (_, stream):
        yield checked(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))


def line_batches(file: File, skip: int) -> Iterator[tuple[np.ndarray, list[str], int]]:
    """Yield the lines that are neither empty nor comments: their numbers, text and end."""
    with read_lines(file) as lines:
        numbered = ((at, line.lstrip("\ufeff")) for at, line in enumerate(lines))
        kept = (pair for pair in numbered if not is_blank_or_comment(pair[1]))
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
    if (text := text_bytes(column)).min(initial=255) > ord("\r"):
        return False
    return bool(((text == ord("\n")) | (text == ord("\r"))).any())


def _marked_rows(batch: pa.RecordBatch, separator: str) -> np.ndarray:
    """Mark the rows of full width that start as a comment does."""
    first, marked = batch[0], np.zeros(len(batch), bool)
    for mark in COMMENT_MARKS if text_bytes(first).min(initial=255) <= ord("%") else ():
        marked |= mask(
            pc.equal(first, mark) if separator == " " else pc.starts_with(first, f"{mark} ")
        )
    return marked


def _empty_rows(batch: pa.RecordBatch) -> np.ndarray:
    if not batch[0].null_count and is_unspaced(batch[0]):
        return np.zeros(len(batch), bool)
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        empty &= mask(column.is_null()) | mask(pc.utf8_is_space(column))
        if not empty.any():
            break
    return empty
