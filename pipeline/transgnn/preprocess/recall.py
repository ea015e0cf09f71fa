"""The true best keys of some random nodes, and the share of them that a search finds."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import MAX_SHARD, fill, ranges
from transgnn.kernels.rescore import keep_best
from transgnn.kernels.rows import CHUNK_VALUES
from transgnn.preprocess.index import by_blas, exact_candidates
from transgnn.preprocess.space import Space
from transgnn.storage.spread import spread

MOST_ROWS = 2000
PAIRS = 2**28  # of a measured node and a key: beyond so many, fewer nodes are measured
MISSES = 50  # but so many that their top k's together miss this many times k
MOST_TASKS = 64


def recall_by_row(scores: ndarray, true_scores: ndarray) -> ndarray:
    """Return the share of each true top k that was found. A tie with the k-th best counts."""
    present = np.isfinite(true_scores)
    last = np.where(present, true_scores, np.finfo(np.float32).max).min(1, keepdims=True)
    hits = (scores >= last - 1e-6 * np.abs(last)).sum(1)
    return np.where(present.any(1), hits / np.maximum(present.sum(1), 1), 1.0)


def surely(recall: ndarray) -> float:
    """Spare two standard errors, so that the rows not measured meet a target too."""
    return recall.mean() - 2 * recall.std() / math.sqrt(len(recall))


def measured_nodes(space: Space, most: int = MOST_ROWS) -> ndarray:
    rows = min(most, MOST_ROWS, max(8 * CHUNK_VALUES // space.keys.shape[1], 100))
    return space.drawn(rows, seed=1) + space.span.start


@dataclass(frozen=True)
class Truth:
    nodes: ndarray
    queries: ndarray
    best: ndarray  # the top k, and as many again
    scores: ndarray  # of the top k

    @staticmethod
    def find(space: Space, executor: Executor) -> None:
        """Each task searches a range of the keys."""
        size = max(MAX_SHARD, -(-len(space.span) // MOST_TASKS))
        work, names = partial(_best_within, space), ["best", "scores"]
        every = ranges(range(len(space.span)), size)
        fill(executor, "preprocess", "exact sample", work, every, space.folder, names)

    @staticmethod
    def read(space: Space) -> "Truth":
        nodes, k = _nodes(space), space.settings.count
        found = (np.hstack(spread(space.folder, name)[:]) for name in ("best", "scores"))
        best, scores = keep_best(nodes, next(found), next(found), 2 * k)
        return Truth(nodes, space.queries(nodes), best, scores[:, :k])


def _nodes(space: Space) -> ndarray:
    least = MISSES / max(1 - space.settings.recall, 1 / MOST_ROWS)
    return measured_nodes(space, max(PAIRS // len(space.span), round(least), 500))


@by_blas()
def _best_within(space: Space, rows: range) -> dict[str, ndarray]:
    nodes, span, count = _nodes(space), space.span[rows.start : rows.stop], 2 * space.settings.count
    queries = space.queries(nodes)
    found = exact_candidates(space.keys.within(span), queries, count + 1)
    best, scores = space.best(nodes, queries, np.where(found < 0, -1, found + span.start), count)
    return {"best": best[None], "scores": scores[None]}
