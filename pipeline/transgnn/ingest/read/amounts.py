"""Read a piece of delimited text with its columns of plain numbers as one matrix.

Making a string of each such cell, and then a number, takes several times as long. Anything unusual
is left to the general reader, which gives the same values and finds the faults.
"""

import codecs
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from transgnn.ingest.columns.packing import EXACT, Packed
from transgnn.ingest.read import cutting
from transgnn.ingest.read.cells import Cells
from transgnn.ingest.read.pieces import Piece
from transgnn.ingest.read.stretches import Stretch
from transgnn.ingest.read.tables import ABSENT
from transgnn.ingest.read.text import BLOCK_BYTES, TextTable, as_strings, decompressed
from transgnn.kernels.strings import stays_plain

PER_BYTE = 15  # nanoseconds that the general reader takes
MAX_RATIO = 8  # of a compressed file's text to its size
SAMPLE_BYTES = 2**17  # which show how the columns are best read


@dataclass(frozen=True)
class Amounts:
    columns: list[int]  # in order
    values: Packed
    empty: np.ndarray  # the cells of each


def read_amounts(
    piece: Piece, wanted: Collection[int]
) -> tuple[Amounts, list[dict[int, Cells]]] | None:
    """Return those of the `wanted` columns that are plain numbers, and batches of all others."""
    tables, positions = [x for x in piece.tables if isinstance(x, TextTable)], piece.own.columns[0]
    forms = {(x.layout.is_plain, x.layout.delimiter, x.layout.width) for x in tables}
    are_alike = len(forms) == 1 and len(set(map(tuple, piece.own.columns))) == 1
    if len(tables) < len(piece.tables) or not are_alike or piece.own.only or ABSENT in positions:
        return None
    [(is_plain, gap, width)] = forms
    if max(positions) >= width:  # a partition's key, which is not in the text
        return None
    are_taken = np.zeros(width, bool)
    are_taken[[positions[at] for at in wanted]] = True
    # The first cell of a line tells a comment from a row.
    are_taken[[0, *(x for at, x in enumerate(positions) if at not in wanted)]] = False
    if not (is_plain and are_taken.any()) or stays_plain(PER_BYTE * piece.size):
        return None
    if not all(texts := list(map(_text, tables))):
        return None
    if not (found := _parse(b"".join(texts), gap, are_taken)):
        return None
    values, empty, rest = found
    others = np.flatnonzero(~are_taken).tolist()
    batches = _batches(rest, gap, others)
    if sum(map(len, batches)) != len(values.values):
        return None
    if any(table.may_drop(batch) for table in _distinct(tables) for batch in batches):
        return None
    counts = [text.count(b"\n") for text in texts[:-1]]
    counts.append(len(values.values) - sum(counts))
    places = np.concatenate([x + np.arange(y) for x, y in zip(piece.firsts, counts, strict=True)])
    parts = np.split(places, np.cumsum(list(map(len, batches)))[:-1])
    left = [(at, piece.own.names[at], str(x)) for at, x in enumerate(positions) if not are_taken[x]]
    cells = [
        {at: Cells(name, batch[key], own, from_text=True) for at, name, key in left}
        for batch, own in zip(batches, parts, strict=True)
    ]
    columns = [at for at, x in enumerate(positions) if are_taken[x]]
    order = (are_taken.cumsum() - 1)[[positions[at] for at in columns]]
    return Amounts(columns, values.select(order), empty[order]), cells


def _distinct(tables: list[TextTable]) -> Collection[TextTable]:
    return {table.layout.first.cells[0]: table for table in tables}.values()


def _text(table: TextTable) -> bytes:
    """Return the lines of the rows, or none if they are too many to hold."""
    if isinstance(file := table.file, Stretch):
        text = file.own_bytes()
    elif file.size > (most := 2 * cutting.MAX_BYTES):
        return b""
    else:
        with decompressed(file) as (_, stream):
            stream.read(len(table.above))
            text = stream.read(min(most, MAX_RATIO * file.size))
            if stream.read(1):
                return b""
    if not text or text.startswith(codecs.BOM_UTF8):
        return b""
    return text if text.endswith(b"\n") else text + b"\n"


def _parse(
    text: bytes, gap: str, are_taken: np.ndarray
) -> tuple[Packed, np.ndarray, np.ndarray] | None:
    """Return the numbers, their empty cells and the other columns' text.

    Columns that turn out to hold anything else are cleared in `are_taken`.
    """
    from transgnn.kernels.decimals import TENS, take_numbers

    data, is_wide = np.frombuffer(text, np.uint8), False
    stop = text.find(b"\n", SAMPLE_BYTES) + 1 or len(text)
    known = np.zeros(len(are_taken), np.int64)  # each column's decimals
    while count := int(are_taken.sum()):
        room = (stop // len(are_taken) + 1) * count  # of which only what is written takes memory
        narrow, wide = np.empty(room * (not is_wide), np.float32), np.empty(room * is_wide)
        rest, decimals, largest = np.empty(stop, np.uint8), known[are_taken], np.zeros(count)
        empty, are_plain = np.zeros(count, np.int64), np.ones(count, bool)
        learnt = decimals, largest, empty, are_plain
        rows, size = take_numbers(data[:stop], ord(gap), are_taken, narrow, wide, rest, *learnt)
        if not rows:
            return None
        is_whole = stop == len(text)
        are_plain &= (empty < rows) | (not is_whole)  # an empty column may be text elsewhere
        is_exact = is_wide or (largest.max() <= EXACT and (decimals == known[are_taken]).all())
        if is_whole and is_exact and are_plain.all():
            values = (wide if is_wide else narrow)[: rows * count].reshape(rows, count)
            return Packed(values, None if is_wide else TENS[decimals]), empty, rest[:size]
        known[are_taken], is_wide = decimals, is_wide or largest[are_plain].max(initial=0) > EXACT
        are_taken[are_taken], stop = are_plain, len(text)
    return None


def _batches(text: np.ndarray, gap: str, positions: list[int]) -> list[pa.RecordBatch]:
    names = list(map(str, positions))
    read = pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False)
    parse = pyarrow.csv.ParseOptions(delimiter=gap)
    try:
        table = pyarrow.csv.read_csv(pa.py_buffer(text), read, parse, as_strings(names))
    except pa.ArrowInvalid:
        return []
    return [batch for batch in table.to_batches() if len(batch)]
