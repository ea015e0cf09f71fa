"""Give rows the features that ingest would, by the transforms that the model keeps."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from transgnn.config.data import Nodes
from transgnn.graph.columns import EMPTY, TYPE, FeatureColumn, starts_of
from transgnn.graph.features import Features, SparseFeatures
from transgnn.ingest.columns.choice import transform_class
from transgnn.ingest.columns.numbers import LARGEST, Notation, note_infinite
from transgnn.ingest.columns.scaling import Scaling
from transgnn.ingest.columns.sentences import embedded
from transgnn.ingest.columns.stats import ColumnStats, find_notation
from transgnn.ingest.columns.transform import BagTransform, DenseTransform, Reading
from transgnn.ingest.read.cells import Cells, Faults, as_text
from transgnn.ingest.read.layout import fold

Columns = Mapping[str, Cells | ndarray]  # by folded name; an array has plain numbers


@dataclass
class Entries:
    """The features of some rows, as they are put together."""

    count: int
    width: int
    parts: list[tuple[ndarray, ndarray, ndarray]] = field(default_factory=list)

    def add(self, rows: ndarray, block: Any, start: int = 0) -> None:
        """`block` is dense, CSR, or features as the store has them."""
        if isinstance(block, ndarray):
            at, columns = block.nonzero()
            self.parts.append((rows[at], start + columns, block[at, columns]))
            return
        ptr, values = (
            (block.ptr, block.values)
            if isinstance(block, SparseFeatures)
            else (block.indptr, block.data)
        )
        self.parts.append((rows.repeat(np.diff(ptr)), start + block.indices, values))

    def clear(self, rows: ndarray, features: ndarray) -> None:
        """`features` marks those that become zero in `rows`."""
        for at, (own, columns, values) in enumerate(self.parts):
            kept = ~(features[columns] & np.isin(own, rows))
            self.parts[at] = own[kept], columns[kept], values[kept]

    def features(self, sparse: bool) -> Features:
        none = np.empty(0, int)
        rows, columns, values = map(
            np.concatenate, zip((none, none, none), *self.parts, strict=True)
        )
        if not sparse:
            found = np.zeros((self.count, self.width), np.float32)
            found[rows, columns] = values
            return found
        order = np.lexsort((columns, rows))
        ptr = np.searchsorted(rows[order], np.arange(self.count + 1))
        return SparseFeatures(
            ptr, columns[order].astype(np.int32), values[order].astype("f4"), self.width
        )


@dataclass(frozen=True)
class _Alone:
    """Stands for a whole column, of which these are the only cells."""

    cells: Cells

    def each(self, work: Callable[[Cells], Any]) -> Iterator[Any]:
        yield work(self.cells)


class TableEncoder:
    """For the columns that one table gives one node type."""

    def __init__(self, columns: dict[int, FeatureColumn], settings: Nodes) -> None:
        self.columns, self.settings, self.start = columns, settings, min(columns)
        kinds = {at: transform_class(x.kind) for at, x in columns.items()}
        self._bags = {at: x for at, x in columns.items() if issubclass(kinds[at], BagTransform)}
        scaled = [x for at, x in columns.items() if at not in self._bags]
        self._dense = [(fold(x.name), x) for x in scaled if x.kind != EMPTY]
        self._scaling = Scaling(scaled, settings.scaling)
        self.names = {fold(x.name): x for x in columns.values() if x.kind != EMPTY}

    def mark(self, given: Columns, features: ndarray) -> None:
        """Mark the features of those that are given."""
        for at, column in self.columns.items():
            features[at : at + column.width] |= fold(column.name) in given

    def encode(self, given: Columns, rows: ndarray, into: Entries, faults: Faults) -> None:
        """A column that is not given is empty."""
        stats = {}
        for name in self.names.keys() & given.keys():
            if isinstance(own := given[name], Cells):
                stats[name] = ColumnStats()
                stats[name].add(own)
        numbers = [
            x for name, x in stats.items() if transform_class(self.names[name].kind).is_number
        ]
        notation = find_notation(self.settings.decimal, numbers, "data.nodes.decimal")
        if self._dense:
            parts = [
                self._values(x, given.get(name), stats.get(name), len(rows), notation, faults)
                for name, x in self._dense
            ]
            into.add(rows, self._scaling.apply(np.concatenate(parts, 1)), self.start)
        for at, column in self._bags.items():
            cells = given.get(name := fold(column.name))
            if not isinstance(cells, Cells):
                cells = Cells(column.name, pa.nulls(len(rows), pa.string()), rows)
            transform = transform_class(column.kind)(
                column, stats.get(name, ColumnStats()), self.settings
            )
            assert isinstance(transform, BagTransform)
            into.add(rows, transform.apply(cells, faults), at)

    def _values(
        self,
        column: FeatureColumn,
        cells: Cells | ndarray | None,
        stats: ColumnStats | None,
        count: int,
        notation: Notation,
        faults: Faults,
    ) -> ndarray:
        if isinstance(cells, ndarray):
            if (is_huge := np.abs(cells) > LARGEST).any():
                note_infinite(
                    Cells(column.name, pa.array(cells), np.arange(count)), is_huge, faults
                )
            return cells[:, None]
        transform = transform_class(column.kind)(column, stats or ColumnStats(), self.settings)
        assert isinstance(transform, DenseTransform)
        if transform.is_embedded:
            texts = pa.nulls(count, pa.string()) if cells is None else as_text(cells, "text")
            return embedded(str(self.settings.text_model), texts.fill_null("")).astype(float)
        if cells is None:
            return np.full((count, column.width), np.nan)
        transform.prepare(_Alone(cells))  # type: ignore[arg-type]
        return transform.apply(cells, Reading(faults, notation, {}, slice(0)))


def encoders_of(
    columns: list[FeatureColumn], settings: Callable[[FeatureColumn], Nodes]
) -> dict[str, list[TableEncoder]]:
    """Return them by the columns' `node_type`."""
    found: dict[str, list[TableEncoder]] = {}
    own = (pair for pair in starts_of(columns).items() if pair[1].kind != TYPE)
    for (name, _), group in groupby(own, lambda pair: (pair[1].node_type, pair[1].table)):
        table = dict(group)
        found.setdefault(name, []).append(TableEncoder(table, settings(table[min(table)])))
    return found


def blanked_features(x: Features, is_blank: ndarray) -> Features:
    """Zero is a number's mean, and no value of a category."""
    if isinstance(x, SparseFeatures):
        return replace(x, values=x.values * ~is_blank[x.indices])
    return x * ~is_blank
