"""Several label columns at once. Each has a task of its own, and a part of the outputs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from transgnn.config.spec import TaskSpec
from transgnn.graph.events import LabelColumn, label_column
from transgnn.graph.split import is_labelled
from transgnn.graph.store import GraphFacts
from transgnn.tasks.task import NodeTask


class Part(NamedTuple):
    task: NodeTask
    outputs: slice
    at: int
    column: LabelColumn | None  # None where it is the only one

    def labels(self, labels: np.ndarray) -> np.ndarray:
        return label_column(labels, self.at, self.column) if self.column else labels


def parts_of(task: NodeTask) -> list[Part]:
    return task.parts if isinstance(task, Several) else [Part(task, slice(None), 0, None)]


def joined(parts: list[Part], scores: list[dict[str, float]]) -> dict[str, float]:
    """Return each column's scores as `COLUMN.score`, after the mean of those that are monitored."""
    if not parts[0].column:
        return scores[0]
    pairs = [(x, own) for x, own in zip(parts, scores, strict=True) if x.task.monitor in own]
    found = (
        {Several.monitor: float(np.mean([own[x.task.monitor] for x, own in pairs]))}
        if pairs
        else {}
    )
    return found | {
        f"{x.column.name}.{name}": value
        for x, own in zip(parts, scores, strict=True)
        for name, value in own.items()
        if x.column
    }


class Several(NodeTask):
    monitor = "mean_score"

    def __init__(self, form: type[NodeTask], settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__(settings, facts)
        assert facts.events
        self.parts, self.outputs, self.baseline = list[Part](), 0, form.baseline
        for at, column in enumerate(facts.events.labels):
            own = facts.model_copy(update=column.model_dump(include={"classes", "label_type"}))
            task, start = form(replace(settings, positive=column.rarer), own), self.outputs
            self.outputs += task.outputs
            self.parts.append(Part(task, slice(start, self.outputs), at, column))
        self.tasks = nn.ModuleList(part.task for part in self.parts)

    def _known(self, labels: np.ndarray) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Yield each part, with its labels and the rows that have one."""
        offsets = torch.as_tensor(self.offsets).expand(self.outputs)
        for part in self.parts:
            part.task.offsets, own = offsets[part.outputs], part.labels(labels)
            yield part, own[is_labelled(own)], is_labelled(own)

    def fit(self, labels: np.ndarray, balanced: bool) -> None:
        for part, own, _ in self._known(labels):
            if len(own):
                part.task.fit(own, balanced)

    def guess(self, labels: np.ndarray) -> np.ndarray:
        return np.concatenate([part.task.guess(own) for part, own, _ in self._known(labels)])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        given = labels.nan_to_num(0)
        losses = [x.task.loss(outputs[:, x.outputs], given[:, x.at]) for x in self.parts]
        return (torch.stack(losses, 1) * ~labels.isnan()).mean(1)

    def metrics(self, outputs: Tensor, labels: np.ndarray) -> dict[str, float]:
        scores = [
            part.task.metrics(outputs[rows, part.outputs], own) if len(own) else {}
            for part, own, rows in self._known(labels)
        ]
        return joined(self.parts, scores)

    def predictions(self, outputs: Tensor) -> dict[str, Any]:
        return {
            f"{part.column.name}_{name}": values
            for part, _, _ in self._known(np.empty((0, len(self.parts))))
            for name, values in part.task.predictions(outputs[:, part.outputs]).items()
            if part.column
        }
