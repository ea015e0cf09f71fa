"""The part of an index that `recommend` blends with the embeddings' scores.

| Array of blend.safetensors | Holds |
|---|---|
| degrees | each node's edges, as the model read them |
| NAME/PLACE/PART | for recommendation, the matrices of each method's `scorers.Chain` |
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy import ndarray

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
        self.chains = scorers.from_arrays({key: x for key, x in arrays.items() if "/" in key})

    def scores(self, nodes: list[int], network: ndarray) -> ndarray:
        """Take and return [nodes, targets]."""
        rows, found = [self.known(node) for node in nodes], {NETWORK: network}
        if isinstance(self.weights, list):
            ptr = np.cumsum([0, *map(len, rows)])
            history = as_matrix(Adjacency(ptr, np.concatenate(rows)), self.targets)
            found |= {name: scorers.item_scores(x, history) for name, x in self.chains.items()}
            groups = scorers.group_of(self.degrees[nodes], history)
            return scorers.weighted(found, [self.weights[group] for group in groups])
        found[POPULARITY] = np.log1p(self.degrees, dtype=np.float32)
        found[ADAMIC_ADAR] = shared = np.zeros_like(network)
        for own, row in zip(shared, rows, strict=True) if ADAMIC_ADAR in self.weights else ():
            for between in row.tolist():
                ends = self.known(between)
                own[ends] += 1 / np.log(max(len(ends), 2))
        np.log1p(shared, out=shared)
        return scorers.weighted(found, [self.weights] * len(nodes))
