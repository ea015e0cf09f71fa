"""How far a graph has come from the one that trained its model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.graph.columns import TYPE, FeatureColumn, starts_of
from transgnn.graph.features import Features, SparseFeatures
from transgnn.tasks.edges import some_of

MEASURED = 2**13  # rows on each side
SHIFT, DEGREE, SHARE = 0.5, 0.25, 0.3  # beyond any of these, train again
CHANCE = 3  # standard errors


def shifts(
    columns: list[FeatureColumn],
    before: tuple[Callable[[ndarray], Features], ndarray | range],
    after: tuple[Callable[[ndarray], Features], ndarray | range],
) -> dict[str, float]:
    """Return how far each column's mean has moved beyond chance, in its earlier deviations."""
    if not (columns and len(before[1]) and len(after[1])):
        return {}
    (mean, variance, count), (new_mean, new_variance, new_count) = (
        _moments(*before),
        _moments(*after),
    )
    found: dict[str, float] = {}
    for start, column in starts_of(columns).items():
        own = slice(start, start + column.width)
        if column.kind != TYPE and (spread := variance[own].sum()):
            chance = spread / count + max(spread, new_variance[own].sum()) / new_count
            moved = np.square(new_mean[own] - mean[own]).sum() - chance * (
                1 + (CHANCE**2 - 1) / column.width**0.5
            )
            found[column.name] = max(
                found.get(column.name, 0.0), float(max(moved, 0) / spread) ** 0.5
            )
    return found


def _moments(
    read: Callable[[ndarray], Features], rows: ndarray | range
) -> tuple[ndarray, ndarray, int]:
    some = some_of(MEASURED, len(rows))
    x = read(rows.start + some if isinstance(rows, range) else rows[some])
    matrix = (
        sparse.csr_array((x.values, x.indices, x.ptr), x.shape)
        if isinstance(x, SparseFeatures)
        else x
    )
    mean = matrix.mean(0, dtype=np.float64)
    return mean, ((matrix * matrix).mean(0, dtype=np.float64) - mean**2).clip(0), len(some)


def judged(columns: dict[str, float], degree: float, share: float) -> dict[str, Any]:
    """`degree` is the mean's ratio to training's, and `share` that of new or changed nodes."""
    worst = max(columns, key=columns.__getitem__, default=None)
    shift, reasons = columns[worst] if worst else 0.0, []
    reasons += [f'"{worst}" has moved by {shift:.2f} deviations'] * (shift > SHIFT)
    reasons += [f"the mean degree is {degree:.2f} times as high"] * (
        max(degree, 1 / max(degree, 1e-9)) > 1 + DEGREE
    )
    reasons += [f"{share:.0%} of the nodes are new or changed"] * (share > SHARE)
    found = {
        "features": shift,
        "column": worst if shift else None,
        "degree": degree,
        "changed_share": share,
    }
    return found | {"train_again": bool(reasons), "reasons": reasons}


def as_line(drift: dict[str, Any]) -> str:
    column = f' ("{drift["column"]}")' * bool(drift["column"])
    return (
        f"drift: features {drift['features']:.2f} deviations{column}, mean degree "
        f"{drift['degree'] - 1:+.1%}, {drift['changed_share']:.1%} of the nodes new or changed. "
        f"Train again from {SHIFT}, {DEGREE:.0%} or {SHARE:.0%}"
    )
