"""Find the few values that lie so far from all others that they would decide a statistic."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

MIN_VALUES = 6  # fewer show no usual range
MAX_KEPT = 2**19  # values in memory


def most_far(count: np.ndarray | int) -> np.ndarray:
    """Return how many of `count` values may be far. More are a group of their own."""
    return np.maximum(count // 100, np.clip(count // 20, 1, 20))


@dataclass(frozen=True)
class Extremes:
    """The lowest and highest values of some columns."""

    kept: int  # on each side, at most
    tops: np.ndarray  # [columns, 2, values]: of the negated values, and as given
    counts: np.ndarray  # zeros aside: the rare others are no outliers

    @staticmethod
    def of(lows: np.ndarray, highs: np.ndarray, rows: int) -> "Extremes":
        """Take [rows, columns]: the least and the greatest entry of each cell, or NaN.

        They are a chunk of at most `rows`.
        """
        kept = 1 + min(int(most_far(rows)), MAX_KEPT // lows.shape[1])
        both = np.stack([-lows.T, highs.T], 1)
        return Extremes(kept, _top(np.fmax(both, -np.inf), kept), (np.abs(both) > 0).any(1).sum(1))

    @staticmethod
    def joined(chunks: Iterable["Extremes"]) -> "Extremes":
        tops, counts = [], np.zeros((), np.int64)
        for chunk in chunks:
            tops.append(chunk.tops)
            counts = chunk.counts + counts
            if sum(x.shape[2] for x in tops) > 2 * chunk.kept:
                tops = [_top(np.concatenate(tops, 2), chunk.kept)]
        none = np.full((*chunk.tops.shape[:2], chunk.kept), -np.inf)
        return Extremes(chunk.kept, _top(np.concatenate([none, *tops], 2), chunk.kept), counts)

    def range_with_zero(self, column: int) -> tuple[float, float]:
        low, high = self.tops[column].max(1, initial=0).tolist()
        return 0 - low, high + 0

    def limits(self, column: int, gap: float) -> tuple[float, float] | None:
        """Return the range of the usual values, if some others lie `gap` such ranges beyond it."""
        count = self.counts[column]
        if count < MIN_VALUES:
            return None
        tops = -np.sort(-self.tops[column])[:, : 1 + most_far(count)]
        ranges = tops[:, 1:] + tops[::-1, -1:]  # from each value to the other side's innermost
        is_gap = (-np.diff(tops) > gap * ranges) & (ranges > 0)
        far = (is_gap * np.arange(1, tops.shape[1])).max(1)
        return (-float(tops[0, far[0]]), float(tops[1, far[1]])) if far.any() else None


def _top(values: np.ndarray, kept: int) -> np.ndarray:
    return np.partition(values, -kept)[..., -kept:].copy() if values.shape[2] > kept else values
