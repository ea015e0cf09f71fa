"""Classes, flags and numbers in one form, so that each method serves all three."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import special

from transgnn.config.spec import TaskSpec
from transgnn.graph.split import is_labelled
from transgnn.graph.store import GraphFacts
from transgnn.tasks.regression import SMOOTH

LEAST = 1e-4  # of the chances that a method may give


@dataclass(frozen=True)
class Targets:
    """A label is a row of *chances*: one-hot, flags, or a standardised number.

    *Outputs* are what a model's head gives: the logits of the chances, or that number.
    """

    kind: str  # `TaskEntry.labels`
    prior: list[float]  # the training nodes' mean chances
    log_scale: bool = False
    mean: float = 0.0
    spread: float = 1.0
    is_absolute: bool = False  # a number's median is wanted

    @staticmethod
    def of(task: TaskSpec, facts: GraphFacts, labels: ndarray) -> "Targets":
        if task.entry.labels == "number":
            values = np.log1p(labels) if task.log_scale else labels
            scale = float(values.mean()), float(values.std()) or 1.0
            return Targets("number", [0.0], task.log_scale, *scale, task.monitor == "mae")
        counts = (
            labels.sum(0) if labels.ndim == 2 else np.bincount(labels, None, len(facts.classes))
        )
        return Targets(str(task.entry.labels), ((counts + 0.5) / (len(labels) + 1)).tolist())

    @property
    def width(self) -> int:
        return len(self.prior)

    def rows(self, labels: ndarray) -> ndarray:
        """Return the chances, and zeros where there is no label."""
        if self.kind == "number":
            values = np.log1p(labels) if self.log_scale else labels
            return np.nan_to_num((values[:, None] - self.mean) / self.spread).astype(np.float32)
        found = labels > 0 if self.kind == "flags" else labels[:, None] == np.arange(self.width)
        return found.astype(np.float32)

    def with_mass(self, labels: ndarray) -> ndarray:
        """Return `rows` and a last column that is 1 for a label, so that sums can be averaged."""
        return np.column_stack([self.rows(labels), is_labelled(labels)])

    def outputs(self, chances: ndarray) -> ndarray:
        if self.kind == "number":
            return chances
        chances = chances.clip(LEAST, 1 - LEAST)
        return np.log(chances if self.kind == "class" else chances / (1 - chances))

    def chances(self, outputs: ndarray) -> ndarray:
        if self.kind == "number":
            return outputs
        return special.softmax(outputs, 1) if self.kind == "class" else special.expit(outputs)

    def misfit(self, outputs: ndarray, rows: ndarray) -> tuple[float, ndarray]:
        """Return the negative log likelihood of all `rows`, and its gradient."""
        if self.is_absolute:  # with the scale that suits the misses best
            misses = np.sqrt(np.square(outputs - rows) + SMOOTH**2)
            return len(rows) * float(np.log(misses.mean())), (
                outputs - rows
            ) / misses / misses.mean()
        if self.kind == "number":  # with the variance that suits the misses best
            variance = np.square(outputs - rows).mean() + 1e-12
            return len(rows) * float(np.log(variance)) / 2, (outputs - rows) / variance
        if self.kind == "flags":
            totals, chances = np.logaddexp(0, outputs), special.expit(outputs)
        else:
            chances = np.exp(outputs - (peak := outputs.max(1, keepdims=True)))
            chances /= (sums := chances.sum(1, keepdims=True))
            totals = np.log(sums) + peak
        return float(totals.sum(dtype=float) - (outputs * rows).sum(dtype=float)), chances - rows
