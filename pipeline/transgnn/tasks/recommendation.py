"""Rank every item for each user, apart from those that the user is known to have."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.config.spec import TaskSpec
from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.graph.store import Adjacency, Graph, GraphFacts
from transgnn.kernels.ranking import States, best
from transgnn.tasks.edges import EdgeTask, at_most

MAX_PAIRS, QUICK_PAIRS = 2**35, 2**29  # of a user and an item that are scored
MIN_USERS = 2**11  # ranked for, however many items there are
ITEM_LENGTHS = (0.0, 0.15, 0.3, 0.5, 1.0)
USERS_AT_ONCE, ITEMS_AT_ONCE = 2**9, 2**13


class Recommendation(EdgeTask):
    baseline = "popularity"

    def __init__(self, settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__(settings, facts)
        self.item_length = settings.item_length or 0.0

    def settle(self, graph: Graph, embeddings: Tensor) -> dict[str, float]:
        """A popular item's state grows long, which its cosine with a user cannot show."""
        if self.settings.item_length is None:
            scores = {}
            for power in ITEM_LENGTHS:
                self.item_length = power
                scores[power] = self.rank(graph, Split.VAL, embeddings, True).get(self.monitor, 0)
            self.item_length = max(scores, key=scores.__getitem__)
        return {"item_length": self.item_length}

    @property
    def monitor(self) -> str:  # type: ignore[override]
        return f"recall@{self.settings.k}"

    def rank(
        self, graph: Graph, part: Split, embeddings: Tensor | None, quick: bool = False
    ) -> dict[str, float]:
        edges, k = graph.held_out(part), self.settings.k
        most = (QUICK_PAIRS if quick else MAX_PAIRS) // len(graph.ends[1])
        users = at_most(max(most, MIN_USERS), np.unique(edges[:, 0]))
        if not len(users):
            return {}
        also_seen = graph.held_out(Split.VAL)[: None if part == Split.TEST else 0]
        edges, also_seen = (
            np.asfortranarray(edges),
            np.asfortranarray(also_seen),
        )  # to search them
        recall, ndcg, states = 0.0, 0.0, None if embeddings is None else States(embeddings)
        for chunk in ranges(range(len(users)), USERS_AT_ONCE):
            some = users[chunk]
            found = best_items(graph, states, self.item_length, some, k, also_seen)
            row, item = _pairs_of(edges, some)
            keys = (np.arange(len(some))[:, None] << 32) + found
            gains = ranking_gains(np.isin(keys, (row << 32) + item), np.bincount(row))
            recall, ndcg = recall + gains[0].sum(), ndcg + gains[1].sum()
        return {f"recall@{k}": float(recall / len(users)), f"ndcg@{k}": float(ndcg / len(users))}


def ranking_gains(hits: ndarray, counts: ndarray) -> tuple[ndarray, ndarray]:
    """Return each user's recall and NDCG, from [users, k] and their numbers of held-out items."""
    gains = 1 / np.log2(np.arange(k := hits.shape[1]) + 2)
    return hits.sum(1) / counts, hits @ gains / gains.cumsum()[counts.clip(max=k) - 1]


def best_items(
    graph: Graph,
    states: States | None,
    power: float,
    users: ndarray,
    k: int,
    also_seen: ndarray,
) -> ndarray:
    """Return [users, k] unseen items, by their scores or popularity; ties go by id, -1 pads."""
    known = graph.incoming.rows(users)
    seen = [
        (np.arange(len(users)).repeat(known.degree()), known.indices),
        _pairs_of(also_seen, users),
    ]
    device = torch.device("cpu") if states is None else states.rows.device
    row, item = (torch.from_numpy(np.concatenate(x)).to(device) for x in zip(*seen, strict=True))
    asked = torch.tensor(users, device=device)
    queries = asked if states is None else states.rows[asked].float()
    found = asked.new_empty(len(users), 0, dtype=torch.int32)
    top = torch.empty_like(found, dtype=torch.float32)
    for items in ranges(graph.ends[1], ITEMS_AT_ONCE):
        span = slice(items.start, items.stop)
        if states is None:
            degree = np.diff(graph.incoming.ptr[items.start : items.stop + 1])
            scores = torch.tensor(degree, dtype=torch.float32).repeat(len(users), 1)
        else:  # a user's own length changes no order
            some = States(states.rows[span])
            scores = queries @ (some.rows.float() * some.lengths[:, None] ** (power - 1)).T
        # The column after the last takes the seen items of other chunks.
        scores = torch.cat([top, scores, scores[:, :1]], 1)
        is_here = (item >= items.start) & (item < items.stop)
        scores[row, torch.where(is_here, top.shape[1] + item - items.start, -1)] = -torch.inf
        numbers = torch.arange(items.start, items.stop + 1, dtype=torch.int32, device=device)
        numbers[-1] = -1
        numbers = torch.cat([found, numbers.expand(len(users), -1)], 1)
        found, top = best(asked, numbers, scores, k, distinct=True)
    return found.cpu().numpy()


def _pairs_of(edges: ndarray, users: ndarray) -> tuple[ndarray, ndarray]:
    """Return the position in `users` and the item of each of their edges."""
    rows = Adjacency.of_pairs(edges, users)
    return np.arange(len(users)).repeat(rows.degree()), rows.indices
