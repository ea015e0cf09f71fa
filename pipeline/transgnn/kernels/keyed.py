"""Sums and products of the search's keys, each made from its row of features as it is read.

A key is its row at length 1 if `scaling` is empty, and else row * scaling[0] + scaling[1]. It is
computed in float64 and then rounded, so that it is the same wherever it is used.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy import ndarray

from transgnn.execution.threads import in_parallel, inlined, kernel
from transgnn.graph.features import Features
from transgnn.kernels.prefetch import CACHE_LINE, prefetch
from transgnn.kernels.read_ahead import read_ahead

AHEAD = 6
UNIT = np.empty((0, 0))


def add_keys(x: Features, scaling: ndarray, ptr: ndarray, rows: ndarray, out: ndarray) -> None:
    """Add to out[i] the keys of rows[ptr[i]:ptr[i + 1]], one after the other."""
    _run(_add_dense if isinstance(x, ndarray) else _add_sparse, x, scaling, ptr, rows, (), out)


def key_products(
    x: Features, scaling: ndarray, ptr: ndarray, rows: ndarray, queries: ndarray
) -> ndarray:
    """Return queries[i] . key for each of rows[ptr[i]:ptr[i + 1]]; -inf for a row of -1."""
    scores = np.full(len(rows), -np.inf, np.float32)
    work = _dense_products if isinstance(x, ndarray) else _sparse_products
    _run(work, x, scaling, ptr, rows, (queries,), scores)
    return scores


def _run(
    work: Any, x: Features, scaling: ndarray, ptr: ndarray, rows: ndarray, more: Any, out: ndarray
) -> None:
    if isinstance(x, ndarray):
        read_ahead(x, rows)
        arrays = [x.view(np.int16) if x.dtype == np.float16 else x]  # numba has no float16
    else:
        arrays = [x.ptr, x.indices, x.values]
    inputs = (ptr, rows.astype(np.int32, copy=False), *arrays, scaling, *more)
    in_parallel(work, len(ptr) - 1, len(rows) * (2 * x.shape[1] + 100), inputs, [out])


def _wide(value: Any) -> float:
    """Return a float32, or the bits of a finite float16, as a float64."""
    return float(value.view(np.float16) if isinstance(value, np.int16) else value)


@overload(_wide)
def _compiled_wide(value: Any) -> Any:
    def half(value: Any) -> Any:
        bits = np.int32(value)
        size = np.int32((bits & 0x7FFF) << 13).view(np.float32)
        return np.float64(size) * (-(2.0**112) if bits < 0 else 2.0**112)

    def single(value: Any) -> Any:
        return np.float64(value)

    return half if value == types.int16 else single


@inlined
def _inverse_length(values: ndarray) -> float:
    squares = 0.0
    for d in range(len(values)):
        squares += _wide(values[d]) * _wide(values[d])
    return 1 / np.sqrt(squares) if squares > 0 else 1.0


@kernel
def _dense_factor(x: ndarray, rows: ndarray, at: int) -> float:
    """Return the inverse length of x[rows[at]]. A view of the row would count references."""
    row, squares = np.uint64(max(rows[min(at, len(rows) - 1)], 0)), 0.0
    coming = max(rows[min(at + AHEAD, len(rows) - 1)], 0) * x.shape[1]
    for d in range(0, x.shape[1], CACHE_LINE // x.itemsize):
        prefetch(x, coming + d)
    prefetch(x, coming + x.shape[1] - 1)
    for d in range(x.shape[1]):
        squares += _wide(x[row, d]) * _wide(x[row, d])
    return 1 / np.sqrt(squares) if squares > 0 else 1.0


@inlined
def _entry(value: float, column: int, factor: float, scaling: ndarray) -> np.float32:
    if len(scaling):
        return np.float32(value * scaling[0, column] + scaling[1, column])
    return np.float32(value * factor)


@kernel
def _add_dense(
    start: int, stop: int, ptr: ndarray, rows: ndarray, x: ndarray, scaling: ndarray, out: ndarray
) -> None:
    if ptr[start] == ptr[stop]:
        return
    following = _dense_factor(x, rows, ptr[start])  # a row ahead, so that nothing waits for it
    for i in range(start, stop):
        for at in range(ptr[i], ptr[i + 1]):
            row, factor, following = np.uint64(rows[at]), following, _dense_factor(x, rows, at + 1)
            if len(scaling):
                for d in range(x.shape[1]):
                    out[i, d] += np.float32(_wide(x[row, d]) * scaling[0, d] + scaling[1, d])
            else:
                for d in range(x.shape[1]):
                    out[i, d] += np.float32(_wide(x[row, d]) * factor)


@kernel
def _dense_products(
    start: int,
    stop: int,
    ptr: ndarray,
    rows: ndarray,
    x: ndarray,
    scaling: ndarray,
    queries: ndarray,
    scores: ndarray,
) -> None:
    if ptr[start] == ptr[stop]:
        return
    key, following = np.empty(x.shape[1], np.float32), _dense_factor(x, rows, ptr[start])
    for i in range(start, stop):
        for at in range(ptr[i], ptr[i + 1]):
            row, factor, following = np.uint64(rows[at]), following, _dense_factor(x, rows, at + 1)
            if rows[at] >= 0:
                if len(scaling):
                    for d in range(len(key)):
                        key[d] = _wide(x[row, d]) * scaling[0, d] + scaling[1, d]
                else:
                    for d in range(len(key)):
                        key[d] = _wide(x[row, d]) * factor
                score = np.float32(0)
                for d in range(len(key)):
                    score += queries[i, d] * key[d]
                scores[at] = score


@kernel
def _add_sparse(
    start: int,
    stop: int,
    ptr: ndarray,
    rows: ndarray,
    x_ptr: ndarray,
    columns: ndarray,
    values: ndarray,
    scaling: ndarray,
    out: ndarray,
) -> None:
    for i in range(start, stop):
        for row in rows[ptr[i] : ptr[i + 1]]:
            factor = _inverse_length(values[x_ptr[row] : x_ptr[row + 1]])
            for e in range(x_ptr[row], x_ptr[row + 1]):
                out[i, columns[e]] += _entry(values[e], columns[e], factor, scaling)


@kernel
def _sparse_products(
    start: int,
    stop: int,
    ptr: ndarray,
    rows: ndarray,
    x_ptr: ndarray,
    columns: ndarray,
    values: ndarray,
    scaling: ndarray,
    queries: ndarray,
    scores: ndarray,
) -> None:
    for i in range(start, stop):
        for at in range(ptr[i], ptr[i + 1]):
            row = rows[at]
            if row >= 0:
                factor = _inverse_length(values[x_ptr[row] : x_ptr[row + 1]])
                score = np.float32(0)
                for e in range(x_ptr[row], x_ptr[row + 1]):
                    score += queries[i, columns[e]] * _entry(values[e], columns[e], factor, scaling)
                scores[at] = score
