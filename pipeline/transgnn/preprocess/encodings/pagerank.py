"""PageRank times the number of nodes, so that its mean is 1 on any graph."""

import numpy as np
from numpy import ndarray

from transgnn.config.memory import Memory
from transgnn.execution.executor import Executor
from transgnn.kernels.smoothing import neighbour_sum
from transgnn.preprocess.encodings.encoding import Encoding
from transgnn.preprocess.rounds import Arrays, Rounds
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

DAMPING = 0.85
TOLERANCE = 1e-6  # on the sum of all changes in a round
MAX_ROUNDS = 100  # 2 * DAMPING ** 100 is below the tolerance


class PageRank(Encoding):
    log_scale = True

    def make(self, memory: Memory, executor: Executor, folder: Folder) -> Facts:
        PowerIteration(self.graph, MAX_ROUNDS).store(executor, folder)
        return {}


class PowerIteration(Rounds):
    """A node's state is the `shares` of its rank that it sends along each edge. The sums are the
    rank of the nodes without such an edge, and the change in all ranks.
    """

    label = "pagerank"

    def first(self, nodes: range) -> Arrays:
        return _state(np.ones(len(nodes)), self._out_degree(nodes), 0)

    def following(self, last: Arrays, sums: ndarray, nodes: range) -> Arrays:
        every, out_degree = np.arange(nodes.start, nodes.stop), self._out_degree(nodes)
        received = neighbour_sum(self.sides[0], last["shares"], every)[:, 0]
        rank = DAMPING * (received + sums[0] / self.graph.num_nodes) + 1 - DAMPING
        return _state(rank, out_degree, np.abs(rank - _rank(last, out_degree, nodes)).sum())

    def is_settled(self, sums: ndarray) -> bool:
        return sums[1] / self.graph.num_nodes < TOLERANCE

    def results(self, last: Arrays, nodes: range) -> Arrays:
        return {"values": _rank(last, self._out_degree(nodes), nodes)[:, None].astype(np.float32)}

    def _out_degree(self, nodes: range) -> ndarray:
        starts, stops = self.sides[-1].bounds(nodes)
        return stops - starts


def _state(rank: ndarray, out_degree: ndarray, change: float) -> Arrays:
    sums = np.array([rank[out_degree == 0].sum(), change])
    return {"shares": (rank / np.maximum(out_degree, 1))[:, None], "sums": sums}


def _rank(last: Arrays, out_degree: ndarray, nodes: range) -> ndarray:
    return last["shares"][nodes.start : nodes.stop][:, 0] * np.maximum(out_degree, 1)
