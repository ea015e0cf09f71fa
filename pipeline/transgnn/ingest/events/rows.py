"""Store the ends, time, type, part and labels of each row of a table of events or labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.shards import fill
from transgnn.graph.events import MAX_ROWS, LabelColumn
from transgnn.graph.split import Split
from transgnn.ingest.columns.stats import find_notation
from transgnn.ingest.edges.ends import Ends, Misses
from transgnn.ingest.edges.files import ENDS
from transgnn.ingest.edges.records import type_names
from transgnn.ingest.edges.values import Values
from transgnn.ingest.events.columns import label_role
from transgnn.ingest.events.times import stats_of
from transgnn.ingest.nodes.labels import Labels, class_labels, multilabel_labels, regression_labels
from transgnn.ingest.nodes.lots import SPLIT, Column, Lot
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.read.cells import Cells, Faults
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.tables import ROW_BITS
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

Arrays = dict[str, np.ndarray]
NODE_TIMES = "node_times"
GIVEN = "given"  # each row's part, until the split is made
EARLY = "but its node does not exist yet", "Correct one of the two times, or remove the row."
UNKNOWN = "which is not the id of a node", "Add that node, correct the id, or remove the row."


@dataclass(frozen=True)
class RowReader:
    """What a task needs to read a lot of one table."""

    roles: list[str]
    ends: Ends
    clock: Values
    parts: Sequence[Split]  # of each file's rows, unless a column says more
    types: Sequence[str] = ()
    labels: Sequence[Labels] = ()  # without their columns, the rows have none
    store: Folder | None = None  # if it has the nodes' times
    until: float | None = None  # later rows are dropped

    def read(self, lot: Lot, faults: Faults, clock: Values) -> Arrays:
        kept, ends = [at for at, _ in enumerate(self.roles) if at in lot.sections], self.ends
        roles, ends = [self.roles[at] for at in kept], ends.for_a_task()
        batches = [
            self._batch(dict(zip(roles, map(Cells.trimmed, x), strict=True)), ends, faults, clock)
            for x in lot.batches(kept)
        ]
        found = {name: np.concatenate([x[name] for x in batches]) for name in batches[0]}
        if SPLIT in lot.sections:
            found[GIVEN] = np.maximum(found[GIVEN], lot.split())
        found[GIVEN][found["ends"][:, 0] < 0] = Split.NONE
        return found

    def _batch(self, cells: dict[str, Cells], ends: Ends, faults: Faults, clock: Values) -> Arrays:
        places = cells["source"].places
        nodes, kept = ends.find(cells, faults, Misses())
        if "target" not in cells:
            faults.note(cells["source"], nodes["source"] == -1, *UNKNOWN)
        found = {
            "ends": np.where(kept, [nodes[x] for x in ENDS if x in nodes], -1).T.astype(np.int32),
            "times": np.full(len(places), -np.inf),
            "types": np.zeros(len(places), np.int16),
            GIVEN: np.array(self.parts, np.int8)[places >> ROW_BITS],
        }
        if "time" in cells:
            found["times"][kept] = clock.times(cells["time"], faults, kept)[0][kept]
        if self.until is not None:
            is_late = found["times"] > self.until
            found["ends"][is_late], found["times"][is_late] = -1, np.inf
        if "time" in cells and self.store and label_role(0) in cells:
            born = spread(self.store, NODE_TIMES)[found["ends"].clip(0).ravel()]
            is_early = found["times"] < born.reshape(len(places), -1).max(1)
            faults.note(cells["time"], kept & is_early, *EARLY)
        if len(self.types) > 1:
            met = type_names(ends, cells, faults).dictionary_encode()
            known = {fold(name): at for at, name in enumerate(self.types)}
            codes = np.array([known.get(fold(x), 0) for x in met.dictionary.to_pylist()] or [0])
            found["types"][:] = codes[met.indices.fill_null(0).to_numpy()]
        return found | ({"labels": self._labels(cells)} if self.labels else {})

    def _labels(self, cells: dict[str, Cells]) -> np.ndarray:
        count = len(cells["source"].places)
        found = [
            x.encode(cells[role]) if role in cells else np.full((count, *x.absent.shape), x.absent)
            for x, role in ((x, label_role(at)) for at, x in enumerate(self.labels))
        ]
        if len(found) == 1:
            return found[0]
        return np.column_stack(
            [x if x.dtype.kind == "f" else np.where(x < 0, np.nan, x) for x in found]
        )


@dataclass
class RowTable:
    table: NodeTable
    reader: RowReader
    rows: range = field(default=range(0))  # among those of all tables in its folder

    def check(self, workers: Workers) -> None:
        """Report what only this pass can find, and learn the form of the times."""
        faults = Faults(self.table.tables.place)
        for own, clock in workers.each("checking rows", partial(_check, self.reader), self.lots):
            faults.merge(own)
            self.reader.clock.merge(clock, np.empty(0))
        faults.refuse()

    @property
    def lots(self) -> list[Lot]:
        return self.table.rows.lots


def _check(reader: RowReader, lot: Lot) -> tuple[Faults, Values]:
    reader.read(lot, faults := Faults(), clock := reader.clock.for_a_task())
    return faults, clock


def read_label_columns(
    config: Config, table: NodeTable, trained: list[LabelColumn] | None, workers: Workers
) -> tuple[list[Labels], list[LabelColumn]]:
    """A model's classes are the only ones, and its columns may be absent."""
    roles, kind = table.columns.roles, config.task.entry.labels
    if trained and label_role(0) not in roles:
        absent = {"class": np.array(-1, np.int32), "number": np.array(np.nan)}.get(str(kind))
        blank = np.full(len(trained[0].classes), -1, np.int8) if absent is None else absent
        return [Labels(np.asarray, blank, [], pa.null())] * len(trained), trained
    places = [at for at, role in enumerate(roles) if role.startswith("label ")]
    if trained and len(places) != len(trained):
        raise InputError(
            f"the model has {len(trained)} label columns, but {table.tables} is given "
            f"{len(places)}.\nName them as they were in training."
        )
    found, faults = [], Faults(table.tables.place)
    for turn, at in enumerate(places):
        column, known = Column(workers, table.rows.lots, at), None
        if trained:
            known = pa.array(trained[turn].classes).cast(
                pa.type_for_alias(trained[turn].label_type)
            )
        if kind == "number":
            notation = find_notation(table.nodes.decimal, [stats_of(column)], "data.nodes.decimal")
            found.append(regression_labels(column, notation, config.task.log_scale, faults))
        elif kind == "flags":
            found.append(multilabel_labels(column, known, faults))
        else:
            found.append(class_labels(column, known))
    described = [
        LabelColumn(name=table.tables.names[at], classes=x.classes, label_type=str(x.type))
        for at, x in zip(places, found, strict=True)
    ]
    return found, trained or described


def write_rows(tables: list[RowTable], workers: Workers, folder: Folder) -> None:
    """Number the tables' rows end to end, and store them."""
    start, lots = 0, {}
    for table in tables:
        table.rows = range(start, start := start + table.table.rows.count)
        for lot in table.lots:
            lots[table.rows[lot.first : lot.first + len(lot)]] = table.reader, lot
    if start > MAX_ROWS:
        raise InputError(f"the tables have more than {MAX_ROWS:,} rows.\nUse the later ones.")
    light = {rows: (reader, replace(lot, source=None)) for rows, (reader, lot) in lots.items()}
    fill(workers, "ingest", "storing rows", partial(_stored, light), list(lots), folder)


def _stored(lots: dict[range, tuple[RowReader, Lot]], rows: range) -> Arrays:
    reader, lot = lots[rows]
    return reader.read(lot, Faults(), reader.clock.for_a_task())
