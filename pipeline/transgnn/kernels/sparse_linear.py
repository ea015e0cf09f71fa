"""Multiply sparse feature rows by a weight matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from transgnn.execution.threads import in_parallel, kernel


@dataclass(frozen=True)
class SparseRows:
    """CSR, with the part of a tensor's interface that rows need."""

    ptr: Tensor  # int64
    indices: Tensor  # int32
    values: Tensor  # float32
    width: int

    @staticmethod
    def of_lengths(lengths: Tensor, indices: Tensor, values: Tensor, width: int) -> "SparseRows":
        return SparseRows(functional.pad(lengths.cumsum(0), (1, 0)), indices, values, width)

    @staticmethod
    def cat(parts: Sequence["SparseRows"]) -> "SparseRows":
        columns = zip(*((x.ptr.diff(), x.indices, x.values) for x in parts), strict=True)
        lengths, indices, values = map(torch.cat, columns)
        return SparseRows.of_lengths(lengths, indices, values, parts[0].width)

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @property
    def device(self) -> torch.device:
        return self.ptr.device

    def __getitem__(self, rows: slice | Tensor) -> "SparseRows":
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            ptr = self.ptr[start : stop + 1]
            span = slice(int(ptr[0]), int(ptr[-1]))
            return SparseRows(ptr - ptr[0], self.indices[span], self.values[span], self.width)
        first = self.ptr[rows]
        lengths = self.ptr[rows + 1] - first
        ptr = functional.pad(lengths.cumsum(0), (1, 0))
        at = (first - ptr[:-1]).repeat_interleave(lengths)
        at += torch.arange(len(at), device=at.device)
        return SparseRows(ptr, self.indices[at], self.values[at], self.width)

    def to(self, device: torch.device) -> "SparseRows":
        moved = {name: getattr(self, name).to(device) for name in ("ptr", "indices", "values")}
        return replace(self, **moved)


def sparse_linear_plain(x: SparseRows, weight: Tensor) -> Tensor:
    """Return x @ weight.T."""
    columns, starts = x.indices.long(), x.ptr[:-1]
    return functional.embedding_bag(
        columns, weight.T.contiguous(), starts, mode="sum", per_sample_weights=x.values
    )


def sparse_linear(x: SparseRows, weight: Tensor) -> Tensor:
    if not weight.is_cuda:
        return _SparseLinear.apply(x, weight.T.contiguous())
    out = sparse_linear_plain(x, weight)
    return out.to(torch.get_autocast_dtype("cuda")) if torch.is_autocast_enabled("cuda") else out


class _SparseLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: SparseRows, weight: Tensor) -> Tensor:
        ctx.x = x
        out = torch.zeros(len(x), weight.shape[1])
        inputs = (x.ptr.numpy(), x.indices.numpy(), x.values.numpy(), weight.detach().numpy())
        in_parallel(_forward, len(x), len(x.indices) * out.shape[1] / 8, inputs, [out.numpy()])
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor]:
        x = ctx.x
        d_weight = torch.zeros(x.width, d_out.shape[1])
        inputs = (x.ptr.numpy(), x.indices.numpy(), x.values.numpy(), d_out.numpy())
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
