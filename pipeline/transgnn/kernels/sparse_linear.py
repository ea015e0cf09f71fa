"""Multiply sparse feature rows by a weight matrix, on the CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.threads import in_parallel, kernel
from transgnn.graph.features import positions


@dataclass(frozen=True)
class SparseRows:
    ptr: ndarray
    indices: ndarray
    values: Tensor
    width: int

    def __len__(self) -> int:
        return len(self.ptr) - 1

    def __getitem__(self, rows: slice | Tensor) -> "SparseRows":
        wanted = np.arange(len(self))[rows] if isinstance(rows, slice) else rows.numpy()
        ptr, at = positions(self.ptr, wanted)
        return SparseRows(ptr, self.indices[at], self.values[torch.from_numpy(at)], self.width)

    def dense(self) -> Tensor:
        rows = torch.zeros(len(self), self.width)
        owners = np.repeat(np.arange(len(self)), np.diff(self.ptr))
        rows[torch.tensor(owners), torch.tensor(self.indices)] = self.values
        return rows


def sparse_linear(x: SparseRows, weight: Tensor) -> Tensor:
    """Return x.dense() @ weight.T."""
    return _SparseLinear.apply(x, weight.T.contiguous())


class _SparseLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: SparseRows, weight: Tensor) -> Tensor:
        ctx.x = x
        out = torch.zeros(len(x), weight.shape[1])
        inputs = (x.ptr, x.indices, x.values.numpy(), weight.detach().numpy())
        in_parallel(_forward, len(x), len(x.indices) * out.shape[1] / 8, inputs, [out.numpy()])
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor]:
        x = ctx.x
        d_weight = torch.zeros(x.width, d_out.shape[1])
        inputs = (x.ptr, x.indices, x.values.numpy(), d_out.numpy())
        cost = len(x.indices) * d_out.shape[1] / 8
        in_parallel(_backward, x.width, cost, inputs, [d_weight.numpy()], pieces_per_thread=1)
        return None, d_weight


@kernel
def _forward(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    values: ndarray,
    weight: ndarray,
    out: ndarray,
) -> None:
    for row in range(start, stop):
        for e in range(ptr[row], ptr[row + 1]):
            column, value = indices[e], values[e]
            if value != 0:
                for d in range(out.shape[1]):
                    out[row, d] += value * weight[column, d]


@kernel
def _backward(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    values: ndarray,
    d_out: ndarray,
    d_weight: ndarray,
) -> None:
    """Each thread scans every entry but adds only to its own columns."""
    for row in range(len(ptr) - 1):
        for e in range(ptr[row], ptr[row + 1]):
            column, value = indices[e], values[e]
            if start <= column < stop and value != 0:
                for d in range(d_out.shape[1]):
                    d_weight[column, d] += value * d_out[row, d]
