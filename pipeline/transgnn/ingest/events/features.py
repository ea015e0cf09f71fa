"""Store the edges' features through the transforms of node columns, with rows for nodes."""

from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.execution.shards import fill
from transgnn.graph.columns import FeatureColumn
from transgnn.graph.events import EventFacts
from transgnn.graph.split import Split
from transgnn.ingest.columns.moments import Seen
from transgnn.ingest.columns.writing import all_columns, is_sparse, write_features
from transgnn.ingest.events.rows import Arrays
from transgnn.ingest.nodes.lots import Lot
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.problems import any_reported, attempt
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread


def seen_until(
    until: float, folder: Folder, name: str, count: int, workers: Workers, into: Folder
) -> Seen:
    """Mark the rows whose time, in the array `name`, is not after `until`."""
    fill(workers, "ingest", "finding the past", partial(_marks, until, folder, name), count, into)
    return Seen(into)


def _marks(until: float, folder: Folder, name: str, rows: range) -> Arrays:
    is_later = spread(folder, name)[rows.start : rows.stop] > until
    return {"split": is_later * np.int8(Split.TEST)}


def write_row_features(
    tables: list[NodeTable],
    seen: Seen | None,
    trained: EventFacts | None,
    workers: Workers,
    folder: Folder,
) -> tuple[list[FeatureColumn], bool, list[str | np.ndarray]]:
    """Return the columns, whether they are sparse, and what their digest is of."""
    spans, parts, count = {}, [], 0
    for table in tables:
        spans[table.type] = rows = range(count, count := count + table.rows.count)
        if not table.chosen:
            continue
        list(workers.each("numbering rows", _number, table.rows.lots))
        with attempt():
            if part := table.features(workers, rows, [], seen, 2**32, table.notation(), None):
                parts.append(part)
    if not parts or any_reported():
        return [], False, []
    columns = trained.columns if trained else all_columns(parts, [])
    width = sum(column.width for column in columns)
    sparse = trained.sparse if trained else is_sparse(parts, count, width)
    form = "sparse" if sparse else "float32"
    return columns, sparse, write_features(workers, parts, columns, spans, form, folder)


def _number(lot: Lot) -> None:
    def rows(ids: pa.Array) -> np.ndarray:
        return lot.first + np.arange(len(ids))

    lot.number(rows, 0)
