"""What the simple methods for labels have in common."""

from dataclasses import dataclass

from numpy import ndarray

from transgnn.baselines.labels.excerpt import Excerpt
from transgnn.baselines.labels.targets import Targets
from transgnn.graph.examples import Examples
from transgnn.graph.store import GraphFacts

Fitted = dict[str, ndarray]  # all that a method has learned


@dataclass(frozen=True)
class Setting:
    """Nodes are named by their places in `part`."""

    part: Excerpt
    known: ndarray  # the training labels, in a row for each of its nodes
    targets: Targets
    facts: GraphFacts


class Method:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.part, self.targets = setting, setting.part, setting.targets

    def fit(self, train: Examples, val: Examples) -> Fitted | None:
        """Return None where the method does not suit the graph."""
        return {}

    def outputs(self, fitted: Fitted, nodes: ndarray) -> ndarray:
        raise NotImplementedError
