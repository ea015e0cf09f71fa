"""Feature rows, dense or sparse. Both forms have `shape` and take an array of row numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from transgnn.storage.spread import are_spread, entries

WIDE = 256  # features; from here on, a node is still recognisable with most of them dropped


def redundancy(num_features: int) -> float:
    """Return the factor on a dropout rate for features: a few cannot spare any."""
    return min(num_features / WIDE, 1)


def bounds(ptr: np.ndarray, rows: np.ndarray | range) -> tuple[np.ndarray, np.ndarray]:
    """Return where `rows` of a CSR structure start and stop, with one read of `ptr`."""
    if isinstance(rows, range):
        both = ptr[rows.start : rows.stop + 1]
        return both[:-1], both[1:]
    starts, stops = ptr[np.stack([rows, rows + 1])]
    return starts, stops


def positions(ptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pointers of `rows` taken from a CSR structure, and their entries' positions."""
    starts = ptr[rows]
    lengths = ptr[rows + 1] - starts
    taken = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(lengths, out=taken[1:])
    return taken, np.repeat(starts - taken[:-1], lengths) + np.arange(taken[-1])


@dataclass(frozen=True)
class SparseFeatures:
    """CSR over mapped arrays. SciPy's own would copy the indices to the pointers' type."""

    ptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ptr) - 1, self.width

    def __getitem__(self, rows: np.ndarray) -> "SparseFeatures":
        if are_spread(self.ptr, self.indices, self.values):
            starts, stops = bounds(self.ptr, rows)
            indices, values = (entries(x, starts, stops) for x in (self.indices, self.values))
            return SparseFeatures(
                np.append(0, (stops - starts).cumsum()), indices, values, self.width
            )
        ptr, at = positions(self.ptr, rows)
        return SparseFeatures(ptr, self.indices[at], self.values[at], self.width)


Features = np.ndarray | SparseFeatures


def stored_features(array: Callable[[str], np.ndarray], sparse: bool, width: int) -> Features:
    if not sparse:
        return array("features")
    ptr, indices, values = (array(f"feature_{x}") for x in ("ptr", "indices", "values"))
    return SparseFeatures(ptr, indices, values, width)


def is_spread(x: Features) -> bool:
    return (
        are_spread(x.ptr, x.indices, x.values) if isinstance(x, SparseFeatures) else are_spread(x)
    )


def taken(features: Features, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return some features of some rows."""
    if not isinstance(x := features[rows], SparseFeatures):
        return x[:, columns]
    from scipy import sparse

    return sparse.csr_array((x.values, x.indices, x.ptr), x.shape)[:, columns].toarray()


def dense(features: Features) -> np.ndarray:
    """Return float32 rows."""
    if isinstance(features, np.ndarray):
        return features.astype(np.float32, copy=False)
    from scipy import sparse

    parts = (features.values, features.indices, features.ptr)
    return sparse.csr_array(parts, shape=features.shape).toarray()
