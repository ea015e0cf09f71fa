"""`attend` on the CPU. Sums run in a fixed order, so results do not depend on the threads."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.threads import in_parallel, inlined, kernel
from transgnn.kernels.prefetch import CACHE_LINE, prefetch
from transgnn.kernels.table import Table

AHEAD = 11  # entries between asking for a row and reading it
TARGETS_PER_SUM = 256  # targets whose gradients for a shared query are added up together

Span = tuple[int, int]  # a target's first entry, and the one after its last


def _array(tensor: Tensor | None, ndim: int = 2) -> ndarray:
    """An absent tensor becomes an empty array, so that one compiled kernel serves every use."""
    return np.empty((0,) * ndim, np.float32) if tensor is None else tensor.detach().numpy()


def forward(
    table: Table,
    slope: float,
    rows: Tensor,
    query: Tensor | None,
    offset: Tensor | None,
    bias: Tensor | None,
    keep: Tensor | None,
    *outputs: Tensor,
) -> None:
    parts = (_array(rows), _array(query, 3), _array(offset), _array(bias), _array(keep))
    inputs = (table.ptr.numpy(), table.index.numpy(), np.float32(slope), *parts)
    cost = outputs[1].numel() * rows.shape[2]
    in_parallel(_forward, table.num_targets, cost, inputs, [*map(_array, outputs)])


def backward(
    table: Table,
    slope: float,
    rows: Tensor,
    query: Tensor | None,
    bias: Tensor | None,
    keep: Tensor | None,
    out: Tensor,
    scores: Tensor,
    log_total: Tensor,
    d_out: Tensor,
    d_scores: Tensor | None,
    want_rows: bool,
) -> tuple[Tensor | None, ...]:
    """Return the gradients of rows, query, offset and bias."""
    targets, heads, width = out.shape
    groups = -(-targets // TARGETS_PER_SUM)
    shared = query is not None and len(query) != targets
    d_query = None if query is None else torch.zeros(groups if shared else targets, heads, width)
    d_offset = torch.empty(targets, heads)
    d_bias, d_dot, weights = (torch.empty_like(scores) for _ in range(3))
    structure = (table.ptr.numpy(), table.index.numpy())
    cost = scores.numel() * width

    parts = (bias, keep, scores, log_total, d_out, d_scores)
    inputs = (*structure, np.float32(slope), shared, _array(rows), *map(_array, parts))
    outputs = (_array(d_query, 3), *map(_array, (d_offset, d_bias, d_dot, weights)))
    in_parallel(_backward_targets, groups, cost, inputs, outputs)

    d_rows = None
    if want_rows:
        d_rows = torch.empty_like(rows)
        inputs = (*structure, _array(query, 3), *map(_array, (d_out, d_dot, weights)))
        in_parallel(_backward_rows, len(rows), cost, inputs, [_array(d_rows)], pieces_per_thread=2)
    if shared and d_query is not None:
        d_query = d_query.sum(0, keepdim=True)
    return d_rows, d_query, d_offset, d_bias


@inlined
def _ask_ahead(rows: ndarray, index: ndarray, first: int, last: int) -> None:
    size = rows.shape[1] * rows.shape[2]
    for entry in range(first + AHEAD, min(last + AHEAD, len(index))):
        for at in range(0, size, CACHE_LINE // 4):
            prefetch(rows, max(index[entry], 0) * size + at)


@inlined
def _four(index: ndarray, entry: int, last: int) -> tuple[int, int, int, int]:
    """Rows are too short to pay for a loop each, so four share one. Row 0 stands in for none."""
    return (
        max(index[entry], 0),
        max(index[min(entry + 1, last - 1)], 0),
        max(index[min(entry + 2, last - 1)], 0),
        max(index[min(entry + 3, last - 1)], 0),
    )


@inlined
def _dots(
    rows: ndarray, index: ndarray, span: Span, h: int, vectors: ndarray, t: int, out: ndarray
) -> None:
    """out[e, h] = vectors[t, h] . (entry e's row), for the entries in `span`."""
    first, last = span
    part = h if rows.shape[1] > 1 else 0
    for e in range(first, last, 4):
        a, b, c, d = _four(index, e, last)
        of_a = of_b = of_c = of_d = np.float32(0)
        for at in range(rows.shape[2]):
            value = vectors[t, h, at]
            of_a += value * rows[a, part, at]
            of_b += value * rows[b, part, at]
            of_c += value * rows[c, part, at]
            of_d += value * rows[d, part, at]
        out[min(e + 3, last - 1), h] = of_d
        out[min(e + 2, last - 1), h] = of_c
        out[min(e + 1, last - 1), h] = of_b
        out[e, h] = of_a


@inlined
def _add_rows(
    rows: ndarray, index: ndarray, span: Span, h: int, factors: ndarray, t: int, out: ndarray
) -> None:
    """out[t, h] += the rows of the entries in `span`, each times its one of `factors`."""
    first, last = span
    part = h if rows.shape[1] > 1 else 0
    factors[last - first : last - first + 3] = 0
    for e in range(first, last, 4):
        a, b, c, d = _four(index, e, last)
        by_a, by_b = factors[e - first], factors[e - first + 1]
        by_c, by_d = factors[e - first + 2], factors[e - first + 3]
        for at in range(rows.shape[2]):
            out[t, h, at] += (by_a * rows[a, part, at] + by_b * rows[b, part, at]) + (
                by_c * rows[c, part, at] + by_d * rows[d, part, at]
            )


@inlined
def _room_for_factors(ptr: ndarray, start: int, stop: int) -> ndarray:
    longest = 0
    for t in range(start, stop):
        longest = max(longest, ptr[t + 1] - ptr[t])
    return np.empty(longest + 3, np.float32)


@kernel
def _forward(
    start: int,
    stop: int,
    ptr: ndarray,
    index: ndarray,
    slope: float,
    rows: ndarray,
    query: ndarray,
    offset: ndarray,
    bias: ndarray,
    keep: ndarray,
    out: ndarray,
    scores: ndarray,
    log_total: ndarray,
) -> None:
    _, heads, width = out.shape
    factors = _room_for_factors(ptr, start, stop)
    for t in range(start, stop):
        first, last = span = ptr[t], ptr[t + 1]
        _ask_ahead(rows, index, first, last)
        for h in range(heads):
            if len(query):
                _dots(rows, index, span, h, query, t if len(query) > 1 else 0, scores)
            peak, total = np.float32(-1e30), 0.0
            for e in range(first, last):
                score = scores[e, h] if len(query) else np.float32(0)
                if len(offset):
                    score += offset[t, h]
                score *= slope if score < 0 else np.float32(1)
                if len(bias):
                    score += bias[e, h]
                scores[e, h] = score if index[e] >= 0 else -np.inf
                peak = max(peak, scores[e, h])
            for e in range(first, last):
                factors[e - first] = np.exp(scores[e, h] - peak)
                total += factors[e - first]
            total = max(total, 1e-30)
            log_total[t, h] = peak + np.log(np.float32(total))
            scale = np.float32(1 / total)
            for e in range(first, last):
                factors[e - first] *= scale * keep[e, h] if len(keep) else scale
            for at in range(width):
                out[t, h, at] = 0
            _add_rows(rows, index, span, h, factors, t, out)


@kernel
def _backward_targets(
    start: int,
    stop: int,
    ptr: ndarray,
    index: ndarray,
    slope: float,
    shared: bool,
    rows: ndarray,
    bias: ndarray,
    keep: ndarray,
    scores: ndarray,
    log_total: ndarray,
    d_out: ndarray,
    d_scores: ndarray,
    d_query: ndarray,
    d_offset: ndarray,
    d_bias: ndarray,
    d_dot: ndarray,
    weights: ndarray,
) -> None:
    targets, heads, _ = d_out.shape
    start, stop = start * TARGETS_PER_SUM, min(stop * TARGETS_PER_SUM, targets)
    factors = _room_for_factors(ptr, start, stop)
    for t in range(start, stop):
        first, last = span = ptr[t], ptr[t + 1]
        _ask_ahead(rows, index, first, last)
        for h in range(heads):
            _dots(rows, index, span, h, d_out, t, d_dot)  # for now, the weights' gradients
            mean = 0.0  # of those, under the softmax
            for e in range(first, last):
                factors[e - first] = weight = np.exp(scores[e, h] - log_total[t, h])
                weights[e, h] = weight * keep[e, h] if len(keep) else weight
                mean += weights[e, h] * d_dot[e, h]
            total = np.float32(0)
            for e in range(first, last):
                grad = weights[e, h] * d_dot[e, h] - factors[e - first] * np.float32(mean)
                if len(d_scores) and index[e] >= 0:
                    grad += d_scores[e, h]
                d_bias[e, h] = grad
                is_bent = scores[e, h] <= (bias[e, h] if len(bias) else np.float32(0))
                grad *= slope if is_bent else np.float32(1)
                d_dot[e, h] = factors[e - first] = grad
                total += grad
            d_offset[t, h] = total
            if len(d_query):
                q = t // TARGETS_PER_SUM if shared else t
                _add_rows(rows, index, span, h, factors, q, d_query)


@kernel
def _backward_rows(
    start: int,
    stop: int,
    ptr: ndarray,
    index: ndarray,
    query: ndarray,
    d_out: ndarray,
    d_dot: ndarray,
    weights: ndarray,
    d_rows: ndarray,
) -> None:
    """Each thread scans every entry but adds only to its own rows, so none needs a lock."""
    targets, heads, width = d_out.shape
    own = 1 if d_rows.shape[1] > 1 else 0
    d_rows[start:stop].fill(0)
    for t in range(targets):
        q = t if len(query) > 1 else 0
        for e in range(ptr[t], ptr[t + 1]):
            r = index[e]
            if not start <= r < stop:
                continue
            for h in range(heads):
                weight, grad = weights[e, h], d_dot[e, h]
                if len(query):
                    for d in range(width):
                        d_rows[r, h * own, d] += weight * d_out[t, h, d] + grad * query[q, h, d]
                else:
                    for d in range(width):
                        d_rows[r, h * own, d] += weight * d_out[t, h, d]
