"""Multiply sparse feature rows by a weight matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from transgnn.execution.threads import in_parallel, kernel
from transgnn.kernels.csr import Csr

MAX_PADDING = 8  # the longest row, over the mean one


def padded_length(ptr: ndarray) -> int:
    """Return the longest row's length, or 0 if padding all to it would cost too much."""
    pieces = (ptr[at : at + 2**20 + 1] for at in range(0, len(ptr), 2**20))
    longest = max(int(np.diff(piece).max(initial=0)) for piece in pieces)
    return longest if longest <= MAX_PADDING * (ptr[-1] / max(len(ptr) - 1, 1) + 8) else 0


@dataclass(frozen=True)
class SparseRows:
    """CSR, with the part of a tensor's interface that rows need."""

    ptr: Tensor  # int64
    indices: Tensor  # int32
    values: Tensor  # float32
    width: int
    # If not 0, no row is longer, and gathered rows are padded to it with zeros. Their size is then
    # known without a wait for the GPU.
    padded: int = 0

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
            if self.padded and len(self.indices) == len(self) * self.padded:
                span = slice(start * self.padded, stop * self.padded)
            else:
                span = slice(int(ptr[0]), int(ptr[-1]))
            indices, values = self.indices[span], self.values[span]
            return SparseRows(ptr - ptr[0], indices, values, self.width, self.padded)
        first, last = Csr(self.ptr, self.indices).bounds(rows)
        lengths = last - first
        if self.padded:
            slots = torch.arange(self.padded, device=self.device)
            at = (first[:, None] + slots).clamp_(max=len(self.indices) - 1).view(-1)
            values = self.values[at] * (slots < lengths[:, None]).view(-1)
            ptr = torch.arange(0, len(at) + 1, self.padded, device=self.device)
            return SparseRows(ptr, self.indices[at], values, self.width, self.padded)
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
