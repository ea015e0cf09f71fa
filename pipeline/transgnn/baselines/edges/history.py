"""Which items each user is known to have, and how lately."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.graph.store import Adjacency, Graph

MAX_EDGES = 2**22  # that the methods learn from; beyond it, those of some users


def as_matrix(rows: Adjacency, items: range) -> sparse.csr_array:
    parts = np.ones(len(rows.indices), np.float32), rows.indices - items.start, rows.ptr
    return sparse.csr_array(parts, (rows.num_nodes, len(items)))


@dataclass(frozen=True)
class History:
    graph: Graph
    also: ndarray  # held-out edges that count as known

    @cached_property
    def _also(self) -> ndarray:
        return np.asfortranarray(self.also)  # to search it

    def rows(self, users: ndarray) -> sparse.csr_array:
        parts = self.graph.incoming.rows(users), Adjacency.of_pairs(self._also, users)
        own, also = (as_matrix(part, self.graph.ends[1]) for part in parts)
        return own + also

    @cached_property
    def counts(self) -> ndarray:
        """Each item's users."""
        items = self.graph.ends[1]
        also = np.bincount(self.also[:, 1] - items.start, minlength=len(items))
        return (np.diff(self.graph.incoming.bounds(items), axis=0)[0] + also).astype(np.float32)

    @cached_property
    def users(self) -> ndarray:
        """Those whose rows the methods learn from."""
        return np.array(self.graph.ends[0][:: -(-int(self.counts.sum(dtype=int)) // MAX_EDGES)])

    @cached_property
    def x(self) -> sparse.csr_array:
        return self.rows(self.users)

    @cached_property
    def latest(self) -> ndarray:
        """Those of the store's latest pairs that are known, the last one first."""
        if not self.graph.folder.has_array("latest_edges"):
            return np.empty((0, 2), np.int32)
        pairs = self.graph.folder.array("latest_edges")
        if not self.graph.facts.reads_held_out:
            held = [self.graph.folder.array(f"{part}_edges") for part in ("val", "test")]
            pairs = pairs[
                ~np.isin(_keys(pairs), np.setdiff1d(_keys(np.vstack(held)), _keys(self.also)))
            ]
        return pairs

    def recent(self, half_life: float) -> tuple[ndarray, sparse.csr_array]:
        """Return `counts` and `x`, where an edge's weight halves with each so many later edges."""
        users, items = self.latest[:, 0], self.latest[:, 1] - self.graph.ends[1].start
        weights = np.exp2(-np.minimum(np.arange(len(users)) / half_life, 30), dtype=np.float32)
        rows = np.searchsorted(self.users, users).clip(max=len(self.users) - 1)
        kept = self.users[rows] == users
        x = sparse.csr_array((weights[kept], (rows[kept], items[kept])), self.x.shape)
        return np.bincount(items, weights, len(self.counts)).astype(np.float32), x


def _keys(pairs: ndarray) -> ndarray:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]
