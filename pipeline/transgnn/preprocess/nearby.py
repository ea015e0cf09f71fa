"""Candidates from the graph itself: a smoothed query often finds its best keys a few hops away."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.store import Adjacency
from transgnn.storage.spread import entries

READS_PER_NODE = 4  # edges read for each node wanted, so that a dense cluster costs no more


def nearby(edges: Adjacency, nodes: ndarray, count: int) -> ndarray:
    """Return [nodes, count]: each node, then those that a breadth-first search meets; -1 pads."""
    found = np.full((len(nodes), count), -1, np.int32)
    if count and edges.is_spread:
        _search_in_rounds(edges, nodes, found)
    elif count:
        _search_all(edges, nodes, found, found)
    return found


def _search_all(edges: Adjacency, nodes: ndarray, places: ndarray, found: ndarray) -> None:
    """`places` says which row of `edges` belongs to each of `found`."""
    inputs = (edges.ptr, edges.indices, nodes.astype(np.int32), places)
    in_parallel(_search, len(nodes), found.size * 50, inputs, [found])


def _search_in_rounds(edges: Adjacency, nodes: ndarray, found: ndarray) -> None:
    """Fetch the rows that the searches would read next, and repeat them with those too."""
    count, found[:, 0] = found.shape[1], nodes
    known = Adjacency(np.zeros(2, np.int64), np.empty(0, np.int32))  # row 0 is any unknown one
    places, read = np.zeros(found.shape, np.int32), np.zeros(found.shape, np.int64)
    while True:
        goes_on = (found[:, -1] < 0) & (read.sum(1) < READS_PER_NODE * count)
        if not (is_new := (found >= 0) & (places == 0) & goes_on[:, None]).any():
            return
        starts, stops = edges.bounds(found[is_new].astype(np.int64))
        read[is_new] = np.minimum(stops - starts, count // 2)
        is_reached = is_new & (read.cumsum(1) - read < READS_PER_NODE * count)
        starts, lengths = starts[is_reached[is_new]], read[is_reached]
        places[is_reached] = known.num_nodes + np.arange(len(starts))
        known = Adjacency(
            np.append(known.ptr, known.ptr[-1] + lengths.cumsum()),
            np.append(known.indices, entries(edges.indices, starts, starts + lengths)),
        )
        _search_all(known, nodes, places, found)


@kernel
def _search(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    nodes: ndarray,
    places: ndarray,
    found: ndarray,
) -> None:
    count = found.shape[1]
    met = np.empty(8 * count, np.int32)  # a hash table; a collision only lets a repeat through
    for row in range(start, stop):
        met[:] = -1
        found[row, 0] = met[nodes[row] % len(met)] = nodes[row]
        at, size, reads = 0, 1, READS_PER_NODE * count
        while at < size < count and reads > 0:
            first = ptr[places[row, at]]
            last = min(ptr[places[row, at] + 1], first + count // 2)  # one hub must not fill it
            at, reads = at + 1, reads - (last - first)
            for neighbour in indices[first:last]:
                if met[neighbour % len(met)] != neighbour and size < count:
                    found[row, size] = met[neighbour % len(met)] = neighbour
                    size += 1
