"""Questions about the nodes that a node has, or lacks, an edge to. All use the sorted rows."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.store import Adjacency


def sample_negatives(edges: Adjacency, nodes: ndarray, chances: ndarray, spans: ndarray) -> ndarray:
    """Turn [nodes, n] numbers in [0, 1) into other nodes outside each one's row; -1 if none is.

    `spans` is [nodes, 2]: the start and the stop of the range that each draws from.
    """
    drawn = np.full(chances.shape, -1, np.int32)
    inputs = (*_at_hand(edges, nodes), nodes, chances, spans)
    in_parallel(_draw, len(nodes), drawn.size * 50, inputs, [drawn])
    return drawn


def common_neighbours(
    out: Adjacency, into: Adjacency, sources: ndarray, targets: ndarray, by_rarity: bool = False
) -> ndarray:
    """Return the paths of two edges from each source to each of its row of `targets`.

    With `by_rarity`, a path counts 1 / log(the edges that leave its middle) (Adamic and Adar 2003).
    """
    distinct, rows = np.unique(sources, return_inverse=True)
    counts, own = np.zeros(targets.shape, np.float32), out.rows(distinct)
    weights = np.ones(len(own.indices), np.float32)
    if by_rarity:
        starts, stops = out.bounds(own.indices)
        weights /= np.log(np.maximum(stops - starts, 2))
    inputs = (own.ptr, own.indices, weights, rows, *_at_hand(into, targets))
    in_parallel(_common, len(sources), counts.size * 500, inputs, [counts])
    return counts


def _at_hand(edges: Adjacency, nodes: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Return CSR arrays that a kernel can read, and each node's row there; -1 stays."""
    if not edges.is_spread:
        return edges.ptr, edges.indices, nodes
    distinct, rows = np.unique(nodes.clip(0), return_inverse=True)
    fetched, rows = edges.rows(distinct), rows.reshape(nodes.shape).astype(nodes.dtype)
    return fetched.ptr, fetched.indices, np.where(nodes < 0, nodes, rows)


@kernel
def place_in(ordered: ndarray, value: int) -> int:
    """Return the value's place, or -1. No branch depends on the data, so none is mispredicted."""
    at, size = 0, len(ordered)
    while size > 1:
        at += (size >> 1) * (ordered[at + (size >> 1)] <= value)
        size -= size >> 1
    return at if size and ordered[at] == value else -1


@kernel
def _draw(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    rows: ndarray,
    nodes: ndarray,
    chances: ndarray,
    spans: ndarray,
    drawn: ndarray,
) -> None:
    """A chance picks a rank among the negatives, so nothing is ever drawn again."""
    for at in range(start, stop):
        row = indices[ptr[rows[at]] : ptr[rows[at] + 1]]
        first, last = spans[at]
        row = row[np.searchsorted(row, first) : np.searchsorted(row, last)]
        is_inside = first <= nodes[at] < last
        negatives = last - first - len(row) - is_inside
        own_rank = nodes[at] - np.searchsorted(row, nodes[at]) if is_inside else last
        for column in range(drawn.shape[1] if negatives else 0):
            rank = first + int(chances[at, column] * negatives)
            rank += rank >= own_rank
            low, high = 0, len(row)  # row[i] - i nodes outside the row come before row[i]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if row[middle] - middle <= rank else (low, middle)
            drawn[at, column] = rank + low


@kernel
def _common(
    start: int,
    stop: int,
    out_ptr: ndarray,
    out_indices: ndarray,
    weights: ndarray,
    sources: ndarray,
    in_ptr: ndarray,
    in_indices: ndarray,
    targets: ndarray,
    counts: ndarray,
) -> None:
    for at in range(start, stop):
        for column, target in enumerate(targets[at]):
            if target >= 0:
                first = out_ptr[sources[at]]
                own = out_indices[first : out_ptr[sources[at] + 1]]
                theirs = in_indices[in_ptr[target] : in_ptr[target + 1]]
                if len(own) <= len(theirs):
                    for turn in range(len(own)):
                        counts[at, column] += weights[first + turn] * (
                            place_in(theirs, own[turn]) >= 0
                        )
                    continue
                for node in theirs:
                    place = place_in(own, node)
                    counts[at, column] += weights[first + max(place, 0)] * (place >= 0)


def other_targets(pool: ndarray, spans: list[range], targets: ndarray, chances: ndarray) -> ndarray:
    """Turn [targets, n] numbers in [0, 1) into others of the sorted `pool`, of each one's span.

    A target that has no other stands in for them.
    """
    cuts = np.searchsorted(pool, [0, *(span.stop for span in spans)])
    own = np.searchsorted(pool, targets)[:, None]
    stop = cuts[kind := np.searchsorted(cuts, own, "right")]
    drawn = cuts[kind - 1] + (chances * (stop - cuts[kind - 1] - 1)).astype(np.int64)
    return pool[np.minimum(drawn + (drawn >= own), stop - 1)]
