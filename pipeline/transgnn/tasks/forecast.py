"""Whether a pair takes place: as the next event, or within a period. The output is its log odds."""

from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from transgnn.graph.events import HAPPENED_INSTEAD, PARTNER
from transgnn.tasks.metrics import ranking_scores
from transgnn.tasks.recommendation import ranking_gains
from transgnn.tasks.task import NodeTask


class Forecast(NodeTask):
    outputs, monitor, baseline = 1, "average_precision", "chance"

    def happened(self, labels: Any) -> Any:
        return labels % 2 == 1

    def are_fitted(self, labels: ndarray) -> ndarray:
        """Mark the examples that the simple methods, and the blend, learn from."""
        return labels != PARTNER

    def guess(self, labels: ndarray) -> ndarray:
        return np.zeros(1)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        truth = self.happened(labels).float()
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], truth, reduction="none")

    def metrics(self, outputs: Tensor, labels: ndarray) -> dict[str, float]:
        scores, truth = outputs[:, 0].numpy(), self.happened(labels)
        usual, past = labels != PARTNER, (labels == PARTNER) | (labels == HAPPENED_INSTEAD)
        harder = ranking_scores(scores[past], truth[past])
        return ranking_scores(scores[usual], truth[usual]) | {
            f"past_{x}": harder[x] for x in harder
        }

    def predictions(self, outputs: Tensor) -> dict[str, Any]:
        return {"score": outputs[:, 0].double().sigmoid().numpy()}


class Basket(Forecast):
    """A label is whether the user takes the item, the user's turn, and how many it takes in all."""

    @property
    def monitor(self) -> str:  # type: ignore[override]
        return f"ndcg@{self.settings.k}"

    def happened(self, labels: Any) -> Any:
        return labels[:, 0] > 0

    def are_fitted(self, labels: ndarray) -> ndarray:
        return np.ones(len(labels), bool)

    def turns(self, labels: ndarray) -> ndarray:
        return labels[:, 1]

    def metrics(self, outputs: Tensor, labels: ndarray) -> dict[str, float]:
        taken, users, counts = labels[np.lexsort((-outputs[:, 0].numpy(), labels[:, 1]))].T
        _, firsts, rows = np.unique(users, return_index=True, return_inverse=True)
        k, ranks = self.settings.k, np.arange(len(users)) - firsts[rows]
        hits = np.zeros((len(firsts), k), bool)
        hits[rows[ranks < k], ranks[ranks < k]] = taken[ranks < k]
        recall, ndcg = ranking_gains(hits, counts[firsts])
        return {f"recall@{k}": float(recall.mean()), f"ndcg@{k}": float(ndcg.mean())}
