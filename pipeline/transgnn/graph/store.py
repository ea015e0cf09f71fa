"""The graph store: what ingest writes and every later stage reads.

A store is an artifact of kind "graph". Nodes are numbered by type and then by id, so nothing
depends on the order of the user's rows.

| File | Holds |
|---|---|
| ids.parquet | column `id`, a row for each node |
| hashes | uint64: of each node's type and id, for randomness that outlasts a change of graph |
| ptr, indices | incoming edges as CSR (int64, int32): sorted rows, no repeats, no self-loops |
| relations | int16 [edges]: an index into the facts' `relations`; only with edge types |
| weight_sums | float64 [edges + 1]: the weights before each edge; only with weights |
| out_ptr, out_indices | outgoing edges likewise, for directed graphs only |
| features | float32 or float16 [nodes, width], scaled; or, if `sparse`, CSR in the next three |
| feature_ptr, feature_indices, feature_values | int64, int32, float32 |
| labels | int32 class or -1; float64 value or NaN; int8 [nodes, classes] of 0/1, or rows of -1 |
| split | int8: a `Split`; only if the user gave one |
| val_edges, test_edges | int32 [edges, 2], sorted: those held out, if the task is on edges |
| latest_edges | int32 [up to 2M, 2]: with times, for recommendation; of any part, the last first |
| all_ptr, all_indices, ... | then also the arrays of the adjacency, with those edges |

The manifest's facts are a `GraphFacts`. A run on events has the arrays of `events.py` too, and its
model reads those instead of the adjacency and the labels above.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from transgnn.graph.columns import FeatureColumn
from transgnn.graph.events import EventFacts, Events
from transgnn.graph.examples import Examples
from transgnn.graph.features import Features, bounds, stored_features
from transgnn.graph.ids import Ids
from transgnn.graph.schema import Schema
from transgnn.graph.split import Split, is_labelled, stratified_split
from transgnn.storage import owners
from transgnn.storage.folder import Folder
from transgnn.storage.spread import are_spread, entries, spread

MAX_NODES = 2**31 - 1
REVERSED = " (reversed)"  # ends the name of an edge type that `data.reverse` adds
SCANNED = 2**24  # nodes at a time


class GraphFacts(BaseModel):
    num_nodes: int
    num_edges: int  # as stored: an undirected edge counts twice
    directed: bool
    columns: list[FeatureColumn]
    sparse: bool
    classes: list[Any]  # the user's own label values; empty for regression
    label_type: str = "string"  # their Arrow type, as `pyarrow.type_for_alias` reads it
    node_types: dict[str, int] = {}  # the nodes of each, in order; empty where there is one type
    labelled_types: list[str] = []
    bipartite: bool = False  # for recommendation: the first type's nodes are the sources
    edge_types: list[str] = []  # empty where there is one type
    relations: list[list[int]] = []  # each set of edge types that joins some pair of nodes
    mean_weights: dict[str, float] = {}  # by edge type; the stored weights are divided by them
    held_out: dict[str, int] | None = None  # "val" and "test" edges, if the task is on edges
    reads_held_out: bool = False
    events: EventFacts | None = None
    database: Schema | None = None
    # Digests of "edges", "features", "labels" (with the split), "ids", and any "all_edges" and
    # "edge_values". Later stages depend on these, so new labels never repeat the search.
    digests: dict[str, str]

    @property
    def spans(self) -> list[range]:
        """Return the nodes of each type."""
        stops = np.cumsum([*self.node_types.values()] or [self.num_nodes]).tolist()
        return [range(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]

    def class_values(self) -> pa.Array:
        return pa.array(self.classes).cast(pa.type_for_alias(self.label_type))

    def types_of(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted([span.stop for span in self.spans], nodes, "right")

    @property
    def num_features(self) -> int:
        return sum(column.width for column in self.columns)


@dataclass(frozen=True)
class Adjacency:
    """Row i is indices[ptr[i]:ptr[i + 1]]."""

    ptr: np.ndarray
    indices: np.ndarray

    @staticmethod
    def of_pairs(edges: np.ndarray, nodes: np.ndarray) -> "Adjacency":
        """Return the rows of `nodes` in a sorted list of edges."""
        starts, stops = (np.searchsorted(edges[:, 0], nodes, side) for side in ("left", "right"))
        ptr = np.append(0, (stops - starts).cumsum())
        return Adjacency(ptr, entries(edges[:, 1], starts, stops))

    @property
    def num_nodes(self) -> int:
        return len(self.ptr) - 1

    def degree(self) -> np.ndarray:
        return np.diff(self.ptr)

    @property
    def is_spread(self) -> bool:
        return are_spread(self.ptr, self.indices)

    def bounds(self, nodes: np.ndarray | range) -> tuple[np.ndarray, np.ndarray]:
        """Return where each node's row starts and stops."""
        return bounds(self.ptr, nodes)

    def rows(self, nodes: np.ndarray | range) -> "Adjacency":
        """Return the rows of `nodes` in memory, numbered from 0. Their entries stay as they are."""
        starts, stops = self.bounds(nodes)
        ptr = np.concatenate([[0], (stops - starts).cumsum()])
        return Adjacency(ptr, entries(self.indices, starts, stops))


@dataclass(frozen=True)
class Graph:
    """A handle on a store. It maps arrays when they are asked for, and pickles without them."""

    folder: Folder
    facts: GraphFacts
    is_by_rows: bool = False

    def __reduce__(self) -> tuple[type["Graph"], tuple[Folder, GraphFacts, bool]]:
        return Graph, (self.folder, self.facts, self.is_by_rows)

    @cached_property
    def by_rows(self) -> "Graph":
        """The same graph, for code that only indexes its arrays. They may then be `Spread`."""
        return (
            self if self.is_by_rows or not self.folder.is_remote else replace(self, is_by_rows=True)
        )

    @property
    def is_spread(self) -> bool:
        """Whether its arrays have owners, so that no machine need hold them whole."""
        return self.folder.is_remote and owners.current() is not None

    def array(self, name: str) -> np.ndarray:
        return spread(self.folder, name) if self.is_by_rows else self.folder.array(name)

    @property
    def num_nodes(self) -> int:
        return self.facts.num_nodes

    @cached_property
    def incoming(self) -> Adjacency:
        """Row i lists the nodes whose messages reach i."""
        return self._adjacency("")

    @cached_property
    def outgoing(self) -> Adjacency:
        if not self.facts.directed:
            return self.incoming
        return self._adjacency("out_")

    def _adjacency(self, side: str) -> Adjacency:
        prefix = "all_" * self.facts.reads_held_out + side
        return Adjacency(self.array(f"{prefix}ptr"), self.array(f"{prefix}indices"))

    def edge_values(self, name: Literal["relations", "weight_sums"]) -> np.ndarray | None:
        """Return an array that goes with `incoming`, if the graph has it."""
        if not (self.facts.edge_types if name == "relations" else self.facts.mean_weights):
            return None
        return self.array("all_" * self.facts.reads_held_out + name)

    def with_all_edges(self) -> "Graph":
        """Return the graph with its held-out edges put back."""
        changes = {
            "reads_held_out": True,
            "num_edges": self.folder.nbytes("all_indices") // 4,
            "digests": self.facts.digests | {"edges": self.facts.digests["all_edges"]},
        }
        return replace(self, facts=self.facts.model_copy(update=changes))

    def held_out(self, part: Split) -> np.ndarray:
        return self.folder.array(f"{part.name.lower()}_edges")

    @property
    def ends(self) -> tuple[range, range]:
        """Return the possible sources and targets of an edge: users and items, or all nodes."""
        nodes, spans = range(self.num_nodes), self.facts.spans
        return (spans[0], spans[1]) if self.facts.bipartite else (nodes, nodes)

    def examples(self, part: Split, seed: int) -> Examples:
        """Return the labelled nodes in a part of the split."""
        if self.facts.events:
            return self.events.examples(part)
        if (part, seed) not in self._examples:
            labels, split, found = self.by_rows.labels, self.by_rows.split(seed), []
            for start in range(0, self.num_nodes, SCANNED):
                nodes = start + np.flatnonzero(split[start : start + SCANNED] == part)
                values = labels[nodes]
                found.append((nodes[is_labelled(values)], values[is_labelled(values)]))
            self._examples[part, seed] = Examples(*map(np.concatenate, zip(*found, strict=True)))
        return self._examples[part, seed]

    @cached_property
    def _examples(self) -> dict[tuple[Split, int], Examples]:
        return {}

    def count(self, part: Split, seed: int) -> int:
        """Return the labelled nodes in a part of the split, or the edges if the task is on them."""
        if self.facts.events:
            return self.facts.events.counts[part.name.lower()]
        if self.facts.held_out is None:
            return len(self.examples(part, seed))
        if part == Split.TRAIN:
            return self.facts.num_edges // (1 if self.facts.directed else 2)
        return self.facts.held_out[part.name.lower()]

    @cached_property
    def features(self) -> Features:
        return stored_features(self.array, self.facts.sparse, self.facts.num_features)

    @cached_property
    def events(self) -> Events:
        assert self.facts.events
        return Events(self.folder, self.facts.events)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.array("labels")

    def split(self, seed: int) -> np.ndarray:
        """Return each node's `Split`: the user's, or else one drawn from `seed`."""
        if self.folder.has_array("split"):
            return self.array("split")
        if seed not in self._drawn_splits:
            self._drawn_splits[seed] = stratified_split(self.labels[:], seed)
        return self._drawn_splits[seed]

    @cached_property
    def _drawn_splits(self) -> dict[int, np.ndarray]:
        """A draw sorts every labelled node, and setting up training asks for it many times."""
        return {}

    def ids(self) -> pa.ChunkedArray:
        """Return every node's. `ids_of` reads only what it needs."""
        return pa.chunked_array(list(self.stored_ids.batches()))

    def ids_of(self, nodes: np.ndarray) -> pa.Array:
        return self.stored_ids.take(nodes)

    @cached_property
    def stored_ids(self) -> Ids:
        return Ids(self.folder)


def digest(*arrays: np.ndarray) -> str:
    """Return a fingerprint of the arrays' shapes and contents."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(f"{array.dtype}{array.shape}".encode())
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()[:16]
