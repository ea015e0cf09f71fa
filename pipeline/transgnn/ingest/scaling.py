"""Fit the features' scaling, and store them scaled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from transgnn.errors import InputError
from transgnn.graph.store import FeatureColumn, digest
from transgnn.ingest.features import GivenFeatures
from transgnn.ingest.numbers import LARGEST
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

MIN_SPARSE_WIDTH, MAX_SPARSE_SHARE = 64, 0.2


@dataclass(frozen=True)
class Moments:
    """Statistics of each feature, over the values that are present."""

    count: np.ndarray
    nonzero: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    is_binary: np.ndarray


@dataclass(frozen=True)
class Scaling:
    sparse: bool
    shift: np.ndarray
    scale: np.ndarray
    fill: np.ndarray
    unit_sums: list[np.ndarray]  # groups of features that are divided by their absolute sum

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = (np.where(np.isnan(values), self.fill, values) - self.shift) / self.scale
        for group in self.unit_sums:
            sums = np.abs(values[:, group]).sum(axis=1, keepdims=True)
            values[:, group] /= np.where(sums > 0, sums, 1)
        # A node that the fit did not see may lie any number of deviations away.
        return values.clip(-LARGEST, LARGEST).astype(np.float32)


def fit_scaling(given: GivenFeatures, method: str, seen: np.ndarray) -> Scaling:
    """Fit on the nodes marked `seen`."""
    width = given.shape[1]
    moments = _moments(given, seen)
    sparse = bool(
        width >= MIN_SPARSE_WIDTH
        and moments.nonzero.sum() <= MAX_SPARSE_SHARE * moments.count.sum()
    )
    features = np.arange(width)
    vectors = [features[column.span] for column in given.columns if column.is_vector]
    numbers = features[[column.span.start for column in given.columns if not column.is_vector]]

    bags = []  # groups of features whose zeros stay zeros
    if sparse:
        bags = list(vectors)
        if len(numbers) >= MIN_SPARSE_WIDTH:
            # A measurement, such as an age, would drown the words that it stands beside.
            is_word = moments.is_binary | (2 * moments.nonzero <= moments.count)
            bags.append(numbers[is_word[numbers]])

    shift, scale, fill = np.zeros(width), np.ones(width), moments.mean.copy()
    if method == "standard":
        shift, scale = moments.mean.copy(), np.sqrt(moments.variance)
    for bag in bags:
        fill[bag] = shift[bag] = 0
        if method == "standard":
            squares = (moments.variance + moments.mean**2) * moments.count
            scale[bag] = np.sqrt(squares[bag].sum() / moments.count[bag].max(initial=1))
    scale[scale == 0] = 1
    return Scaling(sparse, shift, scale, fill, (vectors or [numbers]) if method == "l1" else [])


@dataclass(frozen=True)
class Scaled:
    """The features of one node type."""

    given: GivenFeatures
    scaling: Scaling
    node_type: str
    first: int  # of its nodes

    def columns(self) -> list[FeatureColumn]:
        return [
            FeatureColumn(
                name=column.name,
                kind="vector" if column.is_vector else "number",
                node_type=self.node_type,
                shift=self.scaling.shift[column.span].tolist(),
                scale=self.scaling.scale[column.span].tolist(),
                fill=self.scaling.fill[column.span].tolist(),
            )
            for column in self.given.columns
        ]


def write_features(parts: list[Scaled], num_nodes: int, precision: str, folder: Folder) -> Facts:
    """Store the types' features, each in columns of its own. Return the facts about them."""
    starts = np.cumsum([0, *(part.given.shape[1] for part in parts)])

    def scaled() -> Iterator[tuple[Scaled, slice, int, np.ndarray]]:
        for part, start in zip(parts, starts, strict=False):
            for rows, values in part.given.chunks():
                nodes = slice(part.first + rows.start, part.first + rows.stop)
                yield part, nodes, start, part.scaling.apply(values)

    columns = [column for part in parts for column in part.columns()]
    facts = {"columns": columns, "sparse": any(part.scaling.sparse for part in parts)}
    # Later stages may undo the scaling of vector columns, so it belongs to the digest.
    fitted = [np.array([c.kind == "vector", *c.shift, *c.scale]) for c in columns]
    if not facts["sparse"]:
        with folder.creating("features", (num_nodes, starts[-1]), precision) as features:
            for part, nodes, start, values in scaled():
                _check_range(part.given, values, precision)
                features[nodes, start : start + values.shape[1]] = values
            return facts | {"digest": digest(features, *fitted)}
    ptr = np.zeros(num_nodes + 1, np.int64)
    for _, nodes, _, values in scaled():
        ptr[1:][nodes] = np.count_nonzero(values, axis=1)
    folder.save("feature_ptr", ptr.cumsum(out=ptr))
    with (
        folder.creating("feature_indices", (ptr[-1],), np.int32) as indices,
        folder.creating("feature_values", (ptr[-1],), np.float32) as entries,
    ):
        for _, nodes, start, values in scaled():
            at, stored = np.nonzero(values), slice(ptr[nodes.start], ptr[nodes.stop])
            indices[stored], entries[stored] = start + at[1], values[at]
        return facts | {"digest": digest(ptr, indices, entries, *fitted)}


def _check_range(given: GivenFeatures, values: np.ndarray, precision: str) -> None:
    largest = np.abs(values).max(axis=0, initial=0)
    for column in given.columns if (largest > np.finfo(precision).max).any() else ():
        if (value := largest[column.span].max()) > np.finfo(precision).max:
            raise InputError(
                f'column "{column.name}" reaches {value:,.0f} as stored, which {precision} cannot '
                "hold.\nSet data.nodes.precision=float32, or data.nodes.scaling=standard."
            )


def _moments(given: GivenFeatures, seen: np.ndarray) -> Moments:
    """Sum in the order of the nodes, so that the order of the user's rows changes no bit."""
    width = given.shape[1]
    count, nonzero, ones, total, squares = np.zeros((5, width))
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for rows, values in given.chunks():
        values = values[seen[rows]]
        present = (~np.isnan(values)).sum(axis=0)
        count += present
        nonzero += present - (values == 0).sum(axis=0)
        ones += (values == 1).sum(axis=0)
        total += np.nansum(values, axis=0)
        low = np.fmin(low, np.fmin.reduce(values, axis=0, initial=np.inf))
        high = np.fmax(high, np.fmax.reduce(values, axis=0, initial=-np.inf))
    # Rounding in the sum must not give a constant feature a tiny variance.
    mean = np.where(low == high, low, total / np.maximum(count, 1))
    for rows, values in given.chunks():
        squares += np.nansum((values[seen[rows]] - mean) ** 2, axis=0)
    return Moments(count, nonzero, mean, squares / np.maximum(count, 1), ones == nonzero)
