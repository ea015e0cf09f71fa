"""Near samples: the nodes where short random walks end, in place of the last semantic samples.

Similar features say little where they are few, and a label may depend on a node's surroundings.
"""

from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.store import Adjacency, Graph
from transgnn.kernels.hashing import GOLDEN, LOW
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.rescore import keep_best
from transgnn.kernels.rows import chunks
from transgnn.storage.artifact import Artifact, Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

STEPS = 3
MAX_NEIGHBOURS = 32  # a walk follows so many of a node's edges, evenly spaced, so hubs cost no more
MIN_BEAM = 16  # of the likeliest nodes, from which walks go on


def make_near(graph: Graph, top: Artifact, count: int, executor: Executor, folder: Folder) -> Facts:
    """Write `top`'s table with up to `count` near nodes first in each row."""
    work = partial(_shard, graph.by_rows, top.folder, count)
    fill(executor, "preprocess", "near samples", work, graph.num_nodes, folder)
    return top.facts


def nearest(graph: Graph, nodes: ndarray, count: int) -> ndarray:
    """Return [nodes, count]: the best other nodes of each one's type, and -1 where short.

    With P the row-normalised A + I, node j scores (P + P^2 + P^3)[i, j] / sqrt(degree(j) + 1).
    """
    edges, beam = graph.incoming, max(count, MIN_BEAM)
    at, mass = np.empty((len(nodes), 0), np.int32), np.empty((len(nodes), 0), np.float32)
    own = np.zeros(len(nodes), np.float32)
    for _ in range(STEPS):
        at, mass = np.column_stack([nodes, at]), np.column_stack([own + 1, mass])
        met = np.full((len(nodes), _slots(beam)), -1, np.int32)
        chances = np.zeros(met.shape, np.float32)
        inputs = (*_followed(edges, at), at.astype(np.int32), mass)
        in_parallel(_step, len(nodes), met.size * 4, inputs, [met, chances])
        own = chances[met == nodes[:, None]]
        at, mass = keep_best(nodes, met, chances, beam)
    row, slot = (met >= 0).nonzero()
    reached = met[row, slot]
    starts, stops = edges.bounds(reached)
    chances[row, slot] /= np.sqrt(stops - starts + 1)
    if graph.facts.node_types:
        foreign = graph.facts.types_of(reached) != graph.facts.types_of(nodes)[row]
        met[row[foreign], slot[foreign]] = -1
    return keep_best(nodes, met, chances, count)[0]


def _followed(edges: Adjacency, at: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Return entries, where those of each node `at` start, how many they are, and its degree.

    Of a spread row, only the entries that a walk follows are fetched.
    """
    starts, stops = edges.bounds(at.clip(0))
    degree = np.where(at >= 0, stops - starts, 0)
    if not edges.is_spread:
        return edges.indices, starts, degree, degree
    read = degree.clip(max=MAX_NEIGHBOURS)
    before = read.cumsum() - read.ravel()
    owner = np.arange(at.size).repeat(read.ravel())
    turns = np.arange(len(owner)) - before[owner]
    places = starts.take(owner) + turns * degree.take(owner) // read.take(owner)
    return edges.indices[places], before.reshape(at.shape), read, degree


def _slots(beam: int) -> int:
    """Return the size of a hash table that one step cannot fill."""
    return 3 * (1 + beam) * (1 + MAX_NEIGHBOURS) // 2


def _shard(graph: Graph, top: Folder, count: int, shard: range) -> dict[str, ndarray]:
    samples, found = spread(top, "samples"), []
    for nodes in chunks(shard, 4 * _slots(max(count, MIN_BEAM))):
        both = np.hstack([nearest(graph, nodes, count), samples[nodes[0] : nodes[-1] + 1]])
        ranks = np.tile(-np.arange(both.shape[1], dtype=np.float32), (len(nodes), 1))
        # A node that is in both takes its first place only.
        repeats = (both[:, count:, None] == both[:, None, :count]).any(2)
        both[:, count:][repeats] = -1
        found.append(keep_best(nodes, both, ranks, samples.shape[1])[0])
    return {"samples": np.concatenate(found)}


@kernel
def _step(
    start: int,
    stop: int,
    indices: ndarray,
    starts: ndarray,
    lengths: ndarray,
    degrees: ndarray,
    at: ndarray,
    mass: ndarray,
    met: ndarray,
    chances: ndarray,
) -> None:
    """Spread `mass` over the nodes `at` and their neighbours, into each row's hash table."""
    slots = met.shape[1]
    for row in range(start, stop):
        for column in range(at.shape[1]):
            node = at[row, column]
            if node < 0:
                break
            first, length, degree = starts[row, column], lengths[row, column], degrees[row, column]
            prefetch(indices, starts[min(row + 1, len(at) - 1), column])
            for edge in range(-1, min(length, MAX_NEIGHBOURS)):
                place = first + edge * max(length, MAX_NEIGHBOURS) // MAX_NEIGHBOURS
                other = node if edge < 0 else indices[place]
                slot = (other * GOLDEN & LOW) * slots >> 32
                while met[row, slot] >= 0 and met[row, slot] != other:
                    slot = slot + 1 if slot + 1 < slots else 0
                met[row, slot] = other
                chances[row, slot] += mass[row, column] / (degree + 1)
