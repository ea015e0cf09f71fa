"""Random vectors smoothed over the edges: nodes whose neighbourhoods overlap get similar ones.

They are the `community` encoding and, with the degree, the features of a graph that has none.
"""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.features import dense
from transgnn.graph.store import Graph
from transgnn.kernels.hashing import GOLDEN, mix
from transgnn.kernels.rows import unit_rows
from transgnn.kernels.smoothing import smoothed
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

Arrays = dict[str, np.ndarray]

WIDTH = 128
ROUNDS = 3


def make_structural(graph: Graph, executor: Executor, folder: Folder) -> Facts:
    return smoothed_noise(graph, executor, folder, "structural features", WIDTH - 1, _with_degree)


def smoothed_noise(
    graph: Graph,
    executor: Executor,
    folder: Folder,
    label: str,
    width: int,
    last_round: Callable[[Graph, Folder, range], Arrays] | None = None,
) -> Facts:
    graph = graph.by_rows
    places = [*(folder / SCRATCH / str(step) for step in range(ROUNDS)), folder]
    fill(executor, "preprocess", label, partial(_noise, graph, width), graph.num_nodes, places[0])
    for last, into in itertools.pairwise(places):
        work = partial((into is folder and last_round) or _smooth, graph, last)
        fill(executor, "preprocess", label, work, graph.num_nodes, into)
        last.remove_array("values")
    return {}


def _noise(graph: Graph, width: int, shard: range) -> Arrays:
    return {"values": noise(graph.array("hashes")[shard.start : shard.stop], width)}


def noise(hashes: np.ndarray, width: int) -> np.ndarray:
    """A node's noise follows from its id, so a saved model finds it again in a grown graph."""
    low, high = hashes.view(np.uint32).reshape(-1, 2).T
    steps = np.arange(width, dtype=np.uint32) * np.uint32(GOLDEN)
    bits = mix(mix(low[:, None] + steps) ^ high[:, None])
    return special.ndtri((bits + 0.5) / 2**32).astype(np.float32)


def _smooth(graph: Graph, last: Folder, shard: range) -> Arrays:
    nodes, x = np.arange(shard.start, shard.stop), spread(last, "values")
    return {"values": unit_rows(smoothed(graph.incoming, x, nodes, mean=False))}


def _with_degree(graph: Graph, last: Folder, shard: range) -> Arrays:
    x = _smooth(graph, last, shard)["values"] * np.sqrt(WIDTH)
    typical = np.log1p(graph.facts.num_edges / graph.num_nodes)
    degree = np.log1p(np.diff(graph.incoming.ptr[shard.start : shard.stop + 1])) - typical
    parts = [x, degree]
    if graph.facts.num_features:
        parts.insert(0, dense(graph.features[np.arange(shard.start, shard.stop)]))
    return {"features": np.column_stack(parts).astype(np.float32)}
