"""Scores that more than one task reports."""

import numpy as np
from numpy import ndarray


def roc_auc(scores: ndarray, positive: ndarray) -> float | None:
    """Return the chance that a positive outscores a negative, ties counting half."""
    if positive.all() or not positive.any():
        return None
    negatives, found = np.sort(scores[~positive]), scores[positive]
    beaten = np.searchsorted(negatives, found, "left") + np.searchsorted(negatives, found, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def f1_scores(hits: ndarray, predicted: ndarray, actual: ndarray) -> dict[str, float]:
    """Take a count for each class. One that is neither predicted nor present is left out."""
    both = predicted + actual
    if not both.any():
        return {"micro_f1": 1.0, "macro_f1": 1.0}
    return {
        "micro_f1": float(2 * hits.sum() / both.sum()),
        "macro_f1": float((2 * hits[both > 0] / both[both > 0]).mean()),
    }
