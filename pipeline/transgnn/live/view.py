"""A run's answers for its graph with a delta. What one view has, no other sees."""

from typing import Any, Protocol

from numpy import ndarray

from transgnn.graph.features import Features
from transgnn.live.delta import Delta
from transgnn.live.names import Names


class View(Protocol):
    names: Names

    @property
    def moved(self) -> ndarray:
        """The nodes whose states are not those of the first run, in order."""

    def states(self, nodes: ndarray) -> ndarray:
        """Return their embeddings as the model gives them."""

    def outputs(self, nodes: ndarray) -> ndarray:
        """Return the final outputs of a task with labels on nodes."""


class Engine(Protocol):
    @property
    def stored(self) -> View:
        """Without a delta."""

    @property
    def task(self) -> Any: ...

    def features(self, nodes: ndarray) -> Features: ...

    def view(self, delta: Delta, asked: ndarray) -> View:
        """It is right for the nodes `asked` and for new ones."""

    def surroundings(self, node: int, most: int) -> tuple[ndarray, ndarray]:
        """Return up to `most` of the neighbours that it reads, and its samples."""
