"""What one worker learns from in one step."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Lesson:
    seeds: Tensor  # int32: the nodes whose outputs the loss reads
    key: Tensor  # for the loader
    answers: Tensor  # as the task's loss takes them
    weights: Tensor  # of each loss; over all workers, each part of a step adds up to 1
    dropout_seed: int
    rows: Tensor | None = None  # of the seeds, in the loss's order; by default the first ones
    hidden: Tensor | None = None  # the edges that the step predicts, for the loader to leave out


class Epoch(Sized, Protocol):
    """It follows from the seed and its number alone, so a checkpoint need not hold it."""

    def __getitem__(self, step: int) -> Lesson: ...
