"""What a blend for edges adds to the model's scores. `recommend` reads it, so it has no torch."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy import ndarray
from scipy import sparse

Matrix: TypeAlias = ndarray | sparse.csr_array
# Users' rows of known items, times each matrix in turn, are their scores. A lone vector is the
# score of every user.
Chain: TypeAlias = list[Matrix]
Weights: TypeAlias = dict[str, float]

NETWORK, POPULARITY, ADAMIC_ADAR = "network", "popularity", "adamic_adar"
# Users have weights by group: without any known edge; with none that the model has read; with
# fewer than so many; and the rest.
FEW_EDGES = 5
NEW, UNREAD, NEARLY_NEW, OLD = range(4)
SCORES_AT_ONCE = 2**22


def group_of(read: ndarray, history: sparse.csr_array) -> ndarray:
    return (np.diff(history.indptr) > 0).astype(int) + (read > 0) + (read >= FEW_EDGES)


def item_scores(chain: Chain, history: sparse.csr_array) -> ndarray:
    """Return [users, items], on a scale like that of a log probability."""
    if chain[0].ndim == 1:
        return np.broadcast_to(chain[0], history.shape)
    scores = np.ascontiguousarray(reduce(_times, chain[1:], (history @ chain[0]).toarray()))
    np.maximum(scores, 0, out=scores)
    scores[history.nonzero()] = 0
    sizes = np.sqrt(np.einsum("ij,ij->i", scores, scores) / scores.shape[1])
    scores /= sizes.clip(1e-30)[:, None]
    scores += 1
    return np.log(scores, out=scores)


def _times(left: ndarray, right: Matrix) -> ndarray:
    return left @ right


def weighted(scores: Mapping[str, ndarray], weights: Sequence[Weights]) -> ndarray:
    """Add up the methods' [users, items], with each user's own weights."""
    total = np.zeros(next(iter(scores.values())).shape, np.float32)
    for name, found in scores.items():
        if (factors := np.array([own.get(name, 0) for own in weights], np.float32)).any():
            total += factors[:, None] * found
    return total


def to_arrays(chains: Mapping[str, Chain]) -> dict[str, ndarray]:
    arrays: dict[str, ndarray] = {}
    for name, chain in chains.items():
        for at, x in enumerate(chain):
            parts = {"dense": x}
            if not isinstance(x, ndarray):
                parts = {"data": x.data, "indices": x.indices, "ptr": x.indptr, "shape": x.shape}
            arrays |= {f"{name}/{at}/{key}": np.ascontiguousarray(parts[key]) for key in parts}
    return arrays


def from_arrays(arrays: Mapping[str, ndarray]) -> dict[str, Chain]:
    chains: dict[str, Chain] = {}
    for stem in sorted({key.rpartition("/")[0] for key in arrays}):
        if (matrix := arrays.get(f"{stem}/dense")) is None:
            parts = tuple(arrays[f"{stem}/{key}"] for key in ("data", "indices", "ptr"))
            matrix = sparse.csr_array(parts, tuple(arrays[f"{stem}/shape"]))
        chains.setdefault(stem.partition("/")[0], []).append(matrix)
    return chains
