"""Bring a table's rows into the order of their nodes, through scratch files.

A task sends the rows of a lot, sorted by range of nodes. Another receives one range from all lots.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from transgnn.execution.shards import ranges
from transgnn.ingest.columns.packing import Packed, pack
from transgnn.ingest.nodes.lots import Lot
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes

Result = TypeVar("Result")
GROUPS_PER_FILE, MAX_FILES = 8, 4  # a file is removed once its groups have been received
RANGE_VALUES, USUAL_RANGES = 2**24, 32
MIN_VALUES = 2**21  # of a range, unless it is the only one


@dataclass(frozen=True)
class Groups:
    """Records in scratch files, of which each group can be read alone."""

    folder: Folder
    name: str
    dtype: np.dtype
    starts: np.ndarray  # [groups + 1]

    @staticmethod
    def write(
        folder: Folder, name: str, groups: np.ndarray, count: int, **fields: np.ndarray
    ) -> "Groups":
        """`groups` has each record's, which is below `count`. Within one they keep their order."""
        dtype = np.dtype([(key, x.dtype, x.shape[1:]) for key, x in fields.items()])
        records = np.empty(len(groups), dtype)
        order = groups.astype(np.min_scalar_type(count)).argsort(kind="stable")
        for key, values in fields.items():
            records[key] = np.ascontiguousarray(values).take(order, 0)
        starts, step = np.append(0, np.bincount(groups, minlength=count).cumsum()), _per_file(count)
        for first in range(0, count, step):
            if len(own := records[starts[first] : starts[min(first + step, count)]]):
                write_scratch(folder / str(first), name, as_bytes(own))
        return Groups(folder, name, dtype, starts)

    def read(self, group: int) -> np.ndarray:
        first = group - group % _per_file(len(self.starts) - 1)
        start, stop = (self.starts[group : group + 2] - self.starts[first]).tolist()
        if start == stop:
            return np.empty(0, self.dtype)
        size, folder = self.dtype.itemsize, self.folder / str(first)
        return np.frombuffer(folder.read_bytes(self.name, start * size, stop * size), self.dtype)


def _per_file(count: int) -> int:
    return max(-(-count // MAX_FILES), GROUPS_PER_FILE)


@dataclass(frozen=True)
class Route:
    """Where some of a table's values go. Nodes are numbered within their type."""

    folder: Folder
    num_nodes: int
    step: int  # the nodes of a range

    @staticmethod
    def of(folder: Folder, num_nodes: int, width: int, unit: int = 1) -> "Route":
        """A node has about `width` values. A range has a multiple of `unit` nodes."""
        values = np.clip(num_nodes * width // USUAL_RANGES, MIN_VALUES, RANGE_VALUES)
        return Route(folder, num_nodes, max(int(values) // (width + 2) // unit, 1) * unit)

    @property
    def ranges(self) -> list[range]:
        return ranges(range(self.num_nodes), self.step)

    def send(self, lot: Lot, nodes: np.ndarray, **fields: np.ndarray) -> Groups:
        groups, count = nodes // self.step, -(-self.num_nodes // self.step)
        return Groups.write(self.folder / "sent", lot.name, groups, count, node=nodes, **fields)

    def send_rows(self, lot: Lot, rows: Packed) -> "Parcel":
        numbers = np.arange(lot.first, lot.first + len(lot), dtype=np.int32)
        return self.send(lot, lot.nodes(), row=numbers, values=rows.values), rows.scale

    def receive(self, workers: Workers, work: Callable[[range], Result]) -> list[Result]:
        """Run `work` on each range, and remove what was sent to it."""
        results, step = [], _per_file(len(every := self.ranges))
        for at, result in enumerate(workers.each("ordering nodes", work, every)):
            results.append(result)
            if (at + 1) % step == 0 or at + 1 == len(every):
                (self.folder / "sent").remove(str(at - at % step))
        return results

    def spans(self, nodes: range) -> Iterator[tuple[int, range]]:
        """Yield the ranges that hold `nodes`: each one's number, and those nodes' places in it."""
        for at in range(nodes.start // self.step, -(-nodes.stop // self.step)):
            low = at * self.step
            yield at, range(max(nodes.start - low, 0), min(nodes.stop - low, self.step))


Parcel = tuple[Groups, np.ndarray | None]  # a lot's rows, and their `Packed.scale`


@dataclass(frozen=True)
class Arranged:
    """A matrix with each node's first row, in scratch files."""

    route: Route
    forms: list[Packed]  # of each range, without rows
    lacking: int  # the nodes without a row
    # The later rows of nodes, grouped by lot: the `row`, the `first` one, and if it `differs`.
    repeats: list[Groups]

    def __getitem__(self, nodes: range) -> np.ndarray:
        """Return a copy, which the caller may change."""
        parts = []
        for at, rows in self.route.spans(nodes):
            form = self.forms[at]
            size = form.values.shape[1] * form.values.itemsize
            data = self.route.folder.read_bytes(str(at), rows.start * size, rows.stop * size)
            values = np.frombuffer(data, form.values.dtype).reshape(len(rows), form.values.shape[1])
            parts.append(Packed(values, form.scale).unpacked())
        return parts[0] if len(parts) == 1 and parts[0].flags.writeable else np.concatenate(parts)


def arrange(
    workers: Workers,
    route: Route,
    lots: Sequence[Lot],
    sent: list[Parcel],
    absent: np.ndarray,
    compared: np.ndarray | None = None,
) -> Arranged:
    """`absent` is the row of a node without one. Repeats may differ where `compared` is false."""
    firsts = np.array([lot.first for lot in lots])
    found = route.receive(workers, partial(_arrange, route, sent, firsts, absent, compared))
    forms, lacking, repeats = zip(*found, strict=True)
    return Arranged(route, list(forms), sum(lacking), [x for x in repeats if x])


def _arrange(
    route: Route,
    sent: list[Parcel],
    firsts: np.ndarray,
    absent: np.ndarray,
    compared: np.ndarray | None,
    nodes: range,
) -> tuple[Packed, int, Groups | None]:
    at, kind, scale = nodes.start // route.step, sent[0][0].dtype["values"].base, sent[0][1]
    are_alike = all(x.dtype == sent[0][0].dtype and np.all(y == scale) for x, y in sent)
    values = np.empty((len(nodes), len(absent)), kind if are_alike else np.float64)
    first, later = np.full(len(nodes), -1, np.int32), []
    for groups, own_scale in sent:
        records = groups.read(at)
        node, row = records["node"] - nodes.start, records["row"]
        given = Packed(records["values"], None if are_alike else own_scale).unpacked()
        is_new = first[node] < 0
        first[node[is_new][::-1]] = row[is_new][::-1]  # the last to be assigned stays
        if (is_first := first[node] == row).all():
            values[node] = given
            continue
        values[node[is_first]] = given[is_first]
        node, row, given = node[~is_first], row[~is_first], given[~is_first]
        unequal = (values[node] != given) & ~(np.isnan(values[node]) & np.isnan(given))
        later.append(
            (row, first[node], unequal.any(1, where=True if compared is None else compared))
        )
    values[first < 0] = absent
    packed = Packed(values, scale) if are_alike else pack(values)
    write_scratch(route.folder, str(at), as_bytes(packed.values))
    repeats = None
    if later:
        row, before, differs = map(np.concatenate, zip(*later, strict=True))
        lots, fields = firsts.searchsorted(row, "right") - 1, {"first": before, "differs": differs}
        folder = route.folder / "repeats"
        repeats = Groups.write(folder, str(at), lots, len(firsts), row=row, **fields)
    form = Packed(np.empty((0, len(absent)), packed.values.dtype), packed.scale)
    return form, int((first < 0).sum()), repeats
