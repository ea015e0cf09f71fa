"""Store the features of all tables. Each has features of its own, which are zero for other types.

So the first layer's weights are a separate projection for each type, and a flag for the type is
its bias.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from transgnn.errors import InputError
from transgnn.execution.shards import fill, ranges, shards
from transgnn.graph.columns import TYPE, FeatureColumn
from transgnn.ingest.columns.bags import Bags
from transgnn.ingest.columns.choice import check_width
from transgnn.ingest.columns.dense import CHUNK_VALUES, GivenFeatures, spans
from transgnn.ingest.columns.scaling import MAX_SPARSE_SHARE, MIN_SPARSE_WIDTH, Scaling
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LARGEST_STORED = {"float16": 65504, "float32": 2.0**63}  # a model also squares what it reads
STORED_VALUES = 2**24  # that a task holds
BLOCK_VALUES = 2**16  # that are scaled at a time, which a core's cache holds
SPARSE = ("feature_ptr", "feature_indices", "feature_values")
Piece = tuple[int, "np.ndarray | csr_array"]  # its first feature, and some nodes' values


@dataclass(frozen=True)
class TableFeatures:
    columns: list[FeatureColumn]  # the dense ones, their flags, then the bags
    given: GivenFeatures
    scaling: Scaling
    bags: Bags
    mostly_zeros: bool  # of the dense ones


def all_columns(parts: list[TableFeatures], types: list[str]) -> list[FeatureColumn]:
    columns = [column for part in parts for column in part.columns]
    if columns and len(types) > 1:
        columns.append(FeatureColumn(name="type", kind=TYPE, width=len(types), values=types))
    check_width(sum(column.width for column in columns))
    return columns


def is_sparse(
    parts: list[TableFeatures], num_nodes: int, width: int, by_table: bool = False
) -> bool:
    """With `by_table`, a row keeps only its own table's features wherever that is smaller."""
    entries = sum(int(np.prod(part.given.shape)) + part.bags.entries for part in parts)
    is_thin = width >= MIN_SPARSE_WIDTH and entries <= MAX_SPARSE_SHARE * num_nodes * width
    is_thin |= by_table and 2 * entries < num_nodes * width
    return bool(is_thin) or any(part.mostly_zeros for part in parts)


def stored_ranges(folder: Folder, num_nodes: int, width: int) -> list[range]:
    """Return the nodes of each task that stores `width` values for each."""
    step, width = len(shards(num_nodes)[0]), max(width, 1)
    if not folder.is_remote:  # where they are no parts, a small array is not worth several
        step = max(step, CHUNK_VALUES // width)
    return ranges(range(num_nodes), max(min(step, STORED_VALUES // width), 1))


def write_features(
    workers: Workers,
    parts: list[TableFeatures],
    columns: list[FeatureColumn],
    types: dict[str, range],
    form: str,
    folder: Folder,
) -> list[str | np.ndarray]:
    """Store them in the `form` "sparse", "float32" or "float16". Return what their digest is of."""
    num_nodes, matrix = max(nodes.stop for nodes in types.values()), _Matrix(parts, columns, types)
    if form == "sparse":
        held = sum(x.given.shape[1] + x.bags.entries // x.given.shape[0] for x in parts)
        every = stored_ranges(folder, num_nodes, 4 * held + 4)
        counts = workers.each("counting features", matrix.count, every[:-1])
        before = {x.start: at for x, at in zip(every, accumulate(counts, initial=0), strict=True)}
        work, names = partial(matrix.sparse, before), list(SPARSE)
    else:
        every = stored_ranges(folder, num_nodes, matrix.width)
        work, names = partial(matrix.dense, form), []
    fill(workers, "ingest", "storing features", work, every, folder, ragged=names)
    # Later stages may undo the scaling, so it belongs to the digest.
    described = json.dumps([[x.kind, x.shift, x.scale] for x in columns]).encode()
    return [*(names or ["features"]), np.frombuffer(described, np.uint8)]


class _Matrix:
    """The features of all nodes, a range at a time."""

    def __init__(
        self, parts: list[TableFeatures], columns: list[FeatureColumn], types: dict[str, range]
    ) -> None:
        self.parts, self.columns, self.types = parts, columns, types
        self.width, self.starts = sum(column.width for column in columns), {}
        for x, place in reversed(list(zip(columns, spans(columns), strict=True))):
            self.starts[(x.node_type, x.table) if x.kind != TYPE else None] = place.start

    def dense(self, form: str, nodes: range) -> dict[str, np.ndarray]:
        features = np.zeros((len(nodes), self.width), form)
        for rows, pieces in self._chunks(nodes, self.width):
            for start, piece in pieces:
                values = piece if isinstance(piece, np.ndarray) else piece.toarray()
                _check_range(self.columns, start, values, form)
                features[rows, start : start + values.shape[1]] = values
        return {"features": features}

    def count(self, nodes: range) -> int:
        return sum(matrix.nnz for _, matrix in self._sparse_chunks(nodes))

    def sparse(self, before: dict[int, int], nodes: range) -> dict[str, np.ndarray]:
        """`before` has the entries of all nodes before each range."""
        ptr, indices, values = np.zeros(len(nodes) + 1, np.int64), [], []
        for rows, matrix in self._sparse_chunks(nodes):
            ptr[1:][rows] = np.diff(matrix.indptr)
            indices.append(matrix.indices)
            values.append(matrix.data)
        arrays = (
            (before[nodes.start] + ptr.cumsum())[bool(nodes.start) :],
            np.concatenate([np.empty(0, np.int32), *indices], dtype=np.int32),
            np.concatenate([np.empty(0, np.float32), *values], dtype=np.float32),
        )
        return dict(zip(SPARSE, arrays, strict=True))

    def _sparse_chunks(self, nodes: range) -> Iterator[tuple[slice, "csr_array"]]:
        from scipy import sparse

        for rows, pieces in self._chunks(nodes, 0):
            whole = sparse.csr_array((rows.stop - rows.start, self.width), dtype=np.float32)
            for start, piece in pieces:
                x = sparse.csr_array(piece)
                if np.abs(x.data).max(initial=0) > LARGEST_STORED["float32"]:
                    largest = abs(x).max(0).toarray().reshape(1, -1)
                    _check_range(self.columns, start, largest, "float32")
                whole += sparse.csr_array((x.data, x.indices + start, x.indptr), shape=whole.shape)
            yield rows, whole

    def _chunks(self, nodes: range, held: int) -> Iterator[tuple[slice, list[Piece]]]:
        """Yield places among `nodes`. `held` is the width at which the caller holds the rows."""
        for number, (name, span) in enumerate(self.types.items() if self.columns else ()):
            own = [x for x in self.parts if x.columns and x.columns[0].node_type == name]
            step = max(CHUNK_VALUES // max(held, 64 + sum(x.given.shape[1] for x in own)), 1)
            among = range(max(nodes.start - span.start, 0), min(nodes.stop, span.stop) - span.start)
            for rows in ranges(among, step):
                pieces = list[Piece]()
                for part in own:
                    start, dense = self.starts[name, part.columns[0].table], _scaled(part, rows)
                    pieces.append((start, dense))
                    if part.bags.width:
                        pieces.append((start + dense.shape[1], part.bags[rows]))
                if None in self.starts:
                    flag = np.ones((len(rows), 1), np.float32)
                    pieces.append((self.starts[None] + number, flag))
                first = span.start + rows.start - nodes.start
                yield slice(first, first + len(rows)), pieces


def _scaled(part: TableFeatures, nodes: range) -> np.ndarray:
    given = part.given[nodes]
    blocks = np.array_split(given, max(min(given.size // BLOCK_VALUES, len(given) // 2), 1))
    return np.concatenate([part.scaling.apply(block) for block in blocks])


def _check_range(columns: list[FeatureColumn], start: int, values: np.ndarray, form: str) -> None:
    if max(values.max(initial=0), -values.min(initial=0)) <= LARGEST_STORED[form]:
        return
    largest = np.abs(values).max(axis=0, initial=0)
    for at in np.flatnonzero(largest > LARGEST_STORED[form])[:1]:
        stops = [place.stop for place in spans(columns)]
        name = columns[np.searchsorted(stops, start + at, "right")].name
        wider = ", set data.nodes.precision=float32" * bool(largest[at] < LARGEST_STORED["float32"])
        raise InputError(
            f'column "{name}" reaches {largest[at]:,.7g} as stored, which is too much for {form}.\n'
            f"Correct it{wider}, or train with data.nodes.scaling=standard."
        )
