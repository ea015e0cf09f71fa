"""Features for a graph that has none: random vectors smoothed over the edges, and the degree.

Nodes whose neighbourhoods overlap get similar vectors.
"""

from functools import partial

import numpy as np
from scipy import special

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.store import Graph
from transgnn.kernels.draw import GOLDEN, mix
from transgnn.preprocess.smoothing import smoothed
from transgnn.preprocess.space import unit_rows
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder

WIDTH = 128
ROUNDS = 3


def make_structural(graph: Graph, executor: Executor, folder: Folder) -> Facts:
    last = None
    for step in range(ROUNDS + 1):
        into = folder if step == ROUNDS else folder / SCRATCH / str(step)
        work = partial(_smooth, graph, last, step == ROUNDS) if last else partial(_noise, graph)
        fill(executor, "preprocess", "structural features", work, graph.num_nodes, into)
        last = into
    return {}


def _noise(graph: Graph, shard: range) -> dict[str, np.ndarray]:
    """A node's noise follows from its id, so a saved model finds it again in a grown graph."""
    low, high = (
        graph.folder.array("hashes")[shard.start : shard.stop].view(np.uint32).reshape(-1, 2).T
    )
    steps = np.arange(WIDTH - 1, dtype=np.uint32) * np.uint32(GOLDEN)
    bits = mix(mix(low[:, None] + steps) ^ high[:, None])
    return {"features": special.ndtri((bits + 0.5) / 2**32).astype(np.float32)}


def _smooth(graph: Graph, last: Folder, final: bool, shard: range) -> dict[str, np.ndarray]:
    nodes, ptr = np.arange(shard.start, shard.stop), graph.incoming.ptr
    x = unit_rows(smoothed(graph.incoming, last.array("features"), nodes, mean=False))
    if final:
        typical = np.log1p(graph.facts.num_edges / graph.num_nodes)
        degree = np.log1p(ptr[nodes + 1] - ptr[nodes]) - typical
        x = np.column_stack([x * np.sqrt(WIDTH), degree]).astype(np.float32)
    return {"features": x}
