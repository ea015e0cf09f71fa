"""Find the nodes at the ends of a table's edges, and the ids that no node has."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from transgnn.config.data import Edges
from transgnn.ingest.edges.files import ENDS
from transgnn.ingest.nodes.ids import read_ids
from transgnn.ingest.nodes.spelling import are_null
from transgnn.ingest.nodes.types import ABSENT, AMBIGUOUS, NodeTypes, read_types
from transgnn.ingest.notes import warn_of
from transgnn.ingest.problems import report
from transgnn.ingest.read.cells import Cells, Faults, counted, fault, mask, quoted
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.pieces import Piece
from transgnn.ingest.read.text import TextTable
from transgnn.monitor.progress import say, warn

UNKNOWN_CURE = "Add those nodes, or set data.edges.unknown=drop or data.edges.unknown=add."
EMPTY_CURE = "Fill it in, or set data.edges.unknown=drop to pass over such rows."
HOPELESS_CURE = (
    "No edge has both its nodes: write the ids alike in both tables, or name their columns with "
    "data.nodes.id, data.edges.source and data.edges.target."
)
FEW = 2  # edges, which may all lack a node by chance
Rows = np.ndarray | slice


class End(NamedTuple):
    """One end of a batch of edges."""

    ids: pa.Array
    id_type: pa.DataType
    is_given: np.ndarray
    is_empty: np.ndarray  # where that is no fault
    groups: list[tuple[int, Rows]] | None  # by node type; None where any type may have the id

    def of(self, rows: Rows) -> pa.Array:
        return self.ids if isinstance(rows, slice) else self.ids.filter(rows)


@dataclass
class Misses:
    """What the ends of some edges met."""

    dangling: Faults = field(default_factory=Faults)
    lacking: Faults = field(default_factory=Faults)
    reached: set[int] = field(default_factory=set)  # node types

    def merge(self, later: "Misses") -> None:
        self.dangling.merge(later.dangling)
        self.lacking.merge(later.lacking)
        self.reached |= later.reached


@dataclass(frozen=True)
class Ends:
    """How one table's ends are read."""

    settings: Edges
    roles: list[str]
    # Such a table has a row for each node, also for one that points to no other.
    has_keys: bool
    nodes: NodeTypes
    types: dict[str, str | None]  # what `type_of` gave, for the ends of which that is settled
    earlier: NodeTypes | None = None  # if later tables add nodes that this one must not find

    def for_a_task(self) -> "Ends":
        return replace(self, nodes=self.nodes.copy())

    def batches(self, piece: Piece) -> Iterator[dict[str, Cells]]:
        for batch in piece.batches():
            yield dict(zip(self.roles, (cells.trimmed() for cells in batch), strict=True))

    def type_of(self, end: str) -> str | None:
        """An end without a type has the only one, or else the one that has its id."""
        if end in self.types:
            return self.types[end]
        only = self.nodes.first if len(self.nodes.names) <= 1 else None
        return getattr(self.settings, f"{end}_type") or only

    def adds(self, kind: int) -> bool:
        return kind not in self.nodes.tables or self.settings.unknown == "add"

    @property
    def _may_lack(self) -> bool:
        return self.has_keys or self.settings.unknown == "drop"

    def read(self, end: str, cells: dict[str, Cells], faults: Faults) -> End:
        ids, id_type = read_ids(cells[end], faults, None if self._may_lack else EMPTY_CURE)
        is_given = mask(ids.is_valid()) if ids.null_count else np.ones(len(ids), bool)
        is_empty = ~is_given if self._may_lack else np.zeros(len(ids), bool)
        groups: list[tuple[int, Rows]] | None = None
        if column := cells.get(f"{end}_type_column"):
            named = read_types(column.where(is_given), faults).dictionary_encode()
            which = np.full(len(ids), -1)
            which[is_given] = named.indices.fill_null(-1).to_numpy()
            is_given &= which >= 0
            names = named.dictionary.to_pylist()
            groups = [(self.nodes.number(x), which == at) for at, x in enumerate(names)]
        elif name := self.type_of(end):
            groups = [(self.nodes.number(name), is_given if ids.null_count else slice(None))]
        return End(ids, id_type, is_given, is_empty, groups)

    def find(
        self, cells: dict[str, Cells], faults: Faults, misses: Misses
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the nodes at both ends, and mark the rows for which they are known."""
        found, kept = {}, np.ones(len(cells["source"].places), bool)
        for end in filter(cells.get, ENDS):
            found[end] = self._find(end, cells, kept, faults, misses)
            kept &= found[end] >= 0
        return found, kept

    def _find(
        self, end: str, cells: dict[str, Cells], wanted: np.ndarray, faults: Faults, misses: Misses
    ) -> np.ndarray:
        nodes, own, may_lack = self.nodes, cells[end], self._may_lack
        ids, _, is_given, is_empty, groups = read = self.read(end, cells, faults)
        numbers = np.full(len(ids), ABSENT, np.int32)
        # The rows that were looked up, with what to say of those that were not found.
        unknown: list[tuple[Rows, str, str]] = []
        if groups is None:
            kinds, numbers = (self.earlier or nodes).find_anywhere(ids)
            for kind in np.flatnonzero(np.bincount(kinds[numbers >= 0])).tolist():
                misses.reached.add(kind)
                if self.earlier:
                    here = (kinds == kind) & (numbers >= 0)
                    numbers[here] = nodes.find(kind, ids.filter(here))
            cure = f"Set data.edges.{end}_type, or data.edges.{end}_type_column."
            faults.note(own, numbers == AMBIGUOUS, "an id in several node types", cure)
            cure = f"Add those nodes, set data.edges.unknown=drop, or set data.edges.{end}_type."
            unknown.append((is_given, "which is not an id of any node type", cure))
        for kind, rows in groups or ():
            misses.reached.add(kind)
            numbers[rows] = found = nodes.find(kind, some := read.of(rows))
            if self.adds(kind):
                may_lack = True
                continue
            if self.earlier:
                numbers[rows] = np.where(self.earlier.find(kind, some) < 0, ABSENT, found)
            unknown.append((rows, f"which is not an id in {nodes.tables[kind]}", UNKNOWN_CURE))
        if (absent := (numbers == ABSENT) & is_given).any():
            is_empty |= absent & are_null(ids) if may_lack else False
            absent &= wanted & ~is_empty
            for rows, problem, cure in unknown:
                here = absent if isinstance(rows, slice) else absent & rows
                misses.dangling.note(own, here, problem, cure)
        misses.lacking.note(own, is_empty & wanted, "so the row gives no edge", "")
        return numbers

    def report(self, misses: Misses, is_hopeless: bool) -> None:
        """Both ends of a table make one problem, at the first edge that has it."""
        warn_of(misses.lacking, say if self.has_keys else warn)
        dangling = misses.dangling
        if not dangling.firsts:
            return
        (name, problem, cure), first = min(dangling.firsts.items(), key=lambda item: item[1][0])
        count = dangling.counts.total()
        if self.settings.unknown == "drop":
            warn(f"dropped {counted(count, 'edge')}, as to {quoted(first[1])}, {problem}")
            return
        if is_hopeless:  # to drop or add them all would give another graph than the user's
            cure = (cure + " ") * (count <= FEW) + HOPELESS_CURE
        report(fault(dangling.locate(first[0]), name, first[1], problem, count, cure))


def afresh(piece: Piece) -> Piece:
    """Return the piece for a pass that leaves no trace in its tables, nor meets another's."""
    tables = [replace(x, warned=set()) if isinstance(x, TextTable) else x for x in piece.tables]
    tables = [replace(x, lone_ids=[]) if isinstance(x, ListsTable) else x for x in tables]
    return replace(piece, own=replace(piece.own, tables=tables))
