"""Any number of classes for each node."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from transgnn.config.spec import TaskSpec
from transgnn.graph.store import GraphFacts
from transgnn.tasks.metrics import f1_scores, roc_auc
from transgnn.tasks.task import NodeTask


class Multilabel(NodeTask):
    """A class is predicted where its probability is above the threshold."""

    positive_weights: Tensor
    # F1 stays at 0 until some probability passes a half, which would stop training too early.
    monitor = "roc_auc"

    def __init__(self, settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__(settings, facts)
        self.outputs = len(facts.classes)
        self.register_buffer("positive_weights", torch.ones(self.outputs))

    def fit(self, labels: np.ndarray, balanced: bool) -> None:
        if balanced:
            positives = labels.sum(0, dtype=np.int64)
            weights = np.maximum(len(labels) - positives, 1) / np.maximum(positives, 1)
            self.positive_weights.copy_(torch.from_numpy(weights))

    def guess(self, labels: np.ndarray) -> np.ndarray:
        return labels.mean(0) - 0.5

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            outputs, labels.float(), pos_weight=self.positive_weights, reduction="none"
        ).mean(1)

    def disagreement(self, one: Tensor, other: Tensor) -> Tensor:
        return (one.sigmoid() - other.sigmoid()).square().mean(1)

    def counts(self, outputs: Tensor, labels: np.ndarray) -> list[np.ndarray]:
        predicted, actual = (outputs + self.offsets > 0).numpy(), labels == 1
        return [(predicted & actual).sum(0), predicted.sum(0), actual.sum(0)]

    def metrics(self, outputs: Tensor, labels: np.ndarray) -> dict[str, float]:
        scores, actual = outputs.numpy(), labels == 1
        found = f1_scores(*self.counts(outputs, labels))
        areas = [area for area in map(roc_auc, scores.T, actual.T) if area is not None]
        return found | ({"roc_auc": float(np.mean(areas))} if areas else {})

    def predictions(self, outputs: Tensor) -> dict[str, Any]:
        chosen = (outputs + self.offsets > 0).numpy()
        ends = pa.array(np.concatenate([[0], chosen.sum(1).cumsum()]), pa.int32())
        return {
            "prediction": pa.ListArray.from_arrays(
                ends, self.facts.class_values().take(chosen.nonzero()[1])
            ),
            "score": pa.ListArray.from_arrays(ends, outputs.sigmoid().numpy()[chosen]),
        }
