"""What the one training loop, and the export, need to know about a kind of example."""

from collections.abc import Sized
from typing import Any, Protocol

import torch
from numpy import ndarray
from torch import Tensor, nn

from transgnn.config.spec import RunSpec
from transgnn.execution.group import Group
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.loader.loader import Loader
from transgnn.loader.seeds import Seeds

Scores = dict[str, float]


class Epoch(Sized, Protocol):
    """It follows from the seed and its number alone, so a checkpoint need not hold it."""

    dropout_seeds: list[int]

    def inputs(self, step: int) -> tuple[Tensor, ...]:
        """Return all that sets a step apart from those of any epoch, in the same shapes."""

    def seeds(self, *inputs: Tensor) -> Seeds:
        """Where a GPU holds the graph, this does not wait for it, and so can be captured."""


class Predictor(Protocol):
    """A model in training, or a saved one. All workers must ask it together."""

    def outputs(self, nodes: ndarray) -> Tensor:
        """Return [ways, nodes, outputs]: the layers' and, in training, any bypass's."""

    def embeddings(self) -> Tensor:
        """Return every node's, exactly."""


class Level:
    unit: str  # what users call an example
    to_validate: str  # the cure where there is none for validation
    loader = ".loader.loader:Loader"

    def __init__(self, spec: RunSpec, graph: Graph) -> None:
        self.spec, self.graph = spec, graph.by_rows

    def count(self, part: Split) -> int:
        return self.graph.count(part, self.spec.seed)

    @property
    def epoch_size(self) -> int:
        return self.count(Split.TRAIN)

    def seeds(self, items: Tensor) -> Seeds:
        """Return those for examples that are only scored, whose draws are always the same."""
        return Seeds(items, torch.zeros((), dtype=torch.int64, device=items.device))

    def fit(self, task: Any) -> None:
        """Let the task adapt to the training examples."""

    def head(self, task: Any) -> nn.Module:
        """Return the map from embeddings to what the task's loss takes."""
        raise NotImplementedError

    def epoch(self, loader: Loader, number: int, group: Group) -> Epoch:
        raise NotImplementedError

    def validate(
        self, task: Any, model: Predictor, group: Group, mixes: tuple[float, ...]
    ) -> Scores:
        """Score an epoch, for no more than its cost. With a bypass, also choose one of `mixes`."""
        raise NotImplementedError

    def evaluate(self, task: Any, model: Predictor, part: Split) -> tuple[Scores, Scores]:
        """Return the model's scores, and those of the task's baseline."""
        raise NotImplementedError

    def exported(self, embeddings: ndarray, first: int, item_length: float) -> ndarray:
        """Return the embeddings of the nodes from `first` on, as users get them."""
        return embeddings
