"""The queries of the semantic search, and the exact scores of what it finds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from transgnn.config.learning import Samples
from transgnn.graph.prepared import Prepared
from transgnn.kernels.rescore import keep_best
from transgnn.preprocess.keys import Keys
from transgnn.preprocess.nearby import nearby
from transgnn.storage.folder import Folder


@dataclass(frozen=True)
class Space:
    """S = keys @ keys.T. It pickles without its arrays."""

    prepared: Prepared
    settings: Samples
    folder: Folder  # for its index
    span: range  # the nodes that may be samples: those of one type

    def __reduce__(self) -> tuple[type["Space"], tuple[Prepared, Samples, Folder, range]]:
        return Space, (self.prepared, self.settings, self.folder, self.span)

    @cached_property
    def keys(self) -> Keys:
        return Keys.of(self.prepared, self.settings.similarity).within(self.span)

    def drawn(self, count: int, seed: int) -> ndarray:
        """Return some random rows of the keys, in order."""
        random = np.random.default_rng(seed)
        return np.sort(random.choice(len(self.span), min(count, len(self.span)), replace=False))

    def queries(self, nodes: ndarray) -> ndarray:
        """Return Q such that Q @ keys.T is rows `nodes` of S + alpha * (A + I) @ S.

        Smoothing the queries instead of the scores is what keeps S from ever being built.
        `nodes` are distinct and in order.
        """
        is_range = nodes[-1] - nodes[0] == len(nodes) - 1
        wanted = range(nodes[0], nodes[-1] + 1) if is_range else nodes
        edges = self.prepared.graph.by_rows.incoming.rows(wanted)
        own = self.keys.sums(np.arange(len(nodes) + 1), nodes)
        queries = self.keys.sums(edges.ptr, edges.indices)
        queries += own
        if self.settings.smoothing == "mean":
            queries /= (edges.degree() + 1).astype(np.float32)[:, None]
        queries *= np.float32(self.settings.alpha)
        queries += own
        return queries

    def nearby(self, nodes: ndarray, count: int) -> ndarray:
        return nearby(self.prepared.graph.by_rows.incoming, nodes, count)

    def best(
        self, nodes: ndarray, queries: ndarray, found: ndarray, count: int | None = None
    ) -> tuple[ndarray, ndarray]:
        """Return the k, or `count`, best of the candidates `found` and their exact scores."""
        is_other = (found >= self.span.start) & (found < self.span.stop) & (found != nodes[:, None])
        found, ptr = np.where(is_other, found, -1), np.arange(len(found) + 1) * found.shape[1]
        scores = self.keys.products(queries, ptr, found.reshape(-1)).reshape(found.shape)
        return keep_best(nodes, found, scores, self.settings.count if count is None else count)
