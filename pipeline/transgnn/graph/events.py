"""The part of a store that keeps every row of the edge tables, and the examples that read them.

| Array | Holds |
|---|---|
| event_ptr | int64 [nodes + 1]. An event has an entry at each end; a node's are ordered by time |
| event_others, event_times | int32, float64: the other end, and from when the event may be read |
| event_rows | int32: the event's row where the node is its source, and else the row's complement |
| edge_rows/ | a row for each of the edge tables', in their order |
| label_rows/ | likewise of `data.labels`; without labels, the pairs that `ingest` asks about |
| .../ends | int32 [rows, 2 or 1]; -1 for a row that was dropped |
| .../times | float64: seconds since 1970, or the user's numbers; minus infinity without one |
| .../types, split, labels | int16; the others as for nodes, but see `EventFacts.labels` |
| edge_rows/features, feature_ptr, ... | as for nodes |
| node_times | float64 [nodes], if a node table has times |
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray
from pydantic import BaseModel

from transgnn.graph.columns import FeatureColumn
from transgnn.graph.examples import Examples
from transgnn.graph.features import Features, stored_features
from transgnn.graph.schema import Windows
from transgnn.graph.split import Split, is_labelled
from transgnn.storage.folder import Folder

EDGE_ROWS, LABEL_ROWS = "edge_rows", "label_rows"
MAX_ROWS = 2**31 - 1
FORMAT = 2  # of a store with events
# The labels of a forecast's pairs. The odd ones took place; a past partner is asked about with the
# last of those.
RANDOM, HAPPENED, PARTNER, HAPPENED_INSTEAD = range(4)


class LabelColumn(BaseModel):
    name: str
    classes: list[Any]
    label_type: str
    rarer: int = 1  # of two classes, in training


class Code(BaseModel):
    """One number that stands for a known label: a column's value, or whether it is one class."""

    column: int
    value: int | None
    mean: float
    spread: float


class Past(BaseModel):
    """What the training period settled. A model takes it to any other log."""

    cuts: list[float]  # where val and test start, if the split is by time
    until: float  # the last training example's time
    span: float  # from the first row to that
    seconds: float | None  # in one unit of time, if that is known
    snapshots: list[float]  # their times, within the training period
    codes: list[Code]  # none without a `label_delay`


class EventFacts(BaseModel):
    count: int  # of events
    types: list[str]
    columns: list[FeatureColumn]
    sparse: bool
    has_dates: bool
    now: float  # just after the last row
    examples: str  # their folder
    ends: int  # of an example
    first: int  # the examples' rows
    stop: int  # of those that get outputs
    are_timed: bool  # the examples; if not, their time is `now`
    are_whole: bool  # their times
    counts: dict[str, int]  # of examples, by part
    # With several, the array `labels` is float64 [rows, columns], with NaN for none.
    labels: list[LabelColumn]
    delay: float | None
    past: Past
    frozen: float | None = None  # just after `data.until`: a later example reads the log as then
    windows: Windows | None = None  # of a database, in place of the histories of events

    @property
    def are_edges(self) -> bool:
        """Whether the examples are rows of the edge tables, and so have their features."""
        return self.examples == EDGE_ROWS

    @property
    def last_read(self) -> float:
        return self.now if self.frozen is None else min(self.now, self.frozen)

    @property
    def num_features(self) -> int:
        return sum(column.width for column in self.columns)


@dataclass(frozen=True)
class Events:
    """A handle, like `Graph`. Arrays are read whole: from an object store, into the cache."""

    folder: Folder
    facts: EventFacts

    def __reduce__(self) -> tuple[type["Events"], tuple[Folder, EventFacts]]:
        return Events, (self.folder, self.facts)

    def log(self, name: str) -> ndarray:
        return self.folder.array(f"event_{name}")

    def of_edges(self, name: str) -> ndarray:
        return (self.folder / EDGE_ROWS).array(name)

    def of_examples(self, name: str) -> ndarray:
        found = (self.folder / self.facts.examples).array(name)
        is_now = name == "times" and not self.facts.are_timed
        return np.broadcast_to(self.facts.now, found.shape) if is_now else found

    @cached_property
    def features(self) -> Features:
        return stored_features(self.of_edges, self.facts.sparse, self.facts.num_features)

    def scored(self, rows: range) -> ndarray:
        """Return those that are examples: neither dropped, nor another table's."""
        first = max(rows.start, self.facts.first)
        return first + np.flatnonzero(self.of_examples("ends")[first : rows.stop, 0] >= 0)

    def examples(self, part: Split) -> Examples:
        if part not in self._examples:
            rows = rows_in(self.folder / self.facts.examples, part)
            found = Examples(rows, self.of_examples("labels")[rows])
            self._examples[part] = found[is_labelled(found.labels)]
        return self._examples[part]

    @cached_property
    def _examples(self) -> dict[Split, Examples]:
        return {}


def snapshot_times(facts: EventFacts) -> list[float]:
    """After training's, they lie ever further apart, so a long log has few."""
    if not facts.are_timed:
        return [facts.last_read]
    past, found = facts.past, list(facts.past.snapshots)
    while (later := found[-1] + (found[-1] - past.until + past.span) / 2) < facts.last_read:
        found.append(max(later, float(np.nextafter(found[-1], np.inf))))
    return found


def rows_in(table: Folder, part: Split) -> ndarray:
    """Return them in the order of their times and ends, whatever that of the user's table."""
    rows = np.flatnonzero(table.array("split") == part)
    return rows[np.lexsort((*table.array("ends")[rows].T, table.array("times")[rows]))]


def shown_times(times: ndarray, facts: EventFacts) -> pa.Array:
    """Return them as timestamps in UTC if they were dates, and else as numbers."""
    if facts.has_dates:
        return pa.array((times * 1e6).round().astype(np.int64), pa.timestamp("us"))
    return pa.array(times.astype(np.int64) if facts.are_whole else times)


def label_column(labels: ndarray, at: int, column: LabelColumn) -> ndarray:
    """Return one of several columns as it would be stored alone."""
    values = labels[:, at]
    return np.nan_to_num(values, nan=-1).astype(np.int32) if column.classes else values


def label_codes(labels: ndarray, codes: list[Code]) -> ndarray:
    """Return float32 rows: 1 if there is a label, and then each code, or else zeros."""
    table, found = labels.reshape(len(labels), -1), [is_labelled(labels)]
    for code in codes:
        values = table[:, code.column]
        is_known = ~np.isnan(values) if values.dtype.kind == "f" else values >= 0
        values = values if code.value is None else values == code.value
        found.append(np.where(is_known, ((values - code.mean) / code.spread).clip(-8, 8), 0))
    return np.column_stack(found).astype(np.float32)
