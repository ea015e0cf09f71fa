"""A number for each node."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from transgnn.config.spec import TaskSpec
from transgnn.graph.store import GraphFacts
from transgnn.tasks.task import NodeTask

SMOOTH = 0.02  # of the labels' spread: smaller misses count as squares, also under `mae`


class Regression(NodeTask):
    """The model predicts the standardised label, so its unit changes nothing."""

    mean: Tensor
    spread: Tensor
    outputs, baseline = 1, "mean"

    def __init__(self, settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__(settings, facts)
        self.log_scale, self.is_absolute = settings.log_scale, settings.monitor == "mae"
        self.monitor = "d2_absolute" if self.is_absolute else "r2"
        self.register_buffer("mean", torch.zeros((), dtype=torch.float64))
        self.register_buffer("spread", torch.ones((), dtype=torch.float64))

    def fit(self, labels: np.ndarray, balanced: bool) -> None:
        labels = np.log1p(labels) if self.log_scale else labels
        self.mean.fill_(labels.mean())
        self.spread.fill_(labels.std() or 1.0)

    def guess(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        labels = labels.log1p() if self.log_scale else labels
        squares = (outputs[:, 0] - ((labels - self.mean) / self.spread).float()).square()
        return (squares + SMOOTH**2).sqrt() if self.is_absolute else squares

    def disagreement(self, one: Tensor, other: Tensor) -> Tensor:
        return (one - other).square()[:, 0] / 4

    def _values(self, outputs: Tensor) -> np.ndarray:
        return outputs[:, 0].double().numpy() * float(self.spread) + float(self.mean)

    def metrics(self, outputs: Tensor, labels: np.ndarray) -> dict[str, float]:
        labels = np.log1p(labels) if self.log_scale else labels
        misses = np.abs(self._values(outputs) - labels)
        error = float(np.square(misses).mean())
        explained = {"r2": 1 - error / float(labels.var())} if labels.var() else {}
        if self.is_absolute and explained:  # as r2 is to the mean, this is to the median
            usual = np.abs(labels - np.median(labels)).mean()
            explained["d2_absolute"] = float(1 - misses.mean() / usual)
        return {"rmse": error**0.5, "mae": float(misses.mean())} | explained

    def predictions(self, outputs: Tensor) -> dict[str, Any]:
        values = np.expm1(self._values(outputs)) if self.log_scale else self._values(outputs)
        return {"prediction": values, "score": pa.nulls(len(outputs), pa.float32())}
