"""Read a table of pairs that a finished run is asked about."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from transgnn.config.data import Edges
from transgnn.config.memory import Memory
from transgnn.errors import InputError
from transgnn.execution.budget import host_budget
from transgnn.graph.events import EventFacts
from transgnn.graph.features import Features, stored_features
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.edges.files import ENDS
from transgnn.ingest.edges.values import Values
from transgnn.ingest.events.columns import AS_EDGES, as_nodes
from transgnn.ingest.events.features import write_row_features
from transgnn.ingest.events.times import require_unit
from transgnn.ingest.nodes.columns import NodeColumns
from transgnn.ingest.nodes.ids import read_ids
from transgnn.ingest.nodes.spelling import plainly
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.problems import reworded
from transgnn.ingest.read.cells import Cells, Faults, as_text, listed, mask
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.tables import (
    ABSENT,
    Tables,
    is_named,
    is_position,
    matches,
    open_tables,
    used,
)
from transgnn.ingest.read.text import TextTable
from transgnn.ingest.workers import working
from transgnn.kernels.strings import StringIndex
from transgnn.monitor.progress import holding_back, say, warn
from transgnn.storage.folder import Folder

USUAL = {
    "source": ("source",),
    "target": ("target",),
    "time": ("time",),
    "type_column": ("relation", "type"),
}
UNKNOWN = "which is not an id in the run"
UNKNOWN_CURE = "Write ids as in the input. To leave such rows without a score, pass --unknown skip."


class Finder(Protocol):
    def find(self, ids: pa.Array, name: str | None) -> np.ndarray:
        """Return each id's node, -1 if there is none, or -2 if several types have it."""


class NodeFinder:
    def __init__(self, ids: Mapping[str, pa.Array]) -> None:
        """`ids` are each node type's, in order."""
        self._types, start = dict[str, tuple[int, StringIndex]](), 0
        for name, own in ids.items():
            self._types[fold(name)] = start, (index := StringIndex())
            index.numbers(own.cast(pa.large_string()), add=True)
            start += len(own)

    def find(self, ids: pa.Array, name: str | None) -> np.ndarray:
        found, named = np.full(len(ids), -1), self._types.get(fold(name or ""))
        for start, index in [named] if named else self._types.values():
            own = index.numbers(ids.fill_null(""), add=False)
            if (own < 0).any():
                own = np.where(own < 0, index.numbers(plainly(ids.fill_null("")), add=False), own)
            found = np.where(own < 0, found, np.where(found == -1, start + own, -2))
        return found


@dataclass(frozen=True)
class PairBatch:
    columns: dict[str, pa.Array]  # all of the table's
    ends: np.ndarray  # [rows, 2]; -1 for an unknown id
    times: np.ndarray  # NaN where there is none
    types: np.ndarray | None
    rows: np.ndarray


class PairTable:
    """Its columns are named as in the run's edges, or as `USUAL`; or else the ends come first."""

    def __init__(self, path: str, edges: Edges, nodes: Finder) -> None:
        self.edges, self.nodes, files = edges, nodes, find_files([path], "the pairs")
        opened = open_tables(files, [])
        first, self.roles = opened[0], dict[str, int]()
        for role, usual in USUAL.items():
            tried = (x for x in (getattr(edges, role), *usual) if x and not is_position(x))
            if found := next(filter(None, (matches(first, name) for name in tried)), None):
                self.roles[role] = found[0]
        free = [at for at in used(first) if at not in self.roles.values()]
        free = [at for at in free if is_named(first.names[at])] or free
        if len(free) < len(missing := [end for end in ENDS if end not in self.roles]):
            raise InputError(
                f"{first.file} has no {missing[0]}.\nGive it the columns source and target."
            )
        is_bare = not self.roles and isinstance(first, TextTable)
        self.roles |= zip(missing, free, strict=False)
        names = [x if is_named(x) else f"column {at + 1}" for at, x in enumerate(first.names)]
        firsts = pa.array([first.names[at] for at in free[:2]], pa.string())
        if is_bare and (nodes.find(firsts, None) != -1).any():  # then they are no header
            opened = [
                replace(x, has_header=False) if isinstance(x, TextTable) else x for x in opened
            ]
            self.roles |= zip(["time"], free[2:], strict=False)
            named = {at: role for role, at in self.roles.items()}
            names = [named.get(at, f"column {at + 1}") for at in range(len(names))]
        kept = sorted(
            {*used(first), *self.roles.values()}
            | {at for at, x in enumerate(first.names) if is_named(x)}
        )
        places = [
            [(matches(x, names[at]) or [at])[0] if x is not opened[0] else at for at in kept]
            for x in opened
        ]
        self.roles = {role: kept.index(at) for role, at in self.roles.items()}
        self.tables = Tables(opened, places, [names[at] for at in kept])
        self.tables.mention_titles()

    def batches(
        self, types: list[str], events: EventFacts | None, skips: bool
    ) -> Iterator[PairBatch]:
        """`types` are those of the edges, if the scores depend on them."""
        clock, start, unknown = self._clock() if events and events.are_timed else None, 0, 0
        for cells in self.tables.batches("scoring"):
            given = {role: cells[at].trimmed() for role, at in self.roles.items()}
            faults = Faults(self.tables.place)
            ends = np.column_stack([self._find(given[end], end, faults, skips) for end in ENDS])
            times, kinds = np.full(len(ends), np.nan), None
            if clock:
                times = clock.given_times(given["time"], faults)
            if len(types) > 1 and "type_column" in given:
                kinds = _numbers(given["type_column"], types, faults)
            with reworded({"Set data.edges.": "In the run's config.yaml, set data.edges."}):
                faults.refuse()
            if clock and events:
                require_unit({f"the time of {self.tables}": clock}, events.past.seconds)
            unknown += int((ends < 0).any(1).sum())
            rows = np.arange(start, start := start + len(ends))
            yield PairBatch({x.name: x.values for x in cells}, ends, times, kinds, rows)
        if unknown:
            warn(f"{self.tables}: {unknown:,} of {start:,} rows have an unknown id, and no score.")

    def features(self, events: EventFacts, table: str, folder: Folder) -> Features | None:
        """Store those of the edges `table`, as the model reads them. A missing one is empty."""
        if not (fitted := [column for column in events.columns if column.node_type == table]):
            return None
        names, opened = list(dict.fromkeys(x.name for x in fitted)), self.tables.tables
        pairs = zip(opened, self.tables.columns, strict=True)
        places = [
            [own[self.roles["source"]], *((matches(x, y) or [ABSENT])[0] for y in names)]
            for x, own in pairs
        ]
        if absent := [x for x, at in zip(names, places[0][1:], strict=True) if at == ABSENT]:
            warn(f"{self.tables} lacks {listed(absent)}, which the model then reads as empty.")
        columns = NodeColumns(Tables(opened, places, ["source", *names]), ["source"])
        with reworded(AS_EDGES), working(folder, None, host_budget(Memory())) as workers:
            with holding_back():  # reading the pairs says it again
                read = NodeTable(workers, as_nodes(self.edges), columns, table, table, fitted)
            write_row_features([read], None, events, workers, folder)
        return stored_features(folder.array, events.sparse, events.num_features)

    def _clock(self) -> Values | None:
        if "time" not in self.roles:
            say(f'{self.tables} has no column "time", so pairs are scored after the last event')
            return None
        stats = ColumnStats()
        with holding_back():
            for [cells] in self.tables.select([self.roles["time"]]).batches("reading times"):
                stats.add(cells.trimmed())
        return Values(self.edges, {"time": stats})

    def _find(self, cells: Cells, end: str, faults: Faults, skips: bool) -> np.ndarray:
        ids = read_ids(cells, faults, None if skips else "Fill it in, or remove the row.")[0]
        nodes = self.nodes.find(ids, getattr(self.edges, f"{end}_type"))
        cure = f"Train with data.edges.{end}_type, or with ids that differ between types."
        faults.note(cells, nodes == -2, "an id in several node types", cure)
        if not skips:
            faults.note(cells, (nodes == -1) & mask(ids.is_valid()), UNKNOWN, UNKNOWN_CURE)
        return nodes


def _numbers(cells: Cells, types: list[str], faults: Faults) -> np.ndarray:
    met, known = as_text(cells, "a type").fill_null("").dictionary_encode(), list(map(fold, types))
    names = map(fold, met.dictionary.to_pylist())
    found = np.array([known.index(x) if x in known else -1 for x in names])[met.indices.to_numpy()]
    faults.note(
        cells, found < 0, "which is no edge type of the run", f"Write one of {listed(types)}."
    )
    return found
