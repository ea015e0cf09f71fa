"""Fit the dense columns' scaling, and apply it."""

from dataclasses import replace

import numpy as np

from transgnn.graph.columns import EMPTY, FeatureColumn
from transgnn.ingest.columns.bounds import GAP, WIDE_GAP, Bounds
from transgnn.ingest.columns.choice import transform_class
from transgnn.ingest.columns.dense import spans
from transgnn.ingest.columns.moments import Fitted, choose_tamings, find_limits, measure, tamed
from transgnn.ingest.columns.numbers import LARGEST
from transgnn.ingest.columns.transform import DenseTransform

MIN_SPARSE_WIDTH, MAX_SPARSE_SHARE = 64, 0.2


class Scaling:
    """Turns the given values of fitted columns into their features, and then their flags."""

    def __init__(self, columns: list[FeatureColumn], method: str, reach: float = np.inf) -> None:
        """`reach` bounds the scaled values of columns that were stored without their range."""
        valued = [column for column in columns if column.kind != EMPTY]
        self.shift, self.scale, self.fill = (
            np.array([x for column in valued for x in getattr(column, name)])
            for name in ("shift", "scale", "fill")
        )
        places = list(zip(valued, spans(valued), strict=True))
        self.bounds = Bounds.of(valued, [column.width for column in valued], reach)
        self.tamings = {place.start: column.taming for column, place in places if column.taming}
        by_name = {column.name: place for column, place in places}
        self.flagged = [by_name[column.name] for column in columns if column.kind == EMPTY]
        vectors, numbers = _groups(valued)
        self.unit_sums = (vectors or [numbers]) if method == "l1" else []

    def is_far(self, given: np.ndarray) -> np.ndarray:
        return self.bounds.is_far((tamed(given, self.tamings) - self.shift) / self.scale)

    def apply(self, given: np.ndarray) -> np.ndarray:
        """Return float32 rows. `given` is used up."""
        empty, values = np.isnan(given), tamed(given, self.tamings)
        if empty.any():
            np.copyto(values, self.fill, where=empty)
        values -= self.shift
        values /= self.scale
        values = self.bounds.apply(values)
        for group in self.unit_sums:
            sums = np.abs(values[:, group]).sum(axis=1, keepdims=True)
            values[:, group] /= np.where(sums > 0, sums, 1)
        values = values.clip(-LARGEST, LARGEST, out=values).astype(np.float32)
        flags = [empty[:, place].any(1) for place in self.flagged]
        return np.column_stack([values, *flags]) if flags else values


def fit_scaling(
    values: Fitted, transforms: list[DenseTransform], method: str
) -> tuple[list[FeatureColumn], bool]:
    """Return the columns, and whether they are mostly zeros."""
    unfitted = [transform.column for transform in transforms]
    width, (vectors, numbers) = values.given.shape[1], _groups(unfitted)
    moments = measure(values, numbers, {})
    has_empty = moments.count < moments.rows
    sparse = bool(
        width >= MIN_SPARSE_WIDTH
        and moments.nonzero.sum() <= MAX_SPARSE_SHARE * moments.count.sum()
    )
    bags = list(vectors) if sparse else []  # groups of features whose zeros stay zeros
    if sparse and len(numbers) >= MIN_SPARSE_WIDTH:
        # A measurement, such as an age, would drown the words that it stands beside.
        is_word = moments.is_binary | (2 * moments.nonzero <= moments.count)
        bags.append(numbers[is_word[numbers]])
    is_fitted = np.full(width, method == "standard")
    for bag in bags:
        is_fitted[bag] = False
    tamings = choose_tamings(values, moments, numbers[is_fitted[numbers]])
    gaps = np.where(is_fitted, GAP, WIDE_GAP)
    gaps[list(tamings)] = WIDE_GAP
    if limits := find_limits(values, transforms, moments, gaps):
        values = replace(values, limits=limits)
        moments = measure(values, numbers, {})
        tamings = choose_tamings(values, moments, numbers[is_fitted[numbers]])
    if tamings:
        moments = measure(values, numbers, tamings)

    fill = moments.mean.copy()
    shift = np.where(is_fitted, moments.mean, 0)
    scale = np.where(is_fitted, np.sqrt(moments.variance), 1)
    for bag in bags:
        fill[bag] = 0
        if method == "standard":
            squares = (moments.variance + moments.mean**2) * moments.count
            scale[bag] = np.sqrt(squares[bag].sum() / moments.count[bag].max(initial=1))
    columns, flags = [], []
    for transform, column, place in zip(transforms, unfitted, spans(unfitted), strict=True):
        scale[place] = transform.fit_scale(scale[place], moments.variance[place])
        scale[place][scale[place] == 0] = 1
        fitted = {"shift": shift, "scale": scale, "fill": fill}
        update = {name: each[place].tolist() for name, each in fitted.items()}
        reached = np.array([moments.low[place], moments.high[place], fill[place]])
        reached = ((reached - shift[place]) / scale[place])[np.isfinite(reached)]
        update["bounds"] = [float(reached.min()), float(reached.max())]
        columns.append(column.model_copy(update=update | {"taming": tamings.get(place.start, [])}))
        if (is_fitted[place] & has_empty[place]).any():
            flags.append(column.model_copy(update={"kind": EMPTY, "width": 1}))
    return columns + flags, sparse


def _groups(columns: list[FeatureColumn]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the features of each vector column, and those of all number columns."""
    places = [(transform_class(x.kind), at) for x, at in zip(columns, spans(columns), strict=True)]
    vectors = [np.arange(at.start, at.stop) for kind, at in places if kind.is_vector]
    return vectors, np.array([at.start for kind, at in places if kind.is_number], int)
