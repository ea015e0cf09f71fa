"""Rows of a node table that have been parsed, kept so that later tasks need not do so again."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from transgnn.ingest.columns.numbers import LARGEST
from transgnn.ingest.columns.packing import Packed, pack
from transgnn.ingest.nodes.spills import Spill, spill_ids
from transgnn.ingest.read.amounts import Amounts
from transgnn.ingest.read.cells import Cells
from transgnn.ingest.read.pieces import Piece
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes

Result = TypeVar("Result")
Finder = Callable[[pa.Array], np.ndarray]  # gives the node of each id
MAX_ROWS, MAX_BYTES = 2**19, 2**26  # a lot ends with the batch that reaches one of them
PLACES, SPLIT = -1, -2  # kept like the table's columns
ROLES, CELLS, NUMBERS, NODES = "roles", "cells", "numbers", "nodes"  # a folder for each


@dataclass(frozen=True)
class Lot:
    folder: Folder
    name: str
    ids: Spill
    size: int  # the bytes of its features, roughly
    names: Sequence[str]  # of the table's columns
    from_text: list[bool]  # for each batch
    sections: dict[int, tuple[str, int, int]]  # by column: where its cells are kept
    numbered: list[int]  # the columns that are kept as plain numbers
    form: Packed  # of those, without rows
    source: Piece | None  # has the features, if it is as quick to read as a copy
    first: int = 0  # the table's rows before it

    def __len__(self) -> int:
        return len(self.ids)

    def batches(self, columns: Sequence[int]) -> Iterator[list[Cells]]:
        if self.source and not set(columns) <= self.sections.keys():
            yield from self.source.select(columns).batches()
            return
        arrays = zip(self._places(), self.from_text, *self._arrays(columns), strict=True)
        for places, from_text, *found in arrays:
            pairs = zip(columns, found, strict=True)
            yield [Cells(self.names[at], values, places, from_text) for at, values in pairs]

    def places(self) -> np.ndarray:
        return np.concatenate(self._places())

    def split(self) -> np.ndarray:
        return np.concatenate(self._arrays([SPLIT])[0])

    def numbers(self, columns: Sequence[int]) -> Packed:
        """`columns` are among `numbered`."""
        data = (self.folder / NUMBERS).read_bytes(self.name) if columns else b""
        values = np.frombuffer(data, self.form.values.dtype).reshape(len(self), -1)
        return Packed(values, self.form.scale).select(np.searchsorted(self.numbered, columns))

    def nodes(self) -> np.ndarray:
        """Return each row's node among those of its type, once `number` has run."""
        return np.frombuffer((self.folder / NODES).read_bytes(self.name), np.int32)

    def number(self, find: Finder, first_node: int) -> None:
        nodes = (find(self.ids.read()) - first_node).astype(np.int32)
        write_scratch(self.folder / NODES, self.name, as_bytes(nodes))

    def _places(self) -> list[np.ndarray]:
        return [steps.to_numpy().cumsum() for steps in self._arrays([PLACES])[0]]

    def _arrays(self, columns: Sequence[int]) -> list[list[pa.Array]]:
        """Return each column's batches, with one read. They are of one file."""
        if not columns:
            return []
        files, starts, stops = zip(*(self.sections[at] for at in columns), strict=True)
        data = (self.folder / files[0]).read_bytes(self.name, low := min(starts), max(stops))
        streams = (pa.BufferReader(pa.py_buffer(data)[start - low :]) for start in starts)
        return [[_restored(stream) for _ in self.from_text] for stream in streams]


@dataclass
class Keeper:
    """Collects a piece's batches, and writes them as lots."""

    folder: Folder
    piece: Piece
    roles: Sequence[int]  # the columns that are kept apart from the features
    features: Sequence[int]
    as_cells: Collection[int]  # features that may be no amounts, even if they are numbers
    amounts: Amounts | None  # further features, of all rows, which then are one lot
    lots: list[Lot] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._source = self.piece if self.piece.is_by_column else None
        self._clear()

    def _clear(self) -> None:
        kept = [PLACES, SPLIT, *self.roles, *(() if self._source else self.features)]
        self._cells: dict[int, list[pa.Array]] = {at: [] for at in kept}
        may_be = () if self.amounts else self.features
        amounts = (at for at in may_be if at in self._cells and at not in self.as_cells)
        self._numbers: dict[int, list[np.ndarray]] = {at: [] for at in amounts}
        self._ids: list[pa.Array] = []
        self._from_text: list[bool] = []
        self._size = 0

    def add(
        self,
        batch: Mapping[int, Cells],
        ids: pa.Array,
        split: np.ndarray | None,
        numbers: dict[int, np.ndarray | None],
    ) -> None:
        """`numbers` has each feature's cells as plain numbers, where they are."""
        self._ids.append(ids)
        self._from_text.append(batch[0].from_text)
        self._cells[PLACES].append(pa.array(np.diff(batch[0].places, prepend=0)))
        self._cells[SPLIT] += [] if split is None else [pa.array(split)]
        for at in (at for at in self._cells if at >= 0):
            self._cells[at].append(values := batch[at].values)
            self._size += values.get_total_buffer_size()
            if at in self._numbers and (found := numbers[at]) is not None:
                self._numbers[at].append(found)
        is_full = self._size >= MAX_BYTES or sum(map(len, self._ids)) >= MAX_ROWS
        if is_full and not (self._source or self.amounts):
            self.flush()

    def flush(self) -> None:
        if not self._ids:
            return
        name = f"{self.piece.name}-{len(self.lots)}"
        ids = spill_ids(self.folder / "ids", name, pa.concat_arrays(self._ids))
        numbered, packed = self._packed(len(ids))
        if numbered:
            write_scratch(self.folder / NUMBERS, name, as_bytes(packed.values))
        others = sorted(self._cells.keys() & set(self.features) - set(numbered))
        sections = self._write(ROLES, name, [PLACES, SPLIT, *self.roles])
        sections |= self._write(CELLS, name, others)
        form = Packed(np.empty((0, len(numbered)), packed.values.dtype), packed.scale)
        size, names = self.piece.size if self._source else self._size, self.piece.own.names
        kept = self._from_text, sections, numbered, form, self._source
        self.lots.append(Lot(self.folder, name, ids, size, names, *kept))
        self._clear()

    def _packed(self, rows: int) -> tuple[list[int], Packed]:
        """An empty column may be text elsewhere, and a message shows a faulty cell as written."""
        if self.amounts:
            return self.amounts.columns, self.amounts.values
        whole = [at for at, parts in self._numbers.items() if len(parts) == len(self._ids)]
        values = np.empty((len(whole), rows))
        for at, column in zip(whole, values, strict=True):
            np.concatenate(self._numbers[at], out=column)
        is_usual = np.fmax(np.fmax.reduce(values, 1), -np.fmin.reduce(values, 1)) <= LARGEST
        values = values if is_usual.all() else values[is_usual]
        return np.array(whole, int)[is_usual].tolist(), pack(values.T)

    def _write(self, kind: str, name: str, columns: list[int]) -> dict[int, tuple[str, int, int]]:
        sink, sections = pa.BufferOutputStream(), {}
        for at in (at for at in columns if self._cells[at]):
            start = sink.tell()
            for values in self._cells[at]:
                _store(values, sink)
            sections[at] = kind, start, sink.tell()
        if sections:
            write_scratch(self.folder / kind, name, sink.getvalue())
        return sections


def _store(values: pa.Array, sink: pa.NativeFile) -> None:
    """A stream for each batch, since the files of a table may differ in their types."""
    batch = pa.record_batch([values], [""])
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)


def _restored(stream: pa.NativeFile) -> pa.Array:
    [batch] = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
    return batch[0]


@dataclass(frozen=True)
class RowIds:
    """The ids of some rows of a table, which are read only when they are cast."""

    spills: Sequence[Spill]
    rows: range  # among those of the spills

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice) -> "RowIds":
        rows, starts = self.rows[chosen], np.cumsum([0, *map(len, self.spills)])
        low, high = starts.searchsorted(rows.start, "right") - 1, starts.searchsorted(rows.stop)
        first = rows.start - int(starts[low])
        return RowIds(self.spills[int(low) : int(high)], range(first, first + len(rows)))

    def cast(self, kind: pa.DataType) -> pa.Array:
        ids = pa.concat_arrays([spill.read() for spill in self.spills])
        return ids[self.rows.start : self.rows.stop].cast(kind)


@dataclass(frozen=True)
class Column:
    """One column of a table, which tasks read."""

    workers: Workers
    lots: Sequence[Lot]
    at: int
    chosen: Callable[[Lot], np.ndarray] | None = None  # marks a lot's rows, if not all count

    @property
    def name(self) -> str:
        return self.lots[0].names[self.at]

    def __len__(self) -> int:
        """Return the rows, chosen or not."""
        return sum(map(len, self.lots))

    def each(self, work: Callable[[Cells], Result]) -> Iterator[Result]:
        """Yield what `work` makes of each batch, in order. It must pickle, and return little."""
        task = partial(_of_batches, work, self.at, self.chosen)
        for results in self.workers.each(f'reading "{self.name}"', task, self.lots):
            yield from results


def _of_batches(
    work: Callable[[Cells], Result], at: int, chosen: Callable[[Lot], np.ndarray] | None, lot: Lot
) -> list[Result]:
    results, start, marks = [], 0, chosen(lot) if chosen else None
    for [cells] in lot.batches([at]):
        rows = slice(start, start := start + len(cells.places))
        results.append(work(cells if marks is None else cells.where(marks[rows])))
    return results
