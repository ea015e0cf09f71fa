"""Sum the rows that each target reads, with fixed weights: `attend` without its scores."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from transgnn.execution.threads import in_parallel, kernel
from transgnn.kernels.table import Table


def weighted_sum_plain(rows: Tensor, table: Table, weights: Tensor) -> Tensor:
    """Map rows [sources, width] by weights [entries], 0 where masked, to [targets, width]."""
    index, starts = table.index.clamp(min=0), table.ptr[:-1].int()
    return functional.embedding_bag(
        index, rows, starts, mode="sum", per_sample_weights=weights.to(rows.dtype)
    )


def weighted_sum(rows: Tensor, table: Table, weights: Tensor) -> Tensor:
    return (weighted_sum_plain if rows.is_cuda else _WeightedSum.apply)(rows, table, weights)


class _WeightedSum(torch.autograd.Function):
    """torch's own backward pass sorts the entries, which costs more than the sums."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, table: Table, weights: Tensor) -> Tensor:
        ctx.fixed = rows.shape, table, weights
        return weighted_sum_plain(rows.detach(), table, weights)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        shape, table, weights = ctx.fixed
        d_rows = torch.zeros(shape)
        inputs = [part.numpy() for part in (table.ptr, table.index, weights, d_out)]
        in_parallel(_spread, shape[0], len(weights) * shape[1], inputs, [d_rows.numpy()], 1)
        return d_rows, None, None


@kernel
def _spread(
    start: int,
    stop: int,
    ptr: ndarray,
    index: ndarray,
    weights: ndarray,
    d_out: ndarray,
    d_rows: ndarray,
) -> None:
    """Each thread scans every entry but adds only to its own rows, so none needs a lock."""
    for t in range(len(d_out)):
        for e in range(ptr[t], ptr[t + 1]):
            r, weight = index[e], weights[e]
            if start <= r < stop:
                for d in range(d_out.shape[1]):
                    d_rows[r, d] += weight * d_out[t, d]
