"""What a fit of dense columns measures: their moments, their tails and their far values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import TypeVar

import numpy as np

from transgnn.graph.split import Split
from transgnn.ingest.columns.dense import GivenFeatures, spans
from transgnn.ingest.columns.extremes import MIN_VALUES, Extremes, most_far
from transgnn.ingest.columns.transform import DenseTransform
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

Result = TypeVar("Result")
Limits = list[tuple[slice, float, float]]
HEAVY_KURTOSIS = 12  # a normal distribution has 3, and an exponential one 9
MIN_DISTINCT = 12  # a column with fewer values is a flag or a grade, and has no tail
SAMPLE_VALUES = 2**23
LONG_ROW = 1024  # values


@dataclass(frozen=True)
class Moments:
    """Statistics of each feature, over the values that are present."""

    rows: int  # that were read
    count: np.ndarray
    nonzero: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    kurtosis: np.ndarray
    is_binary: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Seen:
    """Marks the nodes that are neither validated nor tested."""

    folder: Folder  # with the array `split`
    first: int = 0  # the node that is numbered 0 here

    def __getitem__(self, nodes: range | np.ndarray) -> np.ndarray:
        split = spread(self.folder, "split")
        if isinstance(nodes, range):
            parts = split[self.first + nodes.start : self.first + nodes.stop]
        else:
            parts = split[self.first + nodes]
        return (parts != Split.VAL) & (parts != Split.TEST)


@dataclass(frozen=True)
class Fitted:
    """The values that a fit reads: those of the nodes marked `seen`, without the far ones."""

    workers: Workers
    given: GivenFeatures
    seen: Seen | None
    limits: Limits = field(default_factory=list)

    def each(self, work: Callable[[np.ndarray], Result]) -> Iterator[Result]:
        """Yield what `work` makes of each chunk, in the order of the nodes. It may change them."""
        return self.given.each(self.workers, partial(_of_chunk, work, self.seen, self.limits))


def _of_chunk(
    work: Callable[[np.ndarray], Result],
    seen: Seen | None,
    limits: Limits,
    nodes: range,
    values: np.ndarray,
) -> Result:
    values = values[seen[nodes]] if seen else values
    for place, low, high in limits:
        values[:, place][(values[:, place] < low) | (values[:, place] > high)] = np.nan
    return work(values)


def tamed(values: np.ndarray, tamings: dict[int, list[float]]) -> np.ndarray:
    if tamings:
        values, (centre, unit) = values.copy(), np.array(list(tamings.values())).T
        values[:, list(tamings)] = np.arcsinh((values[:, list(tamings)] - centre) / unit)
    return values


def find_limits(
    fitted: Fitted, transforms: list[DenseTransform], moments: Moments, gaps: np.ndarray
) -> Limits:
    """Return the place and the usual range of each column that has values far outside it."""
    # Values that are both few and far lie this many deviations out. That spares most tables a pass.
    reach = np.fmax(moments.high - moments.mean, moments.mean - moments.low)
    is_suspect = reach**2 > 0.4 * moments.variance * (moments.count / most_far(moments.count) - 1)
    is_suspect &= ~moments.is_binary & (moments.variance > 0) & (moments.count >= MIN_VALUES)
    limits, suspects = [], []
    for transform, place in zip(transforms, spans([x.column for x in transforms]), strict=True):
        (low, high), at = transform.plausible, place.start
        place = place if transform.is_vector else slice(at, at + 1)
        if moments.low[at] < low or moments.high[at] > high:
            limits.append((place, low, high))
        elif is_suspect[place].any():
            suspects.append(place)
    if not suspects:
        return limits
    features = np.concatenate([np.arange(place.start, place.stop) for place in suspects])
    starts = features.searchsorted([place.start for place in suspects])
    chunks = fitted.each(partial(_extremes, features, starts, fitted.given.shape[0]))
    extremes = Extremes.joined(chunks)
    found = ((place, extremes.limits(at, gaps[place.start])) for at, place in enumerate(suspects))
    return limits + [(place, *usual) for place, usual in found if usual]


def _extremes(features: np.ndarray, starts: np.ndarray, rows: int, values: np.ndarray) -> Extremes:
    lows = highs = values[:, features]
    if len(features) > len(starts):
        lows, highs = (pick.reduceat(lows, starts, axis=1) for pick in (np.fmin, np.fmax))
    return Extremes.of(lows, highs, rows)


def choose_tamings(fitted: Fitted, moments: Moments, numbers: np.ndarray) -> dict[int, list[float]]:
    """Choose asinh's centre and unit. For values of one sign, it is then nearly a logarithm."""
    heavy = numbers[moments.kurtosis[numbers] > HEAVY_KURTOSIS]
    if not len(heavy):
        return {}
    step, found = -(-moments.rows * len(heavy) // SAMPLE_VALUES), {}
    sample = np.concatenate(list(fitted.each(itemgetter((slice(None, None, step), heavy)))))
    for feature, values in zip(heavy.tolist(), sample.T, strict=True):
        values = values[np.isfinite(values)]
        if len(np.unique(values)) >= MIN_DISTINCT:
            centre, share = (0.0, 0.1) if values.min() >= 0 else (float(np.median(values)), 0.5)
            distances = np.abs(values[values != centre] - centre)
            found[feature] = [centre, float(np.quantile(distances, share))]
    return found


def measure(fitted: Fitted, numbers: np.ndarray, tamings: dict[int, list[float]]) -> Moments:
    """Sum in the order of the nodes, so that the order of the user's rows changes no bit."""
    width = fitted.given.shape[1]
    count, nonzero, ones, total, squares, fourths = np.zeros((6, width))
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    rows = 0
    for own_rows, sums, own_low, own_high in fitted.each(partial(_sums, tamings)):
        rows += own_rows
        for whole, own in zip((count, nonzero, ones, total), sums, strict=True):
            whole += own
        low, high = np.fmin(low, own_low), np.fmax(high, own_high)
    # Rounding in the sum must not give a constant feature a tiny variance.
    mean = np.where(low == high, low, total / np.maximum(count, 1))
    for own_squares, own_fourths in fitted.each(partial(_powers, tamings, mean, len(numbers) > 0)):
        squares += own_squares
        fourths += own_fourths
    kurtosis = count * fourths / np.where(squares > 1e-100, squares, 1) ** 2
    variance = squares / np.maximum(count, 1)
    return Moments(rows, count, nonzero, mean, variance, kurtosis, ones == nonzero, low, high)


def _sums(
    tamings: dict[int, list[float]], values: np.ndarray
) -> tuple[int, list[np.ndarray], np.ndarray, np.ndarray]:
    values = tamed(values, tamings)
    low = _by_feature(np.fmin, values, np.inf)
    high = _by_feature(np.fmax, values, -np.inf)
    present, total = np.full(values.shape[1], len(values)), values.sum(axis=0)
    zeros, ones = _count(values == 0), _count(values == 1)
    if np.isnan(total).any():
        present -= _count(empty := np.isnan(values))
        values[empty] = 0
        total = values.sum(axis=0)
    return len(values), [present, present - zeros, ones, total], low, high


def _powers(
    tamings: dict[int, list[float]], mean: np.ndarray, with_fourths: bool, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray | int]:
    apart = tamed(values, tamings)
    apart -= mean
    apart *= apart
    if np.isnan(squares := apart.sum(axis=0)).any():
        apart[np.isnan(apart)] = 0
        squares = apart.sum(axis=0)
    return squares, np.einsum("ij,ij->j", apart, apart) if with_fourths else 0


def _count(marks: np.ndarray) -> np.ndarray:
    return _by_feature(np.add, marks.view(np.uint8), 0, np.int32)


def _by_feature(
    reduction: np.ufunc, values: np.ndarray, initial: float, dtype: type | None = None
) -> np.ndarray:
    """Reduce the rows in any order. NumPy is slow over short ones, so several are taken as one."""
    rows, width = values.shape
    joined = max(LONG_ROW // width, 1)
    whole = rows - rows % joined
    parts = reduction.reduce(values[:whole].reshape(-1, joined * width), 0, dtype, initial=initial)
    return reduction.reduce(np.concatenate([parts.reshape(joined, width), values[whole:]]))
