"""The part of a graph that the simple methods hold: all, or two hops around some nodes."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.config.memory import Memory
from transgnn.graph.features import SparseFeatures
from transgnn.graph.store import Graph

Matrix: TypeAlias = ndarray | sparse.csr_array

WHOLE_VALUES, PART_VALUES = 2**27, 2**25  # numbers that the methods hold
BYTES_PER_VALUE = 16  # of `memory.host`: they leave most of it to the model's libraries
FANOUT = (8, 3)
REACHED = 1 + FANOUT[0] + FANOUT[0] * FANOUT[1]


@dataclass(frozen=True)
class Excerpt:
    nodes: ndarray  # in order; all else is by their places here
    mean: sparse.csr_array  # each row averages a node's neighbours
    x: Matrix
    degrees: ndarray  # [nodes, sides], in the whole graph

    def places(self, nodes: ndarray) -> ndarray:
        return np.searchsorted(self.nodes, nodes)


def most_nodes(graph: Graph, outputs: int, memory: Memory) -> int | None:
    """Return for how many nodes an excerpt may be made, or None if the whole graph fits."""
    facts, given = graph.facts, WHOLE_VALUES
    if memory.host != "auto":
        given = min(given, memory.host // BYTES_PER_VALUE)
    stored = facts.num_features
    if facts.sparse:
        stored = graph.folder.nbytes("feature_values") // (2 * facts.num_nodes)
    per_node = stored + min(facts.num_features, 128) + 8 * outputs + 16
    if facts.num_nodes * per_node + 6 * facts.num_edges <= given:
        return None
    reached = min(REACHED, 1 + 8 * facts.num_edges / facts.num_nodes)
    return max(int(min(given, PART_VALUES * 2) / (per_node * reached)), 64)


def excerpt(graph: Graph, around: ndarray | None) -> Excerpt:
    graph = graph.by_rows
    if around is None:
        nodes, ptr = np.arange(graph.num_nodes), graph.incoming.ptr[:]
        sums = graph.edge_values("weight_sums")
        weights = np.ones(ptr[-1], np.float32) if sums is None else np.diff(sums[:])
        edges = sparse.csr_array((weights, graph.incoming.indices[:], ptr), (len(nodes),) * 2)
    else:
        rows, columns = _followed(graph, around := np.unique(around), FANOUT[0])
        farther = _followed(graph, np.setdiff1d(columns, around), FANOUT[1])
        ends = np.concatenate([rows, farther[0], columns, farther[1], around])
        nodes, places = np.unique(ends, return_inverse=True)
        places = places[: -len(around)].reshape(2, -1)
        edges = sparse.csr_array((np.ones(places.shape[1]), tuple(places)), (len(nodes),) * 2)
    mean = sparse.diags_array(1 / edges.sum(1).clip(1e-30)) @ edges
    sides = (graph.incoming, graph.outgoing)[: 1 + graph.facts.directed]
    degrees = np.column_stack([np.diff(side.bounds(nodes), axis=0)[0] for side in sides])
    return Excerpt(nodes, mean.astype(np.float32), _x(graph, nodes), degrees.astype(np.float32))


def _followed(graph: Graph, nodes: ndarray, most: int) -> tuple[ndarray, ndarray]:
    """Return the two ends of up to `most` edges of each node, evenly spaced."""
    starts, stops = graph.incoming.bounds(nodes)
    counts = (stops - starts).clip(max=most)
    owner, turn = (np.arange(most) < counts[:, None]).nonzero()
    places = starts[owner] + (2 * turn + 1) * (stops - starts)[owner] // (2 * counts[owner])
    return nodes[owner], graph.incoming.indices[places]


def _x(graph: Graph, nodes: ndarray) -> Matrix:
    if not graph.facts.num_features:
        return np.zeros((len(nodes), 0), np.float32)
    if isinstance(x := graph.features[nodes], SparseFeatures):
        return sparse.csr_array((x.values, x.indices, x.ptr), x.shape)
    return x.astype(np.float32, copy=False)
