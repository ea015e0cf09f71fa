"""The precision-recall curve and the reliability plot."""

from typing import Any

import numpy as np
from numpy import ndarray

POINTS, BINS, MIN_BIN = 100, 12, 20


def curves(chances: ndarray, are_true: ndarray, about: str) -> dict[str, Any] | None:
    order = np.argsort(-chances, axis=None, kind="stable")
    chances, are_true = chances.ravel()[order], are_true.ravel()[order]
    if not are_true.any():
        return None
    hits = are_true.cumsum()
    # A threshold takes all equal chances or none.
    ends = np.flatnonzero(np.append(np.diff(chances) < 0, True))
    ends = np.unique(ends[np.searchsorted(hits[ends], np.linspace(1, hits[-1], POINTS))])
    # Bins of equal size would hide the few high chances of a rare class, so each has equal mass.
    mass = (chances / (chances.sum() or 1) + 1 / len(chances)).cumsum()
    cuts = np.searchsorted(mass, np.linspace(0, mass[-1], BINS, endpoint=False))
    bins = np.split(np.column_stack([chances, are_true]), np.unique(cuts // MIN_BIN * MIN_BIN)[1:])
    found = np.column_stack([hits[ends] / hits[-1], hits[ends] / (ends + 1)])
    return {
        "about": about,
        "share": float(are_true.mean()),
        "precision_recall": found.round(4).tolist(),
        "reliability": [rows.mean(0, float).round(4).tolist() for rows in reversed(bins)],
    }
