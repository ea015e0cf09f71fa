"""Scores that more than one task reports."""

from typing import Any

import numpy as np
from numpy import ndarray


def ranking_scores(scores: ndarray, positive: ndarray) -> dict[str, float]:
    """Return nothing unless there are positives and negatives.

    ROC AUC is the chance that a positive outscores a negative, ties counting half. Average
    precision is the mean, over the positives, of their share of all that scores at least as high.
    """
    if positive.all() or not positive.any():
        return {}
    negatives, found = np.sort(scores[~positive]), np.sort(scores[positive])
    below, up_to = (np.searchsorted(negatives, found, side) for side in ("left", "right"))
    hits = len(found) - np.searchsorted(found, found)
    return {
        "roc_auc": float((below + up_to).mean() / (2 * len(negatives))),
        "average_precision": float((hits / (hits + len(negatives) - below)).mean()),
    }


def roc_auc(scores: ndarray, positive: ndarray) -> float | None:
    return ranking_scores(scores, positive).get("roc_auc")


def f1_scores(hits: ndarray, predicted: ndarray, actual: ndarray) -> dict[str, float]:
    """Take a count for each class. One that is neither predicted nor present is left out."""
    both = predicted + actual
    if not both.any():
        return {"micro_f1": 1.0, "macro_f1": 1.0}
    return {
        "micro_f1": float(2 * hits.sum() / both.sum()),
        "macro_f1": float((2 * hits[both > 0] / both[both > 0]).mean()),
    }


def by_class(
    classes: list[Any], hits: ndarray, predicted: ndarray, actual: ndarray
) -> list[dict[str, Any]]:
    """A class that is never predicted has no precision, and one that is absent no recall."""
    counts = zip(classes, hits.tolist(), predicted.tolist(), actual.tolist(), strict=True)
    return [
        {
            "class": name,
            "count": count,
            "precision": _share(hit, said),
            "recall": _share(hit, count),
        }
        for name, hit, said, count in counts
    ]


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
