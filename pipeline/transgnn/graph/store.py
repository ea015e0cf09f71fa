"""The graph store: what ingest writes and every later stage reads.

A store is an artifact of kind "graph". Nodes are numbered in the order of their ids, so nothing
depends on the order of the user's rows.

| File | Holds |
|---|---|
| ids.parquet | column `id`, a row for each node |
| ptr, indices | incoming edges as CSR (int64, int32): sorted rows, no repeats, no self-loops |
| out_ptr, out_indices | outgoing edges likewise, for directed graphs only |
| features | float32 or float16 [nodes, width], scaled; or, if `sparse`, CSR in the next three |
| feature_ptr, feature_indices, feature_values | int64, int32, float32 |
| labels | int32 class or -1; float64 value or NaN; int8 [nodes, classes] of 0/1, or rows of -1 |
| split | int8: a `Split`; only if the user gave one |
| node_types, edge_types | int16 index into the facts' lists; absent where there is one type |

The manifest's facts are a `GraphFacts`.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from transgnn.graph.features import Features, SparseFeatures
from transgnn.graph.split import stratified_split
from transgnn.storage.folder import Folder

MAX_NODES = 2**31 - 1


class FeatureColumn(BaseModel):
    """A column of the user's table, and its fitted scaling: stored = (given - shift) / scale."""

    name: str
    kind: Literal["number", "vector"]
    shift: list[float]  # an entry for each feature that the column makes
    scale: list[float]
    fill: list[float]  # what stands for an empty cell, before scaling


class GraphFacts(BaseModel):
    num_nodes: int
    num_edges: int  # as stored: an undirected edge counts twice
    directed: bool
    columns: list[FeatureColumn]
    sparse: bool
    classes: list[Any]  # the user's own label values; empty for regression
    label_type: str = "string"  # their Arrow type, as `pyarrow.type_for_alias` reads it
    node_types: list[str] = ["node"]
    edge_types: list[str] = ["edge"]
    # Digests of "edges", "features" and "labels" (with the split). Later stages depend on these,
    # so new labels never repeat the search.
    digests: dict[str, str]

    @property
    def num_features(self) -> int:
        return sum(len(column.scale) for column in self.columns)


@dataclass(frozen=True)
class Adjacency:
    """Row i is indices[ptr[i]:ptr[i + 1]]."""

    ptr: np.ndarray
    indices: np.ndarray

    @property
    def num_nodes(self) -> int:
        return len(self.ptr) - 1

    def degree(self) -> np.ndarray:
        return np.diff(self.ptr)


@dataclass(frozen=True)
class Graph:
    """A handle on a store. It maps arrays when they are asked for, and pickles without them."""

    folder: Folder
    facts: GraphFacts

    def __reduce__(self) -> tuple[type["Graph"], tuple[Folder, GraphFacts]]:
        return Graph, (self.folder, self.facts)

    @property
    def num_nodes(self) -> int:
        return self.facts.num_nodes

    @cached_property
    def incoming(self) -> Adjacency:
        """Row i lists the nodes whose messages reach i."""
        return Adjacency(self.folder.array("ptr"), self.folder.array("indices"))

    @cached_property
    def outgoing(self) -> Adjacency:
        if not self.facts.directed:
            return self.incoming
        return Adjacency(self.folder.array("out_ptr"), self.folder.array("out_indices"))

    @cached_property
    def features(self) -> Features:
        if not self.facts.sparse:
            return self.folder.array("features")
        ptr, indices, values = (
            self.folder.array(f"feature_{part}") for part in ("ptr", "indices", "values")
        )
        return SparseFeatures(ptr, indices, values, self.facts.num_features)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.folder.array("labels")

    def split(self, seed: int) -> np.ndarray:
        """Return each node's `Split`: the user's, or else one drawn from `seed`."""
        if self.folder.exists("split.npy"):
            return self.folder.array("split")
        return stratified_split(self.labels, seed)

    def ids(self) -> pa.ChunkedArray:
        return pq.read_table(self.folder.local("ids.parquet"), columns=["id"])["id"]


def digest(*arrays: np.ndarray) -> str:
    """Return a fingerprint of the arrays' shapes and contents."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.dtype}{array.shape}".encode())
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()[:16]
