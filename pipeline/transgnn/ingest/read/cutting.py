"""Cut a large file's table into tables that can each be read alone. Only the file decides where."""

import codecs
import csv
from dataclasses import replace
from functools import partial
from typing import Any

from transgnn.ingest.read.archives import Member
from transgnn.ingest.read.json_lines import JsonTable
from transgnn.ingest.read.layout import Layout, split_rows
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.matrices import MatrixTable
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.patterns import PatternTable
from transgnn.ingest.read.stretches import Stretch
from transgnn.ingest.read.text import TextTable, is_compressed

MIN_BYTES, MAX_BYTES, USUAL_CUTS = 2**24, 2**25, 256
# A row of a stretch is numbered by a flag, above the stretch's number, above its own in there.
CUT, OWN_BITS = 2**42, 27


def cut(table: Any) -> list[tuple[Any, int, int]]:
    """Return tables, each with what is added to its rows' numbers, and its bytes."""
    size = table.file.size
    if isinstance(table, ParquetTable | MatrixTable):
        parts = table.cut(_step(table.nbytes))
        if isinstance(table, ParquetTable) and isinstance(table.file, Member):
            parts = [table]  # each task would unpack it all
        return [(part, 0, part.nbytes) for part in parts]
    if size < 2 * _step(size) or (above := _above(table)) is None:
        return [(table, 0, size)]
    numbers = range(-(-(size - len(above)) // _step(size)))
    if not 0 < len(numbers) <= CUT >> OWN_BITS:
        return [(table, 0, size)]
    stretches = (_stretch(table, above, number) for number in numbers)
    return [(x, CUT + (at << OWN_BITS), x.file.size) for at, x in enumerate(stretches)]


def place(table: Any, row: int) -> str:
    """Return where a row is, whether it was read from the whole file or from a stretch."""
    if row < CUT:
        return table.place(row)
    number, row = divmod(row - CUT, 1 << OWN_BITS)
    part = _stretch(table, _above(table) or b"", number)
    line = part.line(row) if isinstance(part, TextTable) else row
    return f"{table.file}, line {part.file.lines_left_out() + (line or 0) + 1}"


def _step(size: int) -> int:
    return min(max(size // USUAL_CUTS, MIN_BYTES), MAX_BYTES)


def _above(table: Any) -> bytes | None:
    """Return the lines above the rows, or None if the file can only be read from its start."""
    if is_compressed(table.file) or isinstance(table.file, Member):
        return None
    if isinstance(table, TextTable):
        return table.above.removeprefix(codecs.BOM_UTF8 * (table.above == codecs.BOM_UTF8))
    is_by_line = isinstance(table, PatternTable) or (
        table.unit == "line" if isinstance(table, JsonTable) else isinstance(table, ListsTable)
    )
    return b"" if is_by_line else None


def _stretch(table: Any, above: bytes, number: int) -> Any:
    whole, own = table.file, dict[str, Any]()
    file = Stretch(
        whole.system,
        whole.path,
        partition=whole.partition,
        whole=whole,
        above=above,
        number=number,
        step=_step(whole.size),
    )
    if isinstance(table, TextTable):
        layout = replace(table.layout, body=[])  # the sample is of no more use
        file = replace(file, starts_row=partial(_starts_row, layout))
        own = {"layout": layout, "head": table.head[: table.layout.first.stop], "warned": set()}
        if number and not above:  # nor is a mark at the file's start
            own["head"] = [""]
    elif isinstance(table, ListsTable):
        own = {"has_header": table.has_header and not number, "lone_ids": []}
    return replace(table, file=file, **own)


def _starts_row(layout: Layout, lines: list[bytes]) -> bool:
    """A wrong guess costs only time, as the stretch before then ends in an open quote."""
    texts = (layout.made_plain(line).decode(errors="replace") for line in lines)
    widths: list[int] = []
    try:
        for row, own in split_rows(texts, layout.delimiter, strict=True):
            if "".join(own).count('"') % 2:
                return False
            widths += [len(row.cells)] * bool(row.cells)
    except csv.Error as error:
        if "end of data" not in str(error):
            return False
    return set(widths) == {layout.width}
