"""Copy the columns that are mostly zeros to scratch, without holding them dense."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from transgnn.ingest.columns.bounds import Bounds, note_far
from transgnn.ingest.columns.packing import Packed
from transgnn.ingest.columns.transform import Bag, BagTransform
from transgnn.ingest.nodes.lots import Lot
from transgnn.ingest.nodes.repeats import Repeats
from transgnn.ingest.nodes.shuffle import Groups, Parcel, Route, arrange
from transgnn.ingest.read.cells import Cells, Faults
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.kernels.hashing import mix
from transgnn.storage.parts import as_bytes

ENTRY = np.dtype([("index", np.int32), ("value", np.float32)])


@dataclass(frozen=True)
class Bags:
    """The features of some columns side by side. A range's file has pointers, then entries."""

    route: Route
    width: int
    entries: int  # of all the table's rows
    repeats: list[Groups]

    def __getitem__(self, nodes: range) -> Bag:
        from scipy import sparse

        lengths, entries, read = [], [], self.route.folder.read_bytes
        for at, rows in self.route.spans(nodes):
            ptr = np.frombuffer(read(str(at), 8 * rows.start, 8 * rows.stop + 8), np.int64)
            start, stop = ptr[[0, -1]].tolist()
            entries.append(
                np.frombuffer(read(str(at), start, stop) if start < stop else b"", ENTRY)
            )
            lengths.append(np.diff(ptr) // ENTRY.itemsize)
        found, ptr = np.concatenate(entries), np.append(0, np.concatenate(lengths).cumsum())
        parts = (found["value"].copy(), found["index"].copy(), ptr)
        return sparse.csr_array(parts, shape=(len(nodes), self.width))


def read_bags(
    workers: Workers,
    lots: Sequence[Lot],
    num_nodes: int,
    bags: dict[int, BagTransform],
    repeats: Repeats,
    reach: float,
    notes: Faults,
) -> Bags:
    """`reach` is as for `Scaling`. Far values go into `notes`."""
    folder, width = lots[0].folder, sum(bag.column.width for bag in bags.values())
    usual = min(sum(lot.size for lot in lots) // (lots[-1].first + len(lots[-1])) // 4, width)
    route = Route.of(folder / "bags", num_nodes, 4 * max(usual, len(bags)))
    if not bags:
        return Bags(route, 0, 0, [])
    of_marks = Route.of(folder / "marks", num_nodes, 1) if repeats.found else None
    task, faults = partial(_send, route, of_marks, bags, repeats, reach), Faults(notes.locate)
    found = list(workers.each("reading features", task, lots))
    for sent in found:
        faults.merge(sent.faults)
        notes.merge(sent.notes)
    faults.refuse()
    route.receive(workers, partial(_order, route, [sent.entries for sent in found]))
    marks = [sent.marks for sent in found if sent.marks]
    later = arrange(workers, of_marks, lots, marks, np.zeros(1)).repeats if of_marks else []
    return Bags(route, width, sum(sent.count for sent in found), later)


@dataclass(frozen=True)
class _Sent:
    entries: Groups
    count: int
    marks: Parcel | None
    faults: Faults
    notes: Faults


def _send(
    route: Route,
    of_marks: Route | None,
    bags: dict[int, BagTransform],
    repeats: Repeats,
    reach: float,
    lot: Lot,
) -> _Sent:
    from scipy import sparse

    faults, notes, blocks = Faults(), Faults(), []
    for batch in lot.batches(list(bags)):
        parts = zip(bags.values(), batch, strict=True)
        blocks.append(sparse.hstack([_encode(*x, reach, faults, notes) for x in parts], "csr"))
    block = sparse.vstack(blocks, "csr")
    block.sort_indices()
    entries, lengths = np.empty(block.nnz, ENTRY), np.diff(block.indptr)
    entries["index"], entries["value"] = block.indices, block.data
    kept = repeats.are_first(lot).repeat(lengths)
    sent, marks = route.send(lot, lot.nodes().repeat(lengths)[kept], entry=entries[kept]), None
    if of_marks:  # one number stands for a row, when repeated rows are compared
        block.data = block.data * mix(block.indices.astype(np.int64) + 1)
        marks = of_marks.send_rows(lot, Packed(block.sum(1).reshape(-1, 1)))
    return _Sent(sent, block.nnz, marks, faults, notes)


def _order(route: Route, sent: list[Groups], nodes: range) -> None:
    records = np.concatenate([groups.read(at := nodes.start // route.step) for groups in sent])
    counts = np.bincount(records["node"] - nodes.start, minlength=len(nodes))
    ptr = 8 * (len(nodes) + 1) + np.append(0, counts.cumsum()) * ENTRY.itemsize  # in bytes
    entries = records["entry"][records["node"].argsort(kind="stable")]
    write_scratch(route.folder, str(at), as_bytes(ptr), as_bytes(entries))


def _encode(bag: BagTransform, cells: Cells, reach: float, faults: Faults, notes: Faults) -> Bag:
    matrix = bag.apply(cells, faults)
    if bag.is_vector:  # the entries of other bags are no amounts of the user's
        bounds, rows = Bounds.of([bag.column], [1], reach), np.arange(len(cells.values))
        far = rows.repeat(np.diff(matrix.indptr))[bounds.is_far(matrix.data)]
        note_far(cells, np.isin(rows, far), notes)
        matrix.data = bounds.apply(matrix.data)
    matrix.eliminate_zeros()
    if bag.settings.scaling == "l1":
        matrix.data /= abs(matrix).sum(1).repeat(np.diff(matrix.indptr))
    return matrix
