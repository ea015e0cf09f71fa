"""Parse a node table, piece by piece: check its ids, count what its cells look like, keep them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.ingest.columns.choice import new_stats
from transgnn.ingest.columns.packing import SAMPLE_ROWS, Packed
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.nodes.columns import NodeColumns
from transgnn.ingest.nodes.ids import check_count, common_type, read_ids
from transgnn.ingest.nodes.lots import Keeper, Lot
from transgnn.ingest.nodes.masks import MASKS, read_masks
from transgnn.ingest.nodes.spills import Spill
from transgnn.ingest.read.amounts import Amounts, read_amounts
from transgnn.ingest.read.cells import Cells, Faults, as_text, mask
from transgnn.ingest.read.pieces import Piece, read_pieces
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import warn
from transgnn.storage.folder import Folder

LABEL = 1  # its position among the columns, if there is one
FIRSTS = 3
SCRATCH_NAME = "node-rows"
SPLITS = {
    "": Split.NONE,
    "train": Split.TRAIN,
    "training": Split.TRAIN,
    "val": Split.VAL,
    "valid": Split.VAL,
    "validation": Split.VAL,
    "test": Split.TEST,
    "testing": Split.TEST,
}
TOTALS = ("total", "totals", "grand total", "sum")


@dataclass
class NodeRows:
    """Rows of a node table, in the user's order."""

    stats: dict[int, ColumnStats]  # for each column that may be a feature
    label_stats: ColumnStats = field(
        default_factory=ColumnStats
    )  # only for labels that are amounts
    lots: list[Lot] = field(default_factory=list)
    id_types: set[pa.DataType] = field(default_factory=set)  # as given
    lost: int = 0  # the rows that have only a stand-in for a faulty id
    firsts: list[tuple[int, str]] = field(default_factory=list)  # some rows' places and ids
    totals: int | None = None  # the place of the last row, if it seems to hold totals
    faults: Faults = field(default_factory=Faults)

    @property
    def count(self) -> int:
        return sum(map(len, self.lots))

    @property
    def id_type(self) -> pa.DataType:
        return common_type(self.id_types)

    @property
    def spills(self) -> list[Spill]:
        return [lot.ids for lot in self.lots]

    def joined(self, later: "NodeRows") -> "NodeRows":
        for at, stats in self.stats.items():
            stats.merge(later.stats[at])
        self.label_stats.merge(later.label_stats)
        self.faults.merge(later.faults)
        self.lots += later.lots
        self.id_types |= later.id_types
        self.lost += later.lost
        self.firsts = (self.firsts + later.firsts)[:FIRSTS]
        self.totals = later.totals if later.lots else self.totals
        return self


def survey(
    workers: Workers, columns: NodeColumns, name: str, as_cells: Collection[int]
) -> NodeRows:
    """The features `as_cells` are kept as they are written, even if they are plain numbers."""
    tables, folder = columns.tables, workers.scratch / SCRATCH_NAME / name
    task = partial(_survey, columns.roles, columns.is_label_numeric, as_cells, folder)
    [rows] = read_pieces(workers, "reading nodes", task, tables, NodeRows.joined)
    check_count(rows.count)
    replace(rows.faults, locate=tables.place).refuse()
    if not rows.lots:
        raise InputError(f"{tables} has a header but no rows.\nAdd a row for each node.")
    if rows.totals is not None:
        place = tables.place(rows.totals)
        warn(f"{place} is read as a node. If it holds the columns' totals, remove it.")
    firsts = accumulate(map(len, rows.lots), initial=0)
    rows.lots = [replace(lot, first=x) for lot, x in zip(rows.lots, firsts, strict=False)]
    return rows


def _survey(
    roles: list[str],
    is_label_numeric: bool,
    as_cells: Collection[int],
    folder: Folder,
    piece: Piece,
) -> NodeRows:
    names, has_label = piece.own.names, "label" in roles
    rows = NodeRows({at: new_stats(names[at]) for at in range(len(roles), len(names))})
    wanted = {at for at, x in rows.stats.items() if not (x.may_be_id or x.may_be_code)}
    found = read_amounts(piece, wanted.difference(as_cells))
    amounts, batches = found or (None, (dict(enumerate(x)) for x in piece.batches()))
    others = dict(rows.stats)
    if amounts:
        _count_amounts(amounts, list(map(others.pop, amounts.columns)))
    kept = [at for at, role in enumerate(roles) if role not in ("id", "split", *MASKS)]
    keeper = Keeper(folder, piece, kept, list(others), as_cells, amounts, rows.lots)
    for batch in batches:
        places, split = batch[0].places, None
        # A table of events has no key: its rows are numbered instead.
        key = batch[0] if "id" in roles else replace(batch[0], values=pa.repeat("-", len(places)))
        ids, id_type = read_ids(key, rows.faults)
        rows.id_types.add(id_type)
        rows.lost += ids.null_count
        if ids.null_count:  # `check` goes on, and these must not look like one repeated id
            ids = pc.coalesce(ids, pa.array([f"\0{place}" for place in places]))
        shown = ids[: FIRSTS - len(rows.firsts)].to_pylist()
        rows.firsts += zip(places[:FIRSTS].tolist(), shown, strict=False)
        label = batch[LABEL].trimmed() if has_label else None
        is_total = ids[-1].as_py().casefold().rstrip(":") in TOTALS
        is_labelled = label and label.values[-1].is_valid
        rows.totals = int(places[-1]) if is_total and not is_labelled else None
        if label and is_label_numeric:
            rows.label_stats.add(label)
        if "split" in roles:
            split = read_split(batch[roles.index("split")], rows.faults)
        elif "train_mask" in roles:
            split = read_masks({x: batch[at] for at, x in enumerate(roles)}, rows.faults)
        numbers = {at: stats.add(batch[at]) for at, stats in others.items()}
        keeper.add(batch, ids.cast(pa.large_string()), split, numbers)
    keeper.flush()
    return rows


def _count_amounts(amounts: Amounts, stats: list[ColumnStats]) -> None:
    values, scale = amounts.values.values, amounts.values.scale
    firsts, others = Packed(values[:SAMPLE_ROWS], scale), Packed(values[SAMPLE_ROWS:], scale)
    for at, (own, column) in enumerate(zip(stats, firsts.unpacked().T, strict=True)):
        own.add_plain(column, len(values) - int(amounts.empty[at]), partial(others.column, at))


def read_split(cells: Cells, faults: Faults) -> np.ndarray:
    if pa.types.is_floating(cells.values.type):  # as pandas stores a column with nothing in it
        cells = replace(cells, values=pc.if_else(pc.is_nan(cells.values), None, cells.values))
    text = as_text(cells, "a split").fill_null("")
    if (found := pc.index_in(text, pa.array(list(SPLITS)))).null_count:
        found = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), pa.array(list(SPLITS)))
    faults.note(
        cells,
        mask(found.is_null()),
        "which is not train, val or test",
        "Write one of those, or leave the cell empty.",
    )
    return np.array(list(SPLITS.values()), np.int8)[found.fill_null(0).to_numpy()]
