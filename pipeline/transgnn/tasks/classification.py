"""One class for each node."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from transgnn.config.spec import TaskSpec
from transgnn.graph.store import Graph, GraphFacts
from transgnn.tasks.metrics import f1_scores, ranking_scores
from transgnn.tasks.task import NodeTask

SHARPENING = 2  # the power to which the mean prediction is raised to make the common target


class Classification(NodeTask):
    weights: Tensor

    def __init__(self, settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__(settings, facts)
        self.outputs = len(facts.classes)
        self._about = settings.positive  # the class whose average precision is measured
        self.register_buffer("weights", torch.ones(self.outputs))

    def fit(self, labels: np.ndarray, balanced: bool) -> None:
        counts = np.bincount(labels, minlength=self.outputs)
        if self.monitor == "average_precision":  # `task.positive` must not change the model
            self._about = int(counts.argmin())
        if balanced:
            weights = len(labels) / np.count_nonzero(counts) / np.maximum(counts, 1)
            self.weights.copy_(torch.from_numpy(weights))

    @property
    def monitor(self) -> str:  # type: ignore[override]
        if self.outputs == 2:
            return "roc_auc" if self.settings.monitor == "usual" else self.settings.monitor
        return "macro_f1" if self.settings.class_weights == "balanced" else "accuracy"

    def guess(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=self.outputs)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, labels.long(), self.weights, reduction="none")

    def disagreement(self, one: Tensor, other: Tensor) -> Tensor:
        """The consistency loss of GRAND (Feng et al. 2020)."""
        views = torch.stack([one, other]).softmax(2)
        return (views - _sharpened(views.detach())).square().sum(2).mean(0)

    def imitation(self, outputs: Tensor, views: Tensor) -> Tensor:
        return 2 * functional.cross_entropy(outputs, _sharpened(views.softmax(2)), reduction="none")

    def counts(self, outputs: Tensor, labels: np.ndarray) -> list[np.ndarray]:
        predicted = (outputs + self.offsets).argmax(1).numpy()
        parts = (labels[predicted == labels], predicted, labels)
        return [np.bincount(part, minlength=self.outputs) for part in parts]

    def metrics(self, outputs: Tensor, labels: np.ndarray) -> dict[str, float]:
        counts = self.counts(outputs, labels)
        found = {"accuracy": float(counts[0].sum() / len(labels))} | f1_scores(*counts)
        if self.outputs == 2:
            odds = outputs[:, self._about] - outputs[:, 1 - self._about]
            found |= ranking_scores(odds.numpy(), labels == self._about)
        return found

    def settle(self, graph: Graph, embeddings: Tensor) -> dict[str, Any]:
        return {"positive": self.facts.classes[self.settings.positive]} if self.outputs == 2 else {}

    def predictions(self, outputs: Tensor) -> dict[str, Any]:
        chances, predicted = outputs.softmax(1), (outputs + self.offsets).argmax(1)
        score = chances.gather(1, predicted[:, None])[:, 0]
        found = {
            "prediction": self.facts.class_values().take(predicted.numpy()),
            "score": score.numpy(),
        }
        if self.outputs == 2:
            found["probability"] = chances[:, self.settings.positive].contiguous().numpy()
        return found


def _sharpened(views: Tensor) -> Tensor:
    return functional.normalize(views.mean(0) ** SHARPENING, p=1, dim=1)
