"""What the tasks on edges share: an edge's ends are to have a higher cosine than negatives."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.tasks.task import Task

TINY = 1e-30


class EdgeTask(Task):
    def loss(self, outputs: Tensor, known: Tensor) -> Tensor:
        """`outputs` has unit rows: the edges' sources, their targets, then the shared negatives.

        `known` is [edges, negatives], true where that pair is known and so is no negative.
        """
        count, pool = known.shape
        sources, targets, negatives = outputs.split([count, count, pool])
        sources = sources / self.settings.temperature
        right = (sources * targets).sum(1)
        wrong = (sources @ negatives.T).masked_fill_(known, -torch.inf)
        if self.settings.loss == "bpr":
            pairs = (pool - known.sum(1)).clamp(min=1)
            return functional.softplus(wrong - right[:, None]).sum(1) / pairs
        # The temperature's floor bounds the scores, so no peak has to be taken off them.
        return functional.softplus((wrong.exp_().sum(1) + TINY).log() - right)

    def rank(
        self, graph: Graph, part: Split, embeddings: Tensor | None, quick: bool = False
    ) -> dict[str, float]:
        """Return the metrics on the held-out edges of `part`; if `quick`, on fewer of them.

        Without `embeddings`, they are the baseline's.
        The pairs are scored on the device that holds `embeddings`.
        """
        raise NotImplementedError


def at_most(count: int, of: np.ndarray) -> np.ndarray:
    """Return all of `of`, or the same random part of it each time, in order."""
    return of if len(of) <= count else of[some_of(count, len(of))]


def some_of(count: int, total: int) -> np.ndarray:
    """Like `at_most`, of the numbers below `total`."""
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(0).choice(total, count, replace=False))
