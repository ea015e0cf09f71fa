"""Sample update: choose new samples from the learned states, without a new search.

The result depends on the graph, the old samples and the states alone, so a saved model repeats it.
"""

import numpy as np
import torch
from numpy import ndarray

from transgnn.config.learning import Samples
from transgnn.graph.store import Adjacency, Graph
from transgnn.kernels.draw import GOLDEN, draw, mix
from transgnn.kernels.table import as_tensor
from transgnn.preprocess.rescore import keep_best, table_products
from transgnn.preprocess.space import chunks

MAX_NEIGHBOURS = 32  # a node with more consults a fixed draw of them, so that hubs cost no more


def updated_samples(
    graph: Graph, samples: ndarray, states: ndarray, shard: range, settings: Samples
) -> ndarray:
    """Return, for the nodes of `shard`, the k best of their `samples` and of new candidates."""
    k, unit, found = samples.shape[1], settings.similarity == "cosine", []
    edges = graph.incoming
    for nodes in chunks(shard, max((1 + MAX_NEIGHBOURS) * k, states.shape[1])):
        if settings.update == "message":
            neighbours = _neighbours(edges, nodes, 0)[:, :, None]
            new = np.where(neighbours >= 0, samples[neighbours[:, :, 0].clip(0)], -1)
        else:
            new = walk(edges, states, nodes, settings.walk_length)
        new = _within_type(graph, nodes, new.reshape(len(nodes), -1))
        candidates = np.concatenate([samples[nodes], new], axis=1)
        scores = table_products(states[nodes], states, candidates, unit)
        found.append(keep_best(nodes, candidates, scores, k)[0])
    return np.concatenate(found)


def _within_type(graph: Graph, nodes: ndarray, candidates: ndarray) -> ndarray:
    """A candidate of another type gives way to one of its neighbours, if that has the right one.

    Otherwise a node whose neighbours are all of other types would never get a new sample.
    """
    if not graph.facts.node_types:
        return candidates
    edges, own = graph.incoming, graph.facts.types_of(nodes)[:, None]
    row, column = np.nonzero((graph.facts.types_of(candidates) != own) & (candidates >= 0))
    foreign = candidates[row, column]
    first, degree = edges.ptr[foreign], edges.ptr[foreign + 1] - edges.ptr[foreign]
    places = first + mix(nodes[row] * GOLDEN + column) % np.maximum(degree, 1)
    candidates[row[degree > 0], column[degree > 0]] = edges.indices[places[degree > 0]]
    return np.where(graph.facts.types_of(candidates) == own, candidates, -1)


def _neighbours(edges: Adjacency, nodes: ndarray, step: int) -> ndarray:
    ptr, indices, targets = map(as_tensor, (edges.ptr, edges.indices, nodes))
    return draw(ptr, indices, targets, MAX_NEIGHBOURS, torch.tensor(0), step)[0][:, 1:].numpy()


def walk(edges: Adjacency, states: ndarray, nodes: ndarray, length: int) -> ndarray:
    """Return [nodes, length]: a walk from each node with P(i -> j) proportional to h_i . h_j.

    A negative product counts as zero. Where none is positive, all neighbours are equally likely,
    and a walk that has none stays where it is.
    """
    at, visited = nodes, []
    for step in range(length):
        neighbours = _neighbours(edges, at, step)
        weights = table_products(states[at], states, neighbours).clip(0).astype(np.float64)
        weights = np.where(weights.any(1, keepdims=True), weights, neighbours >= 0).cumsum(1)
        chance = mix(mix(nodes.astype(np.int64)) + (step + 1) * GOLDEN) / 2**32
        slot = (weights > (chance * weights[:, -1])[:, None]).argmax(1)
        chosen = neighbours[np.arange(len(nodes)), slot]
        at = np.where(chosen >= 0, chosen, at)
        visited.append(at)
    return np.column_stack(visited)
