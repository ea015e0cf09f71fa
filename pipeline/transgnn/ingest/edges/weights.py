"""Scale the edges' weights, so that no single one decides what becomes of the others."""

from functools import partial

import numpy as np

from transgnn.ingest.columns.extremes import most_far
from transgnn.ingest.edges.chunks import Chunk, Reader
from transgnn.ingest.workers import Workers

OCTAVES = 2100  # of float64
GAP = 6  # octaves without a weight, above which a few weights are far from the others
# Of the mean. The store holds a running sum, which rounds a lighter weight away, and which a
# heavier one would make too coarse for all the edges after it.
LIGHTEST, HEAVIEST = 1e-9, 2.0**22


def rounded(weights: np.ndarray) -> np.ndarray:
    """Return float64 with the digits of float32, whose range is too small."""
    digits, octaves = np.frexp(weights)
    return np.ldexp(digits.astype(np.float32).astype(np.float64), octaves)


def heaviest(num_edges: int) -> float:
    """Return the most that a weight may be, in means. Of its own graph's mean it is never more."""
    return max(HEAVIEST, num_edges)


def relative(weights: np.ndarray, means: np.ndarray, num_edges: int) -> np.ndarray:
    """Return the weights as they are stored. An empty one is an average one."""
    with np.errstate(over="ignore"):
        shares = (weights / means).clip(LIGHTEST, heaviest(num_edges))
    return np.nan_to_num(shares.astype(np.float32), copy=False, nan=1)


def mean_weights(
    workers: Workers, chunks: list[Chunk], read: Reader, num_types: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each type's mean, and the weight from which on any are far above the others."""
    totals, counts = np.zeros((2, num_types * OCTAVES))
    for bins, total, count in workers.each("weighing", partial(_histogram, read), chunks):
        totals[bins] += total
        counts[bins] += count
    by_type = zip(totals.reshape(-1, OCTAVES), counts.reshape(-1, OCTAVES), strict=True)
    means, limits = np.array([_mean(*histogram) for histogram in by_type]).T
    return rounded(means), limits


def _histogram(read: Reader, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bins that have weights, with their sums and counts."""
    edges = read(chunk)
    given = ~np.isnan(edges["weight"])
    weights = edges["weight"][given]
    bins = edges["type"][given].astype(np.int64) * OCTAVES + np.frexp(weights)[1] + 1074
    met = np.flatnonzero(counts := np.bincount(bins))
    return met, np.bincount(bins, weights)[met], counts[met]


def _mean(totals: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """A few weights beyond a gap are left out if they would double it. A long tail is kept."""
    octaves = np.flatnonzero(counts)
    if not len(octaves):
        return 1.0, np.inf
    counts = counts[octaves].cumsum()
    means, above = totals[octaves].cumsum() / counts, counts[-1] - counts
    are_few = (above <= most_far(counts[-1])) & (counts > 2 * above)
    is_last = are_few & (np.diff(octaves, append=0) > GAP) & (2 * means < means[-1])
    mean = means[is_last.argmax() if is_last.any() else -1]
    is_last |= are_few & (10 * means < means[-1])
    limit = np.ldexp(1.0, octaves[is_last] - 1074).min(initial=np.inf)
    # Rounded, so that the order of the rows, and so of the sum, does not show.
    return float(f"{mean:.6g}"), limit
