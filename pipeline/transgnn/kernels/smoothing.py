"""A @ X for some rows of the adjacency A, with X dense or sparse and never copied."""

from collections.abc import Callable

import numba
import numpy as np
from numpy import ndarray

from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.features import Features, SparseFeatures, dense
from transgnn.graph.store import Adjacency
from transgnn.kernels.at_hand import at_hand
from transgnn.kernels.prefetch import CACHE_LINE, prefetch
from transgnn.kernels.read_ahead import read_ahead

AHEAD, NUMBERS_AHEAD = 8, 64  # rows, and rows of one number


def neighbour_sum(edges: Adjacency, x: Features, nodes: ndarray) -> ndarray:
    """Return, for each of `nodes`, the sum of its neighbours' rows."""
    work: Callable[..., None]
    width = x.shape[1]
    out = np.zeros((len(nodes), width), np.float32 if isinstance(x, SparseFeatures) else x.dtype)
    for part, near, rows, found in at_hand(edges, x, nodes):
        cost = len(rows) * (1 + len(near.indices) / max(near.num_nodes, 1)) * (width + 16)
        if isinstance(found, SparseFeatures):
            work, arrays = _sum_sparse, [found.ptr, found.indices, found.values]
        else:
            work, arrays = _sum_column if width == 1 else _sum_dense, [found]
        in_parallel(work, len(rows), cost, (near.ptr, near.indices, rows, *arrays), [out[part]])
    return out


def smoothed(edges: Adjacency, x: Features, nodes: ndarray, mean: bool) -> ndarray:
    """Return rows `nodes` of (A + I) @ x, divided by their number of terms if `mean`."""
    is_range = len(nodes) and nodes[-1] - nodes[0] == len(nodes) - 1
    if isinstance(x, ndarray) and is_range and not edges.is_spread:
        read_ahead(x, edges.indices[edges.ptr[nodes[0]] : edges.ptr[nodes[-1] + 1]])
    total = neighbour_sum(edges, x, nodes)
    total += dense(x[nodes])
    if mean:
        starts, stops = edges.bounds(nodes)
        total /= (stops - starts + 1).astype(total.dtype)[:, None]
    return total


@kernel
def _sum_dense(
    start: int, stop: int, ptr: ndarray, indices: ndarray, nodes: ndarray, x: ndarray, out: ndarray
) -> None:
    width = x.shape[1]
    for row in range(start, stop):
        for e in range(ptr[nodes[row]], ptr[nodes[row] + 1]):
            coming = indices[min(e + AHEAD, len(indices) - 1)] * width
            for d in range(0, width, CACHE_LINE // 4):
                prefetch(x, coming + d)
            neighbour = indices[e]
            for d in range(width):
                out[row, d] += x[neighbour, d]


@numba.njit(cache=True, nogil=True)  # it adds in order, so that where a row is cut changes no bit
def _sum_column(
    start: int, stop: int, ptr: ndarray, indices: ndarray, nodes: ndarray, x: ndarray, out: ndarray
) -> None:
    for row in range(start, stop):
        total = out[row, 0]
        for e in range(ptr[nodes[row]], ptr[nodes[row] + 1]):
            prefetch(x, indices[np.uint64(min(e + NUMBERS_AHEAD, len(indices) - 1))])
            total += x[np.uint32(indices[np.uint64(e)]), 0]
        out[row, 0] = total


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
