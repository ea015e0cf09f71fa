"""Least squares on a table, with the penalty that validation prefers."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.linear import SLOPE
from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.targets import Targets

PENALTIES = (0.3, 0.001, 0.01, 0.1, 1.0, 3.0)  # for each row; the first serves without validation
MAX_COLUMNS = 4096
LEAST_SPREAD = 0.05  # so that a column which hardly varies in training is not blown up


def fit_ridge(targets: Targets, parts: Sequence[tuple[ndarray, ndarray]]) -> Fitted | None:
    (table, labels), (val, val_labels) = parts
    if len(table) < 2 or not 0 < table.shape[1] <= MAX_COLUMNS:
        return None
    mean, spread, wanted = table.mean(0), table.std(0) + LEAST_SPREAD, targets.rows(labels)
    x, centre = (table - mean) / spread, wanted.mean(0)
    sizes, axes = np.linalg.eigh((x.T @ x).astype(np.float64) / len(x))
    along = axes.T @ (x.T @ (wanted - centre)) / len(x)
    tried = []
    for penalty in PENALTIES:
        weights = (axes @ (along / (sizes[:, None] + penalty)) / spread[:, None]).astype(np.float32)
        tried.append({"weights": weights, "bias": centre - mean @ weights})
    expected = targets.rows(val_labels)
    return min(tried, key=lambda x: np.square(val @ x["weights"] + x["bias"] - expected).sum())


def ridge_of(fitted: Fitted, targets: Targets) -> Callable[[ndarray], ndarray]:
    def outputs(table: ndarray) -> ndarray:
        # Unlike a product of matrices, this gives a row the same bits in any company.
        chances = np.einsum("nf,cf->nc", table, fitted["weights"].T.copy()) + fitted["bias"]
        return chances if targets.kind == "number" else SLOPE * (chances - 0.5)

    return outputs
