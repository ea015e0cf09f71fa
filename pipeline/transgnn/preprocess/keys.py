"""The vectors whose inner products are the semantic similarity. They are never stored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from transgnn.execution.ahead import ahead
from transgnn.execution.shards import ranges
from transgnn.graph.features import Features, SparseFeatures, is_spread
from transgnn.graph.prepared import Prepared
from transgnn.ingest.columns.choice import transform_class
from transgnn.kernels import rows as chunking
from transgnn.kernels.keyed import UNIT, add_keys, key_products

Piece = tuple[slice, Features, ndarray, ndarray]  # some lists, and the features that they name


@dataclass(frozen=True)
class Keys:
    """Like features, it has a `shape` and takes an array of rows, which count from `span.start`.

    Its methods take lists of nodes, as CSR. Those may lie outside the span.
    """

    x: Features
    scaling: ndarray
    span: range

    @staticmethod
    def of(prepared: Prepared, similarity: str) -> "Keys":
        graph, scaling, at = prepared.by_rows.graph, UNIT, 0
        x = graph.features if graph.facts.num_features else prepared.by_rows.features
        if similarity == "dot":
            scaling = np.repeat([[1.0], [0.0]], x.shape[1], 1)
            for column in prepared.graph.facts.columns:
                part = slice(at, at := at + column.width)
                if transform_class(column.kind).is_vector:
                    scaling[0, part], scaling[1, part] = column.scale, column.shift or 0
        return Keys(x, scaling, range(x.shape[0]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.span), self.x.shape[1]

    def within(self, span: range) -> "Keys":
        return replace(self, span=span)

    def __getitem__(self, rows: ndarray) -> Features:
        nodes = rows + self.span.start
        if not isinstance(self.x, SparseFeatures):
            return self.sums(np.arange(len(nodes) + 1), nodes)
        x = self.x[nodes]
        values = x.values.astype(np.float64)
        if len(self.scaling):
            values = values * self.scaling[0, x.indices] + self.scaling[1, x.indices]
        else:
            owners = np.repeat(np.arange(len(nodes)), np.diff(x.ptr))
            lengths = np.sqrt(np.bincount(owners, values**2))[owners]
            values /= np.where(lengths > 0, lengths, 1)
        return replace(x, values=values.astype(np.float32))

    def sums(self, ptr: ndarray, nodes: ndarray) -> ndarray:
        """Return the sum of each list's keys."""
        out = np.zeros((len(ptr) - 1, self.shape[1]), np.float32)
        for lists, x, bounds, rows in self._pieces(ptr, nodes):
            add_keys(x, self.scaling, bounds, rows, out[lists])
        return out

    def products(self, queries: ndarray, ptr: ndarray, nodes: ndarray) -> ndarray:
        """Return the product of each query with the keys in its list; -inf for a node of -1."""
        scores = [
            key_products(x, self.scaling, bounds, rows, queries[lists])
            for lists, x, bounds, rows in self._pieces(ptr, nodes)
        ]
        return np.concatenate([np.empty(0, np.float32), *scores])

    def _pieces(self, ptr: ndarray, nodes: ndarray) -> Iterator[Piece]:
        """Spread features come a bounded piece at a time, which may end within a list."""
        if not is_spread(self.x):
            return iter([(slice(None), self.x, ptr, nodes)])

        def fetch(piece: range) -> Piece:
            first = int(ptr.searchsorted(piece.start, "right")) - 1
            last = int(ptr.searchsorted(piece.stop))
            wanted = nodes[piece.start : piece.stop]
            read, places = np.unique(wanted.clip(0), return_inverse=True)
            bounds = (ptr[first : last + 1] - piece.start).clip(0, len(piece))
            return slice(first, last), self.x[read], bounds, np.where(wanted < 0, -1, places)

        size = max(int(chunking.CHUNK_VALUES // max(values_per_row(self), 16)), 1)
        return ahead(map(fetch, ranges(range(len(nodes)), size)))


def values_per_row(keys: Keys | Features) -> float:
    """Return the mean number of values that are stored."""
    x, span = (keys.x, keys.span) if isinstance(keys, Keys) else (keys, range(keys.shape[0]))
    if not isinstance(x, SparseFeatures):
        return x.shape[1]
    first, last = x.ptr[np.array([span.start, span.stop])]
    return (last - first) / max(len(span), 1)
