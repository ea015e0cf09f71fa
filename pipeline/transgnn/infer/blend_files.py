"""The part of an index that `recommend` blends with the embeddings' scores.

| Array of blend.safetensors | Holds |
|---|---|
| degrees | each node's edges, as the model read them |
| NAME/PLACE/PART | for recommendation, the matrices of each method's `scorers.Chain` |
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.baselines.edges import scorers
from transgnn.baselines.edges.history import as_matrix
from transgnn.baselines.edges.scorers import ADAMIC_ADAR, NETWORK, POPULARITY
from transgnn.graph.store import Adjacency

FILE = "blend.safetensors"


class Blender:
    def __init__(
        self,
        weights: Any,
        arrays: Mapping[str, ndarray],
        targets: range,
        known: Callable[[int], ndarray],
    ) -> None:
        """`weights` is a list, by the users' groups, for recommendation."""
        self.weights, self.targets, self.known = weights, targets, known
        self.degrees = arrays["degrees"]
        self.read: Callable[[Any], ndarray] = self.degrees.__getitem__  # the edges of some sources
        self.chains = scorers.from_arrays({key: x for key, x in arrays.items() if "/" in key})

    def reading(self, known: Callable[[int], ndarray], read: Callable[[Any], ndarray]) -> "Blender":
        """Return it for sources that have other edges."""
        other = copy.copy(self)
        other.known, other.read = known, read
        return other

    def scores(self, nodes: list[int], network: ndarray) -> ndarray:
        """Take and return [nodes, targets]."""
        found, weights = {NETWORK: network}, self.weights_of(nodes)
        if isinstance(self.weights, list):
            history = self._history(nodes)
            found |= {name: scorers.item_scores(x, history) for name, x in self.chains.items()}
            return scorers.weighted(found, weights)
        found[POPULARITY] = np.log1p(self.degrees, dtype=np.float32)
        found[ADAMIC_ADAR] = shared = np.zeros_like(network)
        for own, node in zip(shared, nodes, strict=True) if ADAMIC_ADAR in self.weights else ():
            for between in self.known(node).tolist():
                ends = self.known(between)
                own[ends] += 1 / np.log(max(len(ends), 2))
        np.log1p(shared, out=shared)
        return scorers.weighted(found, weights)

    def of_pairs(self, sources: ndarray, targets: ndarray, network: ndarray) -> ndarray:
        """Return what `scores` does, for some pairs. Each distinct source costs a row of those."""
        distinct, rows = np.unique(sources, return_inverse=True)
        found, columns, order = np.empty_like(network), targets - self.targets.start, rows.argsort()
        size = max(scorers.SCORES_AT_ONCE // len(self.targets), 1)
        cuts = np.searchsorted(rows[order], np.arange(size, len(distinct), size))
        for turn, own in enumerate(np.split(order, cuts)):
            some, places = distinct[turn * size :][:size], (rows[own] - turn * size, columns[own])
            table = np.zeros((len(some), len(self.targets)), np.float32)
            weights = self.weights_of(some.tolist())
            factors = np.array([x.get(NETWORK, 0) for x in weights], np.float32)[places[0]]
            found[own] = self.scores(some.tolist(), table)[places] + factors * network[own]
        return found

    def weights_of(self, nodes: list[int]) -> list[scorers.Weights]:
        if not isinstance(self.weights, list):
            return [self.weights] * len(nodes)
        groups = scorers.group_of(self.read(np.array(nodes, int)), self._history(nodes))
        return [self.weights[group] for group in groups]

    def _history(self, nodes: list[int]) -> sparse.csr_array:
        rows = [self.known(node) for node in nodes]
        ptr = np.cumsum([0, *map(len, rows)])
        return as_matrix(Adjacency(ptr, np.concatenate(rows)), self.targets)
