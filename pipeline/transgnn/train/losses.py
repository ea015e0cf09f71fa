"""The loss of one step, as a sum of terms."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from transgnn.loader.batch import Batch
from transgnn.loader.devices import mixed_precision
from transgnn.loader.seeds import Seeds
from transgnn.models.model import Model

BYPASS_CONSISTENCY = 4 / 3  # times the layers', for a bypass that has two passes of its own


@dataclass(frozen=True)
class Outputs:
    """For each pass with its own dropout. The seeds without a label come last."""

    layers: list[tuple[Tensor, ...]]  # with `detach_last`, both without and with the last layer
    bypass: list[Tensor]
    labelled: int

    @property
    def views(self) -> list[Tensor]:
        return [made[0][self.labelled :] for made in self.layers]


class LossTerm(Protocol):
    def __call__(self, task: Any, outputs: Outputs, seeds: Seeds) -> Tensor:
        """Return a loss for each example, or for each seed without a label."""


def supervised(task: Any, outputs: Outputs, seeds: Seeds) -> Tensor:
    def loss(x: Tensor) -> Tensor:
        read = x[: outputs.labelled] if seeds.index is None else x.index_select(0, seeds.index)
        if seeds.types is not None:
            return task.related_loss(read, seeds.labels, seeds.types)
        return task.loss(read, seeds.labels)

    losses = torch.stack([loss(x) for made in outputs.layers for x in made])
    total = losses.sum(0) / len(outputs.layers)
    return sum((loss(x) / len(outputs.bypass) for x in outputs.bypass), total)


def consistency(task: Any, outputs: Outputs, seeds: Seeds) -> Tensor:
    return task.disagreement(*outputs.views)


def bypass_consistency(task: Any, outputs: Outputs, seeds: Seeds) -> Tensor:
    return BYPASS_CONSISTENCY * task.disagreement(*(x[outputs.labelled :] for x in outputs.bypass))


def imitation(task: Any, outputs: Outputs, seeds: Seeds) -> Tensor:
    return task.imitation(
        outputs.bypass[0][outputs.labelled :], torch.stack(outputs.views).detach()
    )


class Objective:
    def __init__(self, model: Model, weight: float, detach_last: bool) -> None:
        """`weight` is that of the terms on seeds without a label."""
        self.model, self.weight, self.detach_last = model, weight, detach_last
        self.passes, self.bypass_passes = 2 if weight else 1, 0
        self.unlabelled: list[LossTerm] = [consistency] if weight else []
        if bypass := model.encoder.bypass:
            self.bypass_passes = 1 if bypass.imitates else self.passes
            if weight:
                self.unlabelled.append(imitation if bypass.imitates else bypass_consistency)

    def __call__(self, batch: Batch) -> Tensor:
        model, seeds = self.model, batch.seeds
        assert seeds.labels is not None and seeds.weights is not None
        with mixed_precision(seeds.labels.device):
            outputs = Outputs(
                [
                    model.detached(batch) if self.detach_last else (model(batch),)
                    for _ in range(self.passes)
                ],
                [model.bypassed(batch) for _ in range(self.bypass_passes)],
                len(seeds.labels),
            )
        losses = supervised(model.task, outputs, seeds)
        if terms := [term(model.task, outputs, seeds) for term in self.unlabelled]:
            losses = torch.cat([losses, self.weight * sum(terms[1:], terms[0])])
        return (losses * seeds.weights).sum()
