"""The rows of a table that describe a node which an earlier row does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from transgnn.config.data import Nodes
from transgnn.ingest.nodes.lots import Lot
from transgnn.ingest.nodes.shuffle import Groups
from transgnn.ingest.problems import report
from transgnn.ingest.read.cells import counted, fault, quoted
from transgnn.ingest.read.tables import Tables
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import warn


@dataclass(frozen=True)
class Repeats:
    found: list[Groups]  # the `Arranged.repeats` of some of the table's values
    firsts: np.ndarray  # each lot's first row

    @staticmethod
    def of(lots: Sequence[Lot], found: list[Groups]) -> "Repeats":
        return Repeats(found, np.array([lot.first for lot in lots]))

    def in_lot(self, lot: Lot) -> tuple[np.ndarray, np.ndarray]:
        """Return for each row the earlier one of its node or -1, and whether they differ."""
        earlier, differs = np.full(len(lot), -1), np.zeros(len(lot), bool)
        for groups in self.found:
            records = groups.read(int(self.firsts.searchsorted(lot.first)))
            earlier[rows := records["row"] - lot.first] = records["first"]
            differs[rows] |= records["differs"]
        return earlier, differs

    def are_first(self, lot: Lot) -> np.ndarray:
        return self.in_lot(lot)[0] < 0


class _Some(NamedTuple):
    """Some repeated rows, and the first of them."""

    rows: int
    id: str
    place: int
    earlier: int


def report_repeats(
    workers: Workers, tables: Tables, nodes: Nodes, lots: Sequence[Lot], repeats: Repeats
) -> None:
    if not repeats.found:
        return
    found = workers.each("comparing rows", partial(_of_lot, repeats), lots)
    identical, differing = ([x for x in side if x] for side in zip(*found, strict=True))
    if differing and nodes.duplicates == "error":
        first, count = differing[0], sum(some.rows for some in differing)
        lot = lots[repeats.firsts.searchsorted(first.earlier, "right") - 1]
        other = tables.place(int(lot.places()[first.earlier - lot.first]))
        problem = f"which {other} lists with other values"
        cure = "Keep one row for each node, or set data.nodes.duplicates=first."
        report(fault(tables.place(first.place), tables.names[0], first.id, problem, count, cure))
    for side, verb, noun in (
        (identical, "merged", "identical repeated row"),
        (differing, "dropped", "later row"),
    ):
        if side:
            rows = counted(sum(some.rows for some in side), noun)
            warn(f"{tables}: {verb} {rows}, as for id {quoted(side[0].id)}")


def _of_lot(repeats: Repeats, lot: Lot) -> list[_Some | None]:
    """Return the rows that are the same as the earlier one, and those that differ."""
    earlier, differs = repeats.in_lot(lot)

    def some(rows: np.ndarray) -> _Some | None:
        if not len(rows):
            return None
        at = int(rows[0])
        return _Some(len(rows), lot.ids.read()[at].as_py(), int(lot.places()[at]), earlier[at])

    return [some(np.flatnonzero(marked)) for marked in ((earlier >= 0) & ~differs, differs)]
