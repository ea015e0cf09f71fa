"""Candidates from the graph itself: a smoothed query often finds its best keys a few hops away."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.store import Adjacency

READS_PER_NODE = 4  # edges read for each node wanted, so that a dense cluster costs no more


def nearby(edges: Adjacency, nodes: ndarray, count: int) -> ndarray:
    """Return [nodes, count]: each node, then those that a breadth-first search meets; -1 pads."""
    found = np.full((len(nodes), count), -1, np.int32)
    if count:
        inputs = (edges.ptr, edges.indices, nodes.astype(np.int32))
        in_parallel(_search, len(nodes), found.size * 50, inputs, [found])
    return found


@kernel
def _search(
    start: int, stop: int, ptr: ndarray, indices: ndarray, nodes: ndarray, found: ndarray
) -> None:
    count = found.shape[1]
    met = np.empty(8 * count, np.int32)  # a hash table; a collision only lets a repeat through
    for row in range(start, stop):
        met[:] = -1
        found[row, 0] = met[nodes[row] % len(met)] = nodes[row]
        at, size, reads = 0, 1, READS_PER_NODE * count
        while at < size < count and reads > 0:
            first = ptr[found[row, at]]
            last = min(ptr[found[row, at] + 1], first + count // 2)  # one hub must not fill it
            at, reads = at + 1, reads - (last - first)
            for neighbour in indices[first:last]:
                if met[neighbour % len(met)] != neighbour and size < count:
                    found[row, size] = met[neighbour % len(met)] = neighbour
                    size += 1
