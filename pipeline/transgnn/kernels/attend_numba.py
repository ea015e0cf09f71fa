"""`attend` on the CPU. Sums run in a fixed order, so results do not depend on the threads."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.threads import in_parallel, kernel
from transgnn.kernels.prefetch import CACHE_LINE, prefetch
from transgnn.kernels.table import Table

AHEAD = 8  # entries between asking for a row and reading it
TARGETS_PER_SUM = 256  # targets whose gradients for a shared query are added up together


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
    d_offset = torch.zeros(targets, heads)
    d_bias, d_dot, weights = (torch.zeros_like(scores) for _ in range(3))
    structure = (table.ptr.numpy(), table.index.numpy())
    cost = scores.numel() * width

    parts = (bias, keep, out, scores, log_total, d_out, d_scores)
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


@kernel
def _ask_ahead(rows: ndarray, index: ndarray, entry: int) -> None:
    if entry + AHEAD < len(index) and index[entry + AHEAD] >= 0:
        size = rows.shape[1] * rows.shape[2]
        for at in range(0, size, CACHE_LINE // 4):
            prefetch(rows, index[entry + AHEAD] * size + at)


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
    own = 1 if rows.shape[1] > 1 else 0  # whether each head has its own part of a row
    for t in range(start, stop):
        q = t if len(query) > 1 else 0
        for e in range(ptr[t], ptr[t + 1]):
            _ask_ahead(rows, index, e)
            r = index[e]
            for h in range(heads):
                if r < 0:
                    scores[e, h] = -np.inf
                    continue
                score = np.float32(0)
                if len(query):
                    for d in range(width):
                        score += query[q, h, d] * rows[r, h * own, d]
                if len(offset):
                    score += offset[t, h]
                if score < 0:
                    score *= slope
                scores[e, h] = score + bias[e, h] if len(bias) else score
        for h in range(heads):
            peak, total = np.float32(-1e30), 0.0
            for e in range(ptr[t], ptr[t + 1]):
                peak = max(peak, scores[e, h])
            for d in range(width):
                out[t, h, d] = 0
            for e in range(ptr[t], ptr[t + 1]):
                r = index[e]
                if r < 0:
                    continue
                weight = np.exp(scores[e, h] - peak)
                total += weight
                if len(keep):
                    weight *= keep[e, h]
                if weight != 0:
                    for d in range(width):
                        out[t, h, d] += weight * rows[r, h * own, d]
            total = max(total, 1e-30)
            log_total[t, h] = peak + np.log(total)
            scale = np.float32(1 / total)
            for d in range(width):
                out[t, h, d] *= scale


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
    out: ndarray,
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
    targets, heads, width = out.shape
    own = 1 if rows.shape[1] > 1 else 0
    mean = np.empty(heads, np.float32)  # of the weights' gradients, under the softmax
    for t in range(start * TARGETS_PER_SUM, min(stop * TARGETS_PER_SUM, targets)):
        q = t // TARGETS_PER_SUM if shared else t
        for h in range(heads):
            total = np.float32(0)
            for d in range(width):
                total += d_out[t, h, d] * out[t, h, d]
            mean[h] = total
        for e in range(ptr[t], ptr[t + 1]):
            _ask_ahead(rows, index, e)
            r = index[e]
            if r < 0:
                continue
            for h in range(heads):
                weight = np.exp(scores[e, h] - log_total[t, h])
                kept = keep[e, h] if len(keep) else np.float32(1)
                weights[e, h] = weight * kept
                d_weight = np.float32(0)
                if kept != 0:
                    for d in range(width):
                        d_weight += d_out[t, h, d] * rows[r, h * own, d]
                grad = weight * (d_weight * kept - mean[h])
                if len(d_scores):
                    grad += d_scores[e, h]
                d_bias[e, h] = grad
                if scores[e, h] <= (bias[e, h] if len(bias) else np.float32(0)):
                    grad *= slope
                d_dot[e, h] = grad
                d_offset[t, h] += grad
                if len(d_query):
                    for d in range(width):
                        d_query[q, h, d] += grad * rows[r, h * own, d]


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
