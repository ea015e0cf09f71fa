"""A @ X for some rows of the adjacency A, with X dense or sparse and never copied."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.features import Features, dense, is_spread
from transgnn.graph.store import Adjacency
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.read_ahead import read_ahead

AHEAD = 8


def neighbour_sum(edges: Adjacency, x: Features, nodes: ndarray) -> ndarray:
    """Return, for each of `nodes`, the sum of its neighbours' rows."""
    if edges.is_spread or is_spread(x):
        edges = edges.rows(nodes)
        read, places = np.unique(edges.indices, return_inverse=True)
        edges, x = Adjacency(edges.ptr, places.astype(np.int32)), x[read]
        nodes = np.arange(len(nodes))
    width = x.shape[1]
    cost = len(nodes) * (1 + len(edges.indices) / max(edges.num_nodes, 1)) * (width + 16)
    structure = (edges.ptr, edges.indices, nodes.astype(np.int64, copy=False))
    if isinstance(x, ndarray):
        out = np.zeros((len(nodes), width), x.dtype)
        in_parallel(_sum_dense, len(nodes), cost, (*structure, x), [out])
    else:
        out = np.zeros((len(nodes), width), np.float32)
        in_parallel(_sum_sparse, len(nodes), cost, (*structure, x.ptr, x.indices, x.values), [out])
    return out


def smoothed(edges: Adjacency, x: Features, nodes: ndarray, mean: bool) -> ndarray:
    """Return rows `nodes` of (A + I) @ x, divided by their number of terms if `mean`."""
    is_range = len(nodes) and nodes[-1] - nodes[0] == len(nodes) - 1
    if isinstance(x, ndarray) and is_range and not edges.is_spread:
        read_ahead(x, edges.indices[edges.ptr[nodes[0]] : edges.ptr[nodes[-1] + 1]])
    total = neighbour_sum(edges, x, nodes)
    total += dense(x[nodes])
    if mean:
        total /= (edges.ptr[nodes + 1] - edges.ptr[nodes] + 1).astype(total.dtype)[:, None]
    return total


@kernel
def _sum_dense(
    start: int, stop: int, ptr: ndarray, indices: ndarray, nodes: ndarray, x: ndarray, out: ndarray
) -> None:
    width = x.shape[1]
    for row in range(start, stop):
        for e in range(ptr[nodes[row]], ptr[nodes[row] + 1]):
            prefetch(x, indices[min(e + AHEAD, len(indices) - 1)] * width)
            neighbour = indices[e]
            for d in range(width):
                out[row, d] += x[neighbour, d]


@kernel
def _sum_sparse(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    nodes: ndarray,
    x_ptr: ndarray,
    x_indices: ndarray,
    x_values: ndarray,
    out: ndarray,
) -> None:
    for row in range(start, stop):
        for neighbour in indices[ptr[nodes[row]] : ptr[nodes[row] + 1]]:
            for at in range(x_ptr[neighbour], x_ptr[neighbour + 1]):
                out[row, x_indices[at]] += x_values[at]
