"""Sample update: choose new samples from the learned states, without a new search.

The result depends on the graph, the old samples and the states alone, so a saved model repeats it.
It runs on the device that holds those.
"""

import torch
from torch import Tensor

from transgnn.config.spec import SamplesSpec
from transgnn.kernels.csr import Csr
from transgnn.kernels.draw import draw
from transgnn.kernels.hashing import GOLDEN, mix
from transgnn.kernels.ranking import States, best

MAX_NEIGHBOURS = 32  # a node with more consults a fixed draw of them, so that hubs cost no more


def most_candidates(settings: SamplesSpec) -> int:
    return max((1 + MAX_NEIGHBOURS) * settings.k, settings.k + settings.walk_length)


def updated_samples(
    edges: Csr,
    spans: list[range],
    samples: Tensor,
    states: States,
    nodes: Tensor,
    settings: SamplesSpec,
) -> Tensor:
    """Return the k best of the nodes' `samples` and of new candidates. `spans` are the types."""
    if not samples.shape[1]:
        return samples[nodes]
    if settings.update == "message":
        neighbours = _neighbours(edges, nodes, 0)
        new = torch.where(neighbours[:, :, None] >= 0, samples[neighbours], -1).flatten(1)
    else:
        new = walk(edges, states, nodes, settings.walk_length)
    if len(spans) > 1 and len(edges.indices):
        new = _within_type(edges, spans, nodes, new)
    candidates = torch.cat([samples[nodes], new], 1)
    scores = states.products(nodes, candidates, settings.similarity == "cosine")
    return best(nodes, candidates, scores, samples.shape[1])[0]


def _within_type(edges: Csr, spans: list[range], nodes: Tensor, candidates: Tensor) -> Tensor:
    """A candidate of another type gives way to one of its neighbours, if that has the right one.

    Otherwise a node whose neighbours are all of other types would never get a new sample.
    """
    bounds = torch.tensor([0, *(span.stop for span in spans)], device=nodes.device)
    own = torch.searchsorted(bounds, nodes.long(), right=True)[:, None]

    def is_own(found: Tensor) -> Tensor:
        return (found >= bounds[own - 1]) & (found < bounds[own])

    row, column = (~is_own(candidates) & (candidates >= 0)).nonzero().T
    foreign = candidates[row, column]
    starts, stops = edges.bounds(foreign)
    degree = stops - starts
    places = starts + mix(nodes[row].long() * GOLDEN + column) % degree.clamp(min=1)
    instead = edges.indices[places.clamp(max=len(edges.indices) - 1)]
    candidates[row, column] = torch.where(degree > 0, instead, -1)
    return torch.where(is_own(candidates), candidates, -1)


def _neighbours(edges: Csr, nodes: Tensor, step: int) -> Tensor:
    key = nodes.new_zeros((), dtype=torch.int64)
    return draw(edges.ptr, edges.indices, nodes, MAX_NEIGHBOURS, key, step)[0][:, 1:]


def walk(edges: Csr, states: States, nodes: Tensor, length: int) -> Tensor:
    """Return [nodes, length]: a walk from each node with P(i -> j) proportional to h_i . h_j.

    A negative product counts as zero. Where none is positive, all neighbours are equally likely,
    and a walk that has none stays where it is.
    """
    at, visited = nodes.int(), []
    for step in range(length):
        neighbours = _neighbours(edges, at, step)
        weights = states.products(at, neighbours).clamp(min=0).double()
        weights = torch.where(weights.any(1, keepdim=True), weights, neighbours >= 0).cumsum(1)
        chance = mix(mix(nodes.long()) + (step + 1) * GOLDEN).double() / 2**32
        slot = (weights > (chance * weights[:, -1])[:, None]).byte().argmax(1, keepdim=True)
        chosen = neighbours.gather(1, slot)[:, 0]
        at = torch.where(chosen >= 0, chosen, at)
        visited.append(at)
    return torch.stack(visited, 1)
