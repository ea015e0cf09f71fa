"""Every node's hops to and from the largest hubs, which bound the hops between any two nodes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.store import Graph
from transgnn.kernels.at_hand import at_hand
from transgnn.preprocess.rounds import Arrays, Rounds, wide_shards
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

LANDMARKS = 16  # each has a bit of a uint16
FAR = 255


def make_landmarks(graph: Graph, max_hops: int, executor: Executor, folder: Folder) -> Facts:
    found = executor.map("preprocess", partial(_hubs, graph.by_rows), wide_shards(graph))
    largest = sorted(hub for _, hubs in found for hub in hubs)[:LANDMARKS]
    Searches(graph, max_hops, [node for _, node in largest]).store(executor, folder)
    return {}


def _hubs(graph: Graph, shard: range) -> list[tuple[int, int]]:
    """Return (minus the degree, node) for the first nodes in that order."""
    bounds = (side.bounds(shard) for side in (graph.incoming, graph.outgoing))
    lack = np.add(*(starts - stops for starts, stops in bounds))
    nodes = np.flatnonzero(lack <= np.partition(lack, rank := min(LANDMARKS, len(lack)) - 1)[rank])
    nodes = nodes[lack[nodes].argsort(kind="stable")[:LANDMARKS]]
    return [(int(lack[at]), shard[at]) for at in nodes]


@dataclass(frozen=True)
class Searches(Rounds):
    """All searches take a level together. For each side of the edges, a node has a bit for each
    landmark that it has `met`, and those bits as they were in the `earlier` rounds.
    """

    label = "landmarks"

    landmarks: list[int]

    def first(self, nodes: range) -> Arrays:
        met, earlier = np.zeros((len(nodes), 1), "<u2"), np.empty((len(nodes), 0), "<u2")
        for bit, node in enumerate(self.landmarks):
            if node in nodes:
                met[node - nodes.start] = 1 << bit
        state: dict[str, np.ndarray] = {"sums": np.ones(1)}
        for side in range(len(self.sides)):
            state |= {f"met{side}": met, f"earlier{side}": earlier}
        return state

    def following(self, last: Arrays, sums: ndarray, nodes: range) -> Arrays:
        state, every = {"sums": np.zeros(1)}, np.arange(nodes.start, nodes.stop)
        for side, edges in enumerate(self.sides):
            earlier = state[f"earlier{side}"] = _so_far(last, side, nodes)
            met = state[f"met{side}"] = earlier[:, -1:].copy()
            for part, near, rows, bits in at_hand(edges, last[f"met{side}"], every):
                inputs = (near.ptr, near.indices, rows, bits)
                in_parallel(_meet, len(rows), len(near.indices) * 4, inputs, [met[part]])
            state["sums"] += (met != earlier[:, -1:]).any()
        return state

    def is_settled(self, sums: ndarray) -> bool:
        return not sums[0]

    def results(self, last: Arrays, nodes: range) -> Arrays:
        tables = []
        for side in range(len(self.sides)):
            hops = np.zeros((len(nodes), LANDMARKS), np.uint8)
            for met in _so_far(last, side, nodes).T:
                is_far = np.unpackbits((~met).view(np.uint8), bitorder="little").reshape(hops.shape)
                hops += is_far
            tables.append(np.maximum(hops, is_far * np.uint8(FAR))[:, : len(self.landmarks)])
        return {"from": tables[0], "to": tables[-1]}


def _so_far(last: Arrays, side: int, nodes: range) -> ndarray:
    return np.hstack([last[f"{x}{side}"][nodes.start : nodes.stop] for x in ("earlier", "met")])


@kernel
def _meet(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    nodes: ndarray,
    bits: ndarray,
    met: ndarray,
) -> None:
    for row in range(start, stop):
        found = met[row, 0]
        for e in range(np.uint64(ptr[nodes[row]]), np.uint64(ptr[nodes[row] + 1])):
            found |= bits[np.uint32(indices[e]), 0]
        met[row, 0] = found
