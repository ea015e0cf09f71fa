"""What the one training loop needs to know about a kind of task."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from transgnn.config.spec import TaskSpec
from transgnn.graph.store import Graph, GraphFacts


class Task(nn.Module):
    monitor: str  # the validation metric that compares epochs and trials; higher is better
    baseline: str  # the name of the simple method that its scores stand beside

    def __init__(self, settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__()
        self.settings, self.facts = settings, facts

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return a loss for each of the nodes or edges that `labels` has a row for."""
        raise NotImplementedError

    def settle(self, graph: Graph, embeddings: Tensor) -> dict[str, Any]:
        """Return the settings that the scores depend on; choose any that waits for the model."""
        return {}


class NodeTask(Task):
    """Whatever `fit` learns from the labels is a buffer, and so is saved with the model."""

    outputs: int  # of the model's head
    baseline = "majority"  # what `guess` is called
    offsets: Tensor | float = 0.0  # added to the outputs before classes are predicted

    def fit(self, labels: np.ndarray, balanced: bool) -> None:
        """Adapt to the training labels."""

    def guess(self, labels: np.ndarray) -> np.ndarray:
        """Return the best outputs for any node, knowing only the training labels."""
        raise NotImplementedError

    def disagreement(self, one: Tensor, other: Tensor) -> Tensor:
        """Return, for each node, a loss that draws two noisy outputs together."""
        raise NotImplementedError

    def imitation(self, outputs: Tensor, views: Tensor) -> Tensor:
        """Return, for each node, a loss that draws `outputs` to [views, nodes, outputs]."""
        return self.disagreement(outputs, views.mean(0))

    def metrics(self, outputs: Tensor, labels: np.ndarray) -> dict[str, float]:
        raise NotImplementedError

    def turns(self, labels: np.ndarray) -> np.ndarray:
        """Return each example's turn in a deal into like groups. Equal turns stay together."""
        return np.argsort(labels if labels.ndim == 1 else labels.sum(1), kind="stable").argsort()

    def counts(self, outputs: Tensor, labels: np.ndarray) -> list[np.ndarray]:
        """Return for each class, if there are any, how often it is hit, predicted and present."""
        return []

    def predictions(self, outputs: Tensor) -> dict[str, Any]:
        """Return the columns `prediction`, in the user's own values, `score`, and any others."""
        raise NotImplementedError
