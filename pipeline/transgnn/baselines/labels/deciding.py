"""Choose what is added to calibrated outputs before a class is predicted: its threshold."""

import numpy as np
import torch
from numpy import ndarray
from scipy import special

from transgnn.baselines.labels.targets import Targets
from transgnn.tasks.metrics import f1_scores
from transgnn.tasks.task import NodeTask

POWERS = np.linspace(0, 1.25, 26)  # of the prior, by which the chances are divided
LOGITS = np.linspace(0, 4, 17)


def chosen_offsets(task: NodeTask, targets: Targets, outputs: ndarray, labels: ndarray) -> ndarray:
    """Return those with the best F1. Of many classes without weights, the likeliest is taken."""
    if targets.kind == "number" or not len(labels):
        return np.zeros(1)
    if targets.kind == "flags":
        score, tried = "micro_f1", LOGITS[:, None]
    elif targets.width == 2 or task.settings.class_weights == "balanced":
        score, tried = "macro_f1", -POWERS[:, None] * np.log(targets.prior)
    else:
        return np.zeros(1)
    scores = [f1_scores(*task.counts(torch.from_numpy(outputs + x), labels))[score] for x in tried]
    # Neighbouring thresholds are nearly as good, so their mean is less a matter of chance.
    return tried[np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid").argmax()]


def given_offsets(threshold: float, targets: Targets, positive: int) -> ndarray:
    is_moved = np.arange(2) == positive if targets.kind == "class" else np.ones(1)
    return -special.logit(threshold) * is_moved


def threshold_of(offsets: ndarray, targets: Targets, positive: int) -> float | None:
    if targets.kind == "flags":
        return float(special.expit(-offsets[0]))
    if targets.width != 2:
        return None
    offsets = np.broadcast_to(offsets, 2)
    return float(special.expit(offsets[1 - positive] - offsets[positive]))
